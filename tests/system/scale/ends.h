/*
 * One process's ends of many rdma_cm connections, on one event channel and one CQ, as a server
 * with many clients has them. Anything that goes wrong ends the process with a message.
 */
#pragma once

#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

#include "base/util.h"

#define must(condition)                                                                            \
	do {                                                                                       \
		if (!(condition))                                                                  \
			err(EXIT_FAILURE, "%s:%d: not %s; last error", __FILE__, __LINE__,         \
			    #condition);                                                           \
	} while (0)

enum { QUEUE_DEPTH = 16, AT_A_TIME = 100, PATIENCE_MS = 60000 };

struct end {
	struct rdma_cm_id *id;
	uint64_t name; /* of the connection: both ends know it, and no other has it */
	bool dialled;
	uint32_t received;
	uint64_t inbox[QUEUE_DEPTH];
};

struct ends {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct end *all;
	uint32_t room, count;
	uint32_t dialling, established, closed;
	bool brief; /* post no receives, and hang up as soon as a connection stands */
};

/* Listens on a free port of 127.0.0.1, and returns that in network order. */
uint16_t ends_open(struct ends *ends, uint32_t room);
/* Destroys whatever is left. */
void ends_close(struct ends *ends);

/* Begins a connection, once fewer than AT_A_TIME are under way. */
void ends_dial(struct ends *ends, uint16_t port);
/* Acts on events until that counter of `ends` has reached `goal`. */
void ends_await(struct ends *ends, const uint32_t *counter, uint32_t goal);
/* Sends a full queue of messages on each connection, and checks those of the other ends. */
void ends_exchange(struct ends *ends);
/* Bounces a word on the first connection that was dialled, and leaves the others idle. */
void ends_ping_pong(struct ends *ends, uint32_t rounds);
/* Hangs up what this process has dialled, and waits until every end has gone. */
void ends_hang_up(struct ends *ends);
/* Expects a fatal device error, the removal of every id and the flush of every receive. */
void ends_expect_removal(struct ends *ends);
