/*
 * The window belongs to the link, so all QPs to one host share it. It counts what packets cost in
 * the peer's socket, and a train may leave whenever any of it is open.
 *
 * The early timer follows the measured round trip (RFC 6298) and uses up no retries. After it has
 * expired the QP probes, with one packet that the window does not count, until it hears something.
 * So a dead peer holds up no other QP.
 *
 * The peer may only have been slow, with all of that still in its socket. So what timed out narrows
 * the window, at most to one train at a time, until twice as much has been acknowledged.
 */
#include "transport/pacing.h"

#include "transport/requester.h"

#define FIRST_PERIOD_NS (10 * NS_PER_MS)
#define SHORTEST_PERIOD_NS (150 * NS_PER_US)
#define LONGEST_PERIOD_NS NS_PER_S

/* A socket is charged for the buffer, rounded up to a power of two, and for its bookkeeping. */
enum { PACKET_OVERHEAD = 768 };

static uint32_t packets_in_flight(const struct qp *qp)
{
	return psn_distance(qp->requester.unacked_psn, qp->pacing.sent_psn);
}

static void set_share(struct qp *qp, uint32_t share)
{
	qp->link->in_flight += share - qp->pacing.share;
	qp->pacing.share = share;
}

static uint32_t packet_cost(const struct qp *qp)
{
	return 2 * mtu_bytes(qp->attr.path_mtu) + PACKET_OVERHEAD;
}

static void update_share(struct qp *qp)
{
	set_share(qp, qp->pacing.probing ? 0 : packets_in_flight(qp) * packet_cost(qp));
}

static uint64_t period_ns(const struct qp *qp)
{
	const struct link *link = qp->link;
	uint64_t period = link->round_trip_ns ? link->round_trip_ns + 4 * link->round_trip_spread_ns
					      : FIRST_PERIOD_NS;

	return MAX_OF(period, SHORTEST_PERIOD_NS) << qp->pacing.backoff;
}

static void start_timer(struct qp *qp)
{
	qp->pacing.moved = false;
	/* Beyond that the ACK timer alone will do. */
	if (period_ns(qp) <= LONGEST_PERIOD_NS)
		qp->hca->host->start_timer(qp->hca, &qp->pacing.timer, period_ns(qp));
}

static void timer_expired(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, pacing.timer);
	struct pacing *pacing = &qp->pacing;

	if (!packets_in_flight(qp))
		return;
	if (pacing->moved) {
		start_timer(qp);
		return;
	}
	hca_counters(qp->hca)->early_retransmissions++;
	qp->link->doubted = MIN_OF(qp->link->doubted + pacing->share, 2 * qp->link->window);
	pacing->backoff++;
	pacing->probing = true;
	completer_go_back(qp);
	requester_run(qp);
}

void pacing_init(struct qp *qp)
{
	uint32_t psn = qp->requester.unacked_psn;

	qp->pacing = (struct pacing){ .sent_psn = psn, .fresh_psn = psn };
	timer_init(&qp->pacing.timer, timer_expired);
}

void pacing_stop(struct qp *qp)
{
	if (!qp_is_paced(qp))
		return;
	set_share(qp, 0);
	qp->hca->host->stop_timer(qp->hca, &qp->pacing.timer);
}

bool pacing_may_send(struct qp *qp)
{
	if (qp->pacing.probing)
		return !packets_in_flight(qp);
	/* QPs that wait already have the first right to what opens. */
	if (link_window_is_open(qp->link) &&
	    (qp->link->turn == qp || list_is_empty(&qp->link->waiting) ||
	     list_first(&qp->link->waiting, struct qp, in_waiting) == qp))
		return true;
	qp_wait_for(qp, qp->link);
	return false;
}

void pacing_sent(struct qp *qp, uint32_t psn, uint32_t packets)
{
	struct pacing *pacing = &qp->pacing;
	uint32_t unacked = qp->requester.unacked_psn;

	pacing->moved |= !packets_in_flight(qp);
	pacing->sent_psn = psn_add(psn, packets);
	/* An answer to a packet that went twice could be to either. */
	if (psn == pacing->fresh_psn && !pacing->timed_since_ns) {
		pacing->timed_psn = psn;
		pacing->timed_since_ns = qp->hca->host->now_ns(qp->hca);
	}
	if (packets_in_flight(qp) > psn_distance(unacked, pacing->fresh_psn))
		pacing->fresh_psn = pacing->sent_psn;
	update_share(qp);
	if (!pacing->timer.running)
		start_timer(qp);
}

static void take_round_trip(struct link *link, uint64_t sample)
{
	uint64_t mean = link->round_trip_ns;
	uint64_t deviation = mean > sample ? mean - sample : sample - mean;

	link->round_trip_spread_ns =
		mean ? (3 * link->round_trip_spread_ns + deviation) / 4 : sample / 2;
	link->round_trip_ns = MAX_OF(mean ? (7 * mean + sample) / 8 : sample, 1);
}

void pacing_acknowledged(struct qp *qp, uint32_t before)
{
	struct pacing *pacing = &qp->pacing;
	uint32_t unacked = qp->requester.unacked_psn, packets = psn_distance(before, unacked);

	if (psn_distance(before, pacing->sent_psn) < packets)
		pacing->sent_psn = unacked;
	if (psn_distance(before, pacing->fresh_psn) < packets)
		pacing->fresh_psn = unacked;
	qp->link->doubted -= MIN_OF(qp->link->doubted, packets * packet_cost(qp) / 2);
	pacing->backoff -= pacing->backoff > 0;
	if (pacing->timed_since_ns && psn_distance(before, pacing->timed_psn) < packets) {
		take_round_trip(qp->link, qp->hca->host->now_ns(qp->hca) - pacing->timed_since_ns);
		pacing->timed_since_ns = 0;
		pacing->backoff = 0;
	}
	pacing->moved = true;
	pacing->probing = false;
	update_share(qp);
}

void pacing_went_back(struct qp *qp)
{
	qp->pacing.sent_psn = qp->requester.unacked_psn;
	qp->pacing.timed_since_ns = 0;
	pacing_stop(qp);
}
