/* A socket to a client, and the messages that wait, in order, for room in it. */
#pragma once

#include "base/list.h"
#include "control/message.h"
#include "daemon/loop.h"

/* Room for the events of some 100,000 connections of a program that sits at a breakpoint. */
enum { OUTBOX_MAX_BYTES = 64 << 20 };

struct outbox {
	struct watch watch; /* its fd is -1 while closed */
	uint32_t events;    /* what the owner waits for, apart from room */
	struct list queue;
	size_t queued_bytes;
};

void outbox_init(struct outbox *outbox, void (*ready)(struct watch *watch, uint32_t events));

/* Takes `fd`, and closes it on failure. The owner calls outbox_flush() on EPOLLOUT. */
MUST_USE int outbox_open(struct outbox *outbox, int fd, uint32_t events);
void outbox_close(struct outbox *outbox);

/* Fails if a message is lost to a reader that is still there; -ENOBUFS is for a full queue. */
MUST_USE int outbox_send(struct outbox *outbox, const struct control_message *message);
MUST_USE int outbox_flush(struct outbox *outbox);
