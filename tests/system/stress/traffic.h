/* One end's part of a script: it posts the requests, and holds each completion against the model.
 */
#pragma once

#include "pool.h"

enum { RECEIVE_DEPTH = 2 * MOST_STEPS };

struct remote_targets {
	uint64_t address;
	uint32_t rkey;
};

struct request {
	struct step step;
	struct parcel parcel;
	bool signalled;
};

struct traffic {
	/* Set by the owner before traffic_open. */
	struct script script;
	enum side side;
	struct rng *rng;
	struct ibv_qp *qp;
	struct pool *pool; /* or NULL */
	bool tardy;	   /* posts its receives late, so that the peer has to retry */

	struct remote_targets peer;
	/* The first that was not a success. The owner judges whether it had an excuse. */
	enum ibv_wc_status error;

	uint8_t *memory;
	size_t size;
	struct ibv_mr *buffers_mr, *targets_mr;
	uint8_t *targets, *outbox, *inbox;
	uint8_t *own_model, *peer_model, *answers, *scratch, *revoked_targets;

	uint32_t rounds_begun, rounds_expected, marks;
	uint32_t sends_posted, sends_done, round_start, receives_posted, receives_done;
	uint32_t sends_good;
	bool sends_failed, receives_failed;
	struct request sends[MOST_STEPS], receives[RECEIVE_DEPTH];
};

/* Registers the memory, and posts the first round's receives. */
void traffic_open(struct traffic *traffic);
/* After the QP is destroyed. */
void traffic_close(struct traffic *traffic);
struct remote_targets traffic_own_targets(const struct traffic *traffic);

/* Posts whatever is due. */
void traffic_advance(struct traffic *traffic);
void traffic_complete(struct traffic *traffic, const struct ibv_wc *wc);
/* Deregisters the targets under the peer's requests. They must never change again. */
void traffic_revoke(struct traffic *traffic);

/* Every request has succeeded, except perhaps the last mark, and all of the peer's have come. */
bool traffic_is_whole(const struct traffic *traffic);
/* No send, and no receive of the QP's own, is waiting for its completion. */
bool traffic_is_drained(const struct traffic *traffic);
