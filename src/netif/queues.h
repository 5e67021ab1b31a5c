/*
 * An interface's share of the adapter: one UD QP, an RC QP for each connection, and their buffers.
 * A frame is read from the kernel straight into a send buffer, and written from a receive buffer.
 *
 * A send queue that fills up stops the reading of frames, which slows their senders down. If it
 * stays full it has stalled: reading goes on, and it alone loses packets.
 */
#pragma once

#include "ipoib/port.h"
#include "transport/qp.h"

enum { QUEUES_MAX_FRAME = ETHERNET_HEADER_SIZE + IPOIB_MAX_MTU };

struct buffers;
struct send_buffer;
struct queues;

/* A QP, and the buffers that its send queue holds. */
struct ipoib_channel {
	struct listener listener;
	struct queues *queues;
	struct qp *qp;
	uint64_t key;
	struct list sending; /* the oldest first */
	uint32_t count, bytes;
	bool stalled;
	bool unconfirmed; /* it was accepted, and nothing has come on it */
	bool closed;
	struct list in_failed, in_closed;
};

struct queues {
	struct hca *hca;
	struct timer_queue *timers;
	struct pd *pd;
	struct mr *mr;
	struct cq *cq;
	struct srq *srq;
	struct listener deaf;
	struct ipoib_channel datagrams;
	uint32_t qkey;
	uint16_t pkey_index;
	struct buffers *buffers;
	struct send_buffer *send_buffers;
	struct send_buffer *reading; /* the one that the next frame is read into */
	struct list unused;	     /* the last to be used first, for the cache's sake */
	uint32_t unused_count;
	struct ipoib_channel *congested;
	struct timer stall_timer;
	struct list failed, closed;
};

MUST_USE int queues_open(struct queues *queues, struct hca *hca, struct timer_queue *timers);
/* Every channel has been closed, and every group detached. It also undoes a failed open. */
void queues_close(struct queues *queues);

/* Takes the UD QP to RTS, anew if either value has changed. */
MUST_USE int queues_start_datagrams(struct queues *queues, uint16_t pkey_index, uint32_t qkey);

/* Its QP is in RESET. */
MUST_USE int queues_open_channel(struct queues *queues, uint64_t key,
				 struct ipoib_channel **channel);
void queues_close_channel(struct ipoib_channel *channel);

/* Room for QUEUES_MAX_FRAME bytes and one more. A message inside it is sent without a copy. */
uint8_t *queues_frame_space(struct queues *queues);

/* It has enough under way that whatever can wait should. */
bool queues_channel_is_congested(const struct ipoib_channel *channel);

/* Both fail with -ENOBUFS if the queue is full. */
MUST_USE int queues_send(struct ipoib_channel *channel, const uint8_t *message, size_t size);
MUST_USE int queues_send_datagram(struct queues *queues, const struct address *address,
				  uint32_t qpn, const uint8_t *message, size_t size);

/* Is told of the first message on a channel that is `unconfirmed`. */
struct queues_user {
	struct ipoib_port *port;
	void (*confirm)(struct queues_user *user, uint64_t key);
};

/* Hands every arrival and failure to the port. Returns whether there was anything to do. */
bool queues_poll(struct queues *queues, struct queues_user *user);

static inline bool queues_have_work(const struct queues *queues)
{
	return queues->cq->count || !list_is_empty(&queues->failed) ||
	       !list_is_empty(&queues->closed);
}
