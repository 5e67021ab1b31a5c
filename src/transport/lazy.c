#include "transport/lazy.h"

#include <stdlib.h>

#include "transport/requester.h"

/* Another thread may be polling all the time, and must not make everything prompt. */
#define LEAST_HOLD_NS (50 * NS_PER_US)
#define FIRST_PATIENCE_NS (256 * NS_PER_MS)
#define LEAST_PATIENCE_NS NS_PER_MS

struct late_fill {
	struct list in_lazy;
	const struct cq *cq;
	uint64_t due; /* when that many entries of the CQ have been polled */
	struct span memory;
	uint8_t bytes[];
};

static bool holds_nothing(const struct lazy *lazy)
{
	return list_is_empty(&lazy->holding_requests) && list_is_empty(&lazy->holding_acks);
}

static void release_acks(struct lazy *lazy)
{
	struct qp *qp;

	while ((qp = list_first(&lazy->holding_acks, struct qp, lazy.in_acks))) {
		lazy_release_ack(qp);
		requester_run(qp);
	}
}

static struct qp *pick_holder(struct lazy *lazy)
{
	struct list *link = &lazy->holding_requests;
	uint32_t count = 0;

	list_for_each(qp, &lazy->holding_requests, struct qp, lazy.in_requests)
		count++;
	if (!count)
		return NULL;
	for (uint32_t steps = rng_below(&lazy->rng, count) + 1; steps; steps--)
		link = link->next;
	return container_of(link, struct qp, lazy.in_requests);
}

static struct qp *datagram_holder_on(struct lazy *lazy, const struct cq *recv_cq)
{
	list_for_each(qp, &lazy->holding_requests, struct qp, lazy.in_requests)
		if (qp->type == IBV_QPT_UD && qp->recv_cq == recv_cq)
			return qp;
	return NULL;
}

/* Returns false if `qp` is NULL. */
static bool release_request(struct qp *qp)
{
	if (!qp)
		return false;
	if (qp->sq.released != qp->sq.posted) {
		OBSERVE(qp->hca, released, qp, qp->sq.released);
		qp->sq.released++;
	}
	if (qp->sq.released == qp->sq.posted)
		list_remove(&qp->lazy.in_requests);
	requester_run(qp);
	return true;
}

static void release_all(struct timer *timer)
{
	struct lazy *lazy = container_of(timer, struct lazy, timer);

	if (!holds_nothing(lazy))
		lazy->patience_ns = MAX_OF(lazy->patience_ns / 4, LEAST_PATIENCE_NS);
	release_acks(lazy);
	while (release_request(pick_holder(lazy)))
		continue;
}

void lazy_catch_up(struct lazy *lazy)
{
	while (release_request(pick_holder(lazy)))
		continue;
	release_acks(lazy);
}

void lazy_start(struct lazy *lazy, struct hca *hca, uint64_t seed)
{
	*lazy = (struct lazy){ .hca = hca, .rng = { seed }, .patience_ns = FIRST_PATIENCE_NS };
	list_init(&lazy->holding_requests);
	list_init(&lazy->holding_acks);
	list_init(&lazy->fills);
	timer_init(&lazy->timer, release_all);
	hca->lazy = lazy;
}

static void hold(struct lazy *lazy, struct list *holders, struct list *link)
{
	struct hca *hca = lazy->hca;

	if (holds_nothing(lazy)) {
		lazy->held_since_ns = hca->host->now_ns(hca);
		hca->host->start_timer(hca, &lazy->timer, lazy->patience_ns);
	}
	if (!list_is_linked(link))
		list_append(holders, link);
}

void lazy_hold_request(struct qp *qp)
{
	hold(qp->hca->lazy, &qp->hca->lazy->holding_requests, &qp->lazy.in_requests);
}

void lazy_hold_ack(struct qp *qp, uint32_t psn)
{
	/* The answer to a duplicate may be older than the one that is held. */
	if (!list_is_linked(&qp->lazy.in_acks) || psn_distance(qp->lazy.ack_psn, psn) < PSN_HALF)
		qp->lazy.ack_psn = psn;
	hold(qp->hca->lazy, &qp->hca->lazy->holding_acks, &qp->lazy.in_acks);
}

void lazy_release_ack(struct qp *qp)
{
	if (!list_is_linked(&qp->lazy.in_acks))
		return;
	list_remove(&qp->lazy.in_acks);
	completer_apply_ack(qp, qp->lazy.ack_psn);
}

void lazy_forget(struct qp *qp)
{
	list_remove(&qp->lazy.in_requests);
	list_remove(&qp->lazy.in_acks);
	lazy_fill_all(qp->hca->lazy);
}

void lazy_divert(const struct qp *qp, struct span *memory)
{
	const struct cq *cq = qp->recv_cq;
	size_t length = 0;

	for (uint32_t i = 0; i < memory->count; i++)
		length += memory->parts[i].iov_len;

	struct late_fill *fill = malloc(sizeof *fill + length);

	/* Early is legal too, if what came before is not later still. */
	if (!fill) {
		lazy_fill_all(qp->hca->lazy);
		return;
	}
	*fill = (struct late_fill){ .cq = cq,
				    .due = cq->polled + cq->count + 1,
				    .memory = *memory };
	/* A stream may map more than it then has to place. */
	span_gather(memory, fill->bytes);
	list_append(&qp->hca->lazy->fills, &fill->in_lazy);
	memory->count = 0;
	span_append(memory, fill->bytes, length);
}

static void carry_out(struct late_fill *fill)
{
	span_scatter(&fill->memory, fill->bytes);
	list_remove(&fill->in_lazy);
	free(fill);
}

void lazy_fill_all(struct lazy *lazy)
{
	list_for_each_safe(fill, &lazy->fills, struct late_fill, in_lazy)
		carry_out(fill);
}

static void fill_due(struct lazy *lazy, const struct cq *cq, uint64_t polled)
{
	list_for_each_safe(fill, &lazy->fills, struct late_fill, in_lazy) {
		if (fill->cq != cq)
			continue;
		if (fill->due > polled)
			return;
		carry_out(fill);
	}
}

void lazy_before_poll(struct cq *cq, uint32_t most)
{
	struct hca *hca = cq->hca;
	struct lazy *lazy = hca->lazy;

	if (!cq->count)
		release_acks(lazy);
	if (!cq->count && !holds_nothing(lazy) &&
	    hca->host->now_ns(hca) - lazy->held_since_ns >= LEAST_HOLD_NS)
		release_request(pick_holder(lazy));
	while (cq->count && release_request(datagram_holder_on(lazy, cq)))
		continue;
	if (cq->count)
		fill_due(lazy, cq, cq->polled + MIN_OF(most, cq->count));
}
