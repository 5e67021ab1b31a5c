#include "transport/streak.h"

#include "transport/qp.h"

enum { LEAST_WEIGHT = 64 << 10, WEIGHT_TO_ASK = 2 << 20, WEIGHT_TO_MOVE = 4 << 20 };

/* Small requests that are further apart may be a ping-pong, whose target only watches memory. */
enum { LARGE_REQUEST = 16 << 10, BACK_TO_BACK_NS = 1000 };

/* After this the peer's helper is about to go to sleep. */
enum { PAUSE_NS = 20000 };

static uint32_t clock_bits(const struct qp *qp)
{
	return (uint32_t)qp->hca->host->now_ns(qp->hca);
}

/* Meant for a queue that has run empty. */
static bool program_has_waited(const struct qp *qp)
{
	return qp->requester.streak.last_signals && !qp->send_cq->count;
}

static bool is_broken_by(const struct qp *qp, const struct send_wqe *wqe)
{
	const struct streak *streak = &qp->requester.streak;

	if (program_has_waited(qp))
		return true;
	if (streak->is_on_link)
		return clock_bits(qp) - streak->last_ns > PAUSE_NS;
	return wqe->length < LARGE_REQUEST && clock_bits(qp) - streak->last_ns > BACK_TO_BACK_NS;
}

bool streak_takes_link(struct qp *qp, const struct send_wqe *wqe)
{
	struct requester *requester = &qp->requester;
	struct streak *streak = &requester->streak;

	if (streak->weight && requester->cursor == qp->sq.oldest && is_broken_by(qp, wqe)) {
		streak->weight = 0;
		streak->is_on_link = false;
	}
	if (streak->weight < WEIGHT_TO_MOVE ||
	    (!streak->is_on_link && qp->link->ops->is_unread(qp->link, requester->link_position)))
		return false;
	streak->is_on_link = true;
	streak->last_signals = wqe->flags & IBV_SEND_SIGNALED;
	streak->last_ns = clock_bits(qp);
	return true;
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
