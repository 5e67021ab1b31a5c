#include "transport/streak.h"

#include "transport/qp.h"

enum { LEAST_WEIGHT = 64 << 10, WEIGHT_TO_ASK = 2 << 20, WEIGHT_TO_MOVE = 4 << 20 };

/* Small requests that are further apart may be a ping-pong, whose target only watches memory. */
enum { LARGE_REQUEST = 16 << 10, BACK_TO_BACK_NS = 1000 };

/* After this the peer's helper is about to go to sleep. */
enum { PAUSE_NS = 20000 };

/* A short pause among many trains is the scheduler's, and leaving costs more than a wake-up. */
enum { LONG_PAUSE_NS = 1000000, STEADY_TRAINS = 32 };

static uint32_t clock_bits(const struct qp *qp)
{
	return (uint32_t)qp->hca->host->now_ns(qp->hca);
}

/* Meant for a queue that has run empty. */
static bool program_has_waited(const struct qp *qp)
{
	return qp->requester.streak.last_signals && !qp->send_cq->count;
}

static bool outlasts(struct streak *streak, uint32_t idle_ns)
{
	bool was_steady = streak->steady_trains == STEADY_TRAINS;

	if (idle_ns <= PAUSE_NS)
		return true;
	streak->steady_trains = 0;
	return was_steady && idle_ns <= LONG_PAUSE_NS;
}

static bool is_broken_by(struct qp *qp, const struct send_wqe *wqe)
{
	struct streak *streak = &qp->requester.streak;

	if (program_has_waited(qp))
		return true;
	if (streak->is_on_link)
		return !outlasts(streak, clock_bits(qp) - streak->last_ns);
	return wqe->length < LARGE_REQUEST && clock_bits(qp) - streak->last_ns > BACK_TO_BACK_NS;
}

bool streak_takes_link(struct qp *qp, const struct send_wqe *wqe)
{
	struct requester *requester = &qp->requester;
	struct streak *streak = &requester->streak;

	if (streak->weight && requester->cursor == qp->sq.oldest && is_broken_by(qp, wqe))
		*streak = (struct streak){ .last_signals = streak->last_signals };
	if (streak->weight < WEIGHT_TO_MOVE ||
	    (!streak->is_on_link && qp->link->ops->is_unread(qp->link, requester->link_position)))
		return false;
	streak->is_on_link = true;
	streak->last_signals = wqe->flags & IBV_SEND_SIGNALED;
	return true;
}

void streak_note_sent(struct qp *qp)
{
	struct streak *streak = &qp->requester.streak;

	streak->last_ns = clock_bits(qp);
	streak->steady_trains = MIN_OF(streak->steady_trains + 1, STEADY_TRAINS);
}

/* An empty report changes nothing, and only a peer that runs will read it. */
static bool ask_peer(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	struct train train = qp_train(qp, TRAIN_PLACED,
				      psn_add(requester->next_psn, -requester->placed_packets));

	if (!qp->link->ops->send(qp->link, &qp->path, &train, &(struct span){ 0 }))
		return false;
	requester->link_position = qp->link->sent;
	return true;
}

void streak_note_placed(struct qp *qp, const struct send_wqe *wqe)
{
	struct streak *streak = &qp->requester.streak;
	uint32_t before = streak->weight;

	if (!program_has_waited(qp)) {
		streak->weight = MIN_OF(before + MAX_OF(wqe->length, LEAST_WEIGHT), WEIGHT_TO_MOVE);
		if (before < WEIGHT_TO_ASK && streak->weight >= WEIGHT_TO_ASK && !ask_peer(qp))
			streak->weight = 0;
		streak->last_ns = clock_bits(qp);
	}
	streak->last_signals = wqe->flags & IBV_SEND_SIGNALED;
}
