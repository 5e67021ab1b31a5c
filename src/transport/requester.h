/* The sending half of a QP, and the completer that sees its RC requests through. */
#pragma once

#include "transport/qp.h"

/* What became of an attempt to send the request at the cursor. */
enum send_step {
	SEND_GO_ON,  /* some of it has gone, or it has ended */
	SEND_PAUSED, /* something else will run the requester again */
};

void requester_init(struct qp *qp);
void requester_stop(struct qp *qp);

static inline bool requester_has_work(const struct qp *qp)
{
	return qp->requester.cursor != qp->sq.released || qp->requester.draining;
}

/* Where the piece of a read that has `offset` in it ends. */
static inline uint32_t read_piece_end(const struct qp *qp, const struct send_wqe *wqe,
				      uint32_t offset)
{
	return MIN_OF(wqe->length, (offset | (qp->max_read - 1)) + 1);
}

/* Gives the request its PSNs, once its first train has gone. */
static inline void requester_mark_started(struct qp *qp, const struct send_wqe *wqe)
{
	struct requester *requester = &qp->requester;

	/* The timer may be running from an earlier request: this one gets a whole period. */
	requester->moved |= qp->sq.started == qp->sq.oldest;
	qp->sq.started++;
	requester->next_psn = psn_add(wqe->first_psn, wqe->packets);
}

/* A train has gone, by a link. A program with this many requests out is not waiting for answers. */
static inline void requester_hint_at_more(const struct qp *qp)
{
	enum { STREAM = 8 };

	if (qp->sq.started - qp->sq.oldest >= STREAM && qp->link->ops->expect_more)
		qp->link->ops->expect_more(qp->link);
}

static inline void requester_note_progress(struct requester *requester)
{
	requester->retries = requester->rnr_retries = 0;
	requester->went_back = false;
	requester->moved = true;
}

/* Sends what can be sent now. */
void requester_run(struct qp *qp);

/* Ends the request at the cursor, which is the oldest and needs no answer. */
void requester_finish_unanswered(struct qp *qp, uint32_t packets);
/* Ends the oldest request in error. The QP goes to SQE, or to the error state if it is RC. */
void requester_fail(struct qp *qp, enum ibv_wc_status status);

/* Carries out the next piece of a write or read in the peer's memory, or returns false. */
bool placement_try(struct qp *qp, const struct send_wqe *wqe);

/* Reports placed packets again, if that report was lost while the link was away. */
void placement_repeat_report(struct qp *qp);

/* The peer's gate, if the peer publishes one and it is connected back to this QP. */
const struct gate *placement_peer_gate(const struct qp *qp);

/* The completer's calls may leave the requester with work, and do not run it. */
void completer_receive(struct qp *qp, const struct train *train, const uint8_t *payload);
void completer_take_ack(struct qp *qp, uint32_t psn);
/* The same at once, even under --lazy. */
void completer_apply_ack(struct qp *qp, uint32_t psn);
/* Takes as acknowledged what the peer's gate shows that it has done. */
void completer_collect_published_ack(struct qp *qp);

/* Makes the requester start again from the first PSN that has not been acknowledged. */
void completer_go_back(struct qp *qp);

void completer_start_timer(struct qp *qp);
void completer_timer_expired(struct timer *timer);
