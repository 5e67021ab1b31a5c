/*
 * The CM client's own state: what the process knows of its channels, ids and waiting events.
 *
 * One lock covers all of it, and is held across a call to the daemon, so that the daemon hears of
 * things in the order in which they happened here. Every function below needs it held, and none is
 * a cancellation point.
 */
#pragma once

#include <semaphore.h>

#include "base/hash.h"
#include "base/object.h"
#include "device/cm_client.h"
#include "device/cm_handles.h"

struct cm_channel {
	struct object object; /* the parent of its ids */
	struct list in_process;
	struct list events;
	int fd; /* our own copy of the eventfd: the program may close or move the one it has */
	sem_t wake;
	unsigned sleepers; /* who wait on `wake` and have not been posted to */
	bool inherited;
};

/* A thread in a call that the daemon has yet to finish. */
struct cm_caller {
	sem_t wake;
	int status;
};

struct cm_record {
	struct object object; /* the parent of memberships, and of requests not yet taken */
	struct ref in_parent;
	struct cm_origin origin;
	uint64_t uid;
	uint32_t handle;
	struct cm_channel *channel; /* NULL for a request that has not been taken */
	struct list events;
	struct cm_caller *caller;
	int events_taken;
	bool in_daemon;
	bool port_is_public; /* the program chose it, or listens on it */
	bool native;
	uint64_t version;
	struct cm_snapshot snapshot;
	UT_hash_handle hh;
};

struct cm_membership {
	struct object object;
	struct ref in_record;
	struct cm_record *record;
	uint64_t uid;
	uint32_t handle;
	uint32_t number; /* the daemon's name for it, which unlike the handle is not reused */
	int events_taken;
};

struct cm_pending {
	struct list in_channel, in_record;
	struct cm_record *record;  /* the id that the event counts against */
	struct cm_record *request; /* the new id of a CONNECT_REQUEST */
	struct cm_membership *membership;
	struct cm_event event;
	uint64_t argument;
};

/* cm_records.c */

extern struct object_registry cm_objects;

static inline struct cm_record *cm_record_of(struct object *object)
{
	return container_of(object, struct cm_record, object);
}

void cm_lock(void);
void cm_unlock(void);

/* Both fail without memory, or if the parent is dying. */
MUST_USE int cm_record_new(struct cm_channel *channel, const struct cm_origin *origin,
			   struct cm_record **record);
MUST_USE int cm_membership_new(struct cm_record *record, uint64_t uid,
			       struct cm_membership **membership);

/* Frees its memberships, its waiting events and their requests too. Tells the daemon nothing. */
void cm_record_free(struct cm_record *record);
void cm_membership_free(struct cm_membership *membership);

MUST_USE int cm_record_find(uint32_t handle, struct cm_record **record);
MUST_USE int cm_membership_find(uint32_t handle, struct cm_membership **membership);

/* Also moves its waiting events. Fails, changing nothing, if `channel` is dying. */
MUST_USE int cm_record_move(struct cm_record *record, struct cm_channel *channel);

/*
 * Waits for the end of a call that gave -EINPROGRESS. The lock is released meanwhile, so that other
 * threads are not held up; if one destroys the id, this gives -ECONNABORTED and `record` is gone.
 */
MUST_USE int cm_record_await_return(struct cm_record *record);
void cm_record_return(struct cm_record *record, int status);
void cm_records_return(const struct cm_update *update);

/* Takes in what the daemon says. -ENOMEM changes nothing, so it can be tried again. */
MUST_USE int cm_records_update(const struct cm_update *update);

/* cm_channel.c */

/* Queues `event` for `record`. NULL without memory. */
struct cm_pending *cm_pending_new(struct cm_record *record, const struct cm_event *event);
void cm_pending_free(struct cm_pending *pending);
void cm_pending_move(struct cm_pending *pending, struct cm_channel *to);

void cm_channels_lose_daemon(void);
/* In a forked child: the channels are the parent's, and only closing them is left. */
void cm_channels_disown(void);

/* cm_session.c */

/* Arranges, once, for a forked child to start afresh. Called without the lock. */
void cm_session_prepare(void);
bool cm_session_is_lost(void);

/* Both fill in `command->id`. A post fails only if the daemon has died, and then does not matter.
 */
MUST_USE int cm_session_call(struct cm_record *record, struct cm_command *command);
void cm_session_post(const struct cm_record *record, enum cm_operation operation);

/* Destroys an id, here and in the daemon. */
void cm_session_destroy(struct cm_record *record);
