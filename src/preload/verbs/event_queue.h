/*
 * The events behind a completion channel or a context's async_fd. The descriptor is an eventfd that
 * is readable exactly while an event waits for nobody who is already asking for one.
 *
 * An event that has been delivered holds its object until it is acknowledged. One that has not
 * vanishes with it. Everything here is called inside the adapter.
 */
#pragma once

#include "device/adapter.h"

/* A CQ, SRQ or QP, as the origin of events. */
struct event_source {
	struct object *object;
	struct list queued; /* its events that have not been delivered */
	_Atomic uint32_t unacknowledged;
	struct ref hold;
};

struct event {
	struct event_source *source; /* NULL if it concerns the port or the adapter */
	enum ibv_event_type type;
};

struct event_queue {
	struct adapter *adapter;
	struct object *owner;
	struct list events;
	int fd, own_fd; /* the program's, and the one that is signalled, which may be the same */
	bool readable;
	bool drives; /* those who wait here deal with trains meanwhile */
	uint32_t takers, asleep;
};

MUST_USE int event_queue_init(struct event_queue *queue, struct adapter *adapter,
			      struct object *owner, bool drives);
/* For a queue that the program has not asked for, whose descriptor it may close and use again. */
void event_queue_keep_copy(struct event_queue *queue);
/* As with a kernel's descriptor, a thread that still waits goes on waiting. It holds the owner. */
void event_queue_close(struct event_queue *queue);

/* The event is lost if there is no memory for it. */
void event_queue_push(struct event_queue *queue, struct event event);

/*
 * Waits for an event as read() would, leaving the adapter meanwhile: -EAGAIN under O_NONBLOCK,
 * -EINTR, and a cancellation point.
 */
MUST_USE int event_queue_take(struct event_queue *queue, struct event *event);

void event_source_init(struct event_source *source, struct object *object);
void event_source_acknowledge(struct event_source *source, uint32_t count);
/* Drops the events that have not been delivered. */
void event_source_withdraw(struct event_source *source);
/* Leaves the adapter until every delivered event has been acknowledged. */
void event_source_wait(struct event_source *source, struct adapter *adapter);
