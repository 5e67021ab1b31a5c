/*
 * Late but legal timing, for `--lazy`. A card owes a program nothing until it shows a completion:
 *
 *   - A posted request is held, its buffer unread, until the program has polled in vain. Then one
 *     request goes, of a QP that the seed picks, so QPs overtake each other. But a UD QP's
 *     datagrams go before the program sees one that has come to it: a card has long sent them by
 *     then, and protocols on UD reuse a buffer once they hear from the peer.
 *   - An ACK is held until a poll would find nothing else, so a reply can come before its request's
 *     completion. It cannot wait longer: programs drain a CQ once, after a disconnection.
 *   - A received message reaches its buffer only when its completion is polled.
 *
 * A program need not poll at all, so a timer releases the first two as well. Time is not
 * repeatable, so the timer is long until it proves to be needed.
 */
#pragma once

#include "base/list.h"
#include "base/rng.h"
#include "base/timer.h"
#include "transport/span.h"

struct cq;
struct hca;
struct qp;

struct lazy {
	struct hca *hca;
	struct rng rng;
	struct list holding_requests, holding_acks; /* QPs */
	struct list fills;
	struct timer timer;
	uint64_t held_since_ns, patience_ns;
};

/* A QP's share. */
struct lazy_qp {
	struct list in_requests, in_acks;
	uint32_t ack_psn;
};

/* Before the adapter has a QP. `lazy` lasts as long as the adapter. */
void lazy_start(struct lazy *lazy, struct hca *hca, uint64_t seed);

void lazy_hold_request(struct qp *qp);
void lazy_hold_ack(struct qp *qp, uint32_t psn);
/* Hands the ACK that the QP holds, if any, to its completer. */
void lazy_release_ack(struct qp *qp);
/* The QP's traffic ends. */
void lazy_forget(struct qp *qp);

/* Points `memory`, a part of a receive request of the QP, at a buffer that stands in for it. */
void lazy_divert(const struct qp *qp, struct span *memory);
/* Fills every buffer now, since memory or a queue is about to go. */
void lazy_fill_all(struct lazy *lazy);

/* Lets go of all that is held, for a verb that on a card takes far longer than the work. */
void lazy_catch_up(struct lazy *lazy);

/* Up to `most` entries are about to be taken. */
void lazy_before_poll(struct cq *cq, uint32_t most);
