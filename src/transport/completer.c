/*
 * Matches ACKs, NAKs and responses with RC requests, and retries those that go unanswered.
 *
 * The ACK timer is not restarted for each packet. It runs in periods, and only a whole period with
 * no progress is a timeout: that comes after one to two timeouts, and IBTA 9.7.6.1.3 allows four.
 */
#include "transport/pacing.h"
#include "transport/requester.h"
#include "transport/shortcut.h"

enum { RNR_RETRY_FOR_EVER = 7, TIMEOUT_UNIT_NS = 4096 };

static bool is_outstanding(const struct qp *qp)
{
	return qp_can_send(qp) && qp->sq.oldest != qp->sq.started;
}

static struct send_wqe *oldest_of(const struct qp *qp)
{
	return send_queue_at(&qp->sq, qp->sq.oldest);
}

/* Whether the PSN has been used and is still unacknowledged. */
static bool is_in_flight(const struct qp *qp, uint32_t psn)
{
	const struct requester *requester = &qp->requester;

	return is_outstanding(qp) &&
	       psn_distance(requester->unacked_psn, psn) <
		       psn_distance(requester->unacked_psn, requester->next_psn);
}

/* How much of the oldest request has been acknowledged, or fetched. */
static uint32_t acknowledged_bytes(const struct qp *qp)
{
	return psn_distance(oldest_of(qp)->first_psn, qp->requester.unacked_psn)
	       << mtu_shift(qp->attr.path_mtu);
}

void completer_go_back(struct qp *qp)
{
	qp->requester.cursor = qp->sq.oldest;
	qp->requester.offset = acknowledged_bytes(qp);
	qp->requester.fetches = 0;
	qp->requester.went_back = true;
	if (qp_is_paced(qp))
		pacing_went_back(qp);
}

static void retry(struct qp *qp)
{
	if (qp->requester.retries++ < qp->attr.retry_cnt)
		completer_go_back(qp);
	else
		requester_fail(qp, IBV_WC_RETRY_EXC_ERR);
}

/* Something after a gap has come. One retry serves everything that was in flight behind the gap. */
static void retry_after_gap(struct qp *qp)
{
	if (!qp->requester.went_back)
		retry(qp);
}

/* Acknowledges the next `packets` of the oldest request, and completes it if they end it. */
static void acknowledge_packets(struct qp *qp, const struct send_wqe *wqe, uint32_t packets)
{
	struct requester *requester = &qp->requester;
	uint32_t before = requester->unacked_psn;

	requester->unacked_psn = psn_add(before, packets);
	requester_note_progress(requester);
	if (qp_is_paced(qp))
		pacing_acknowledged(qp, before);

	bool ended = psn_distance(wqe->first_psn, requester->unacked_psn) >= wqe->packets;

	/* A retry that has been overtaken by its answer need not go on. */
	if (unlikely(requester->cursor == qp->sq.oldest)) {
		requester->offset = ended ? 0 : MAX_OF(requester->offset, acknowledged_bytes(qp));
		requester->cursor += ended;
	}
	if (ended)
		send_queue_complete(qp, IBV_WC_SUCCESS);
}

/* Acknowledges every PSN before `end`. Returns false if a read or atomic still lacks its data. */
static bool acknowledge_before(struct qp *qp, uint32_t end)
{
	uint32_t packets = psn_distance(qp->requester.unacked_psn, end);

	while (packets && (packets -= shortcut_acknowledge(qp, packets))) {
		const struct send_wqe *wqe = oldest_of(qp);
		uint32_t missing =
			wqe->packets - psn_distance(wqe->first_psn, qp->requester.unacked_psn);
		uint32_t taken = MIN_OF(packets, missing);

		if (send_wqe_fetches(wqe))
			return false;
		acknowledge_packets(qp, wqe, taken);
		packets -= taken;
	}
	return true;
}

void completer_apply_ack(struct qp *qp, uint32_t psn)
{
	if (is_in_flight(qp, psn) && unlikely(!acknowledge_before(qp, psn_add(psn, 1))))
		retry_after_gap(qp);
}

/* On the wire, an ACK that waited would pass for a slow network. */
void completer_take_ack(struct qp *qp, uint32_t psn)
{
	if (unlikely(qp->hca->lazy) && !qp_is_paced(qp))
		lazy_hold_ack(qp, psn);
	else
		completer_apply_ack(qp, psn);
}

void completer_collect_published_ack(struct qp *qp)
{
	const struct gate *gate = qp->type == IBV_QPT_RC ? placement_peer_gate(qp) : NULL;

	lazy_release_ack(qp);
	/* It would undo a rule that loses ACKs. */
	if (!gate || hca_is_tapped(qp->hca, TAP_BIT(TAP_AT_ACK)))
		return;

	uint32_t end = atomic_load(&gate->expected_psn) & PSN_MASK;

	if (is_in_flight(qp, psn_previous(end)))
		acknowledge_before(qp, end);
}

static void take_rnr_nak(struct qp *qp, unsigned timer_code)
{
	struct requester *requester = &qp->requester;

	hca_counters(qp->hca)->rnr_naks_received++;
	if (requester->in_rnr_wait)
		return;
	if (qp->attr.rnr_retry != RNR_RETRY_FOR_EVER &&
	    requester->rnr_retries++ >= qp->attr.rnr_retry) {
		requester_fail(qp, IBV_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	completer_go_back(qp);
	requester->retries = 0;
	requester->in_rnr_wait = true;
	qp->hca->host->start_timer(qp->hca, &requester->timer, rnr_delay_ns(timer_code));
}

/* A NAK acknowledges everything before its own PSN. */
COLD static void take_nak(struct qp *qp, uint32_t psn, uint8_t syndrome)
{
	if (!is_in_flight(qp, psn))
		return;

	const struct send_wqe *wqe;
	bool fatal = (syndrome & SYNDROME_KIND) == SYNDROME_NAK;
	bool reached = acknowledge_before(qp, psn);

	wqe = oldest_of(qp);
	/* A read can fail in the midst of its response. */
	if (syndrome == SYNDROME_NAK_SEQUENCE ||
	    (!reached && !(fatal && psn_distance(wqe->first_psn, psn) < wqe->packets)))
		retry_after_gap(qp);
	else if ((syndrome & SYNDROME_KIND) == SYNDROME_RNR)
		take_rnr_nak(qp, syndrome & SYNDROME_VALUE);
	else if (syndrome == SYNDROME_NAK_INVALID_REQUEST)
		requester_fail(qp, IBV_WC_REM_INV_REQ_ERR);
	else if (syndrome == SYNDROME_NAK_ACCESS)
		requester_fail(qp, IBV_WC_REM_ACCESS_ERR);
	else if (syndrome == SYNDROME_NAK_OPERATION)
		requester_fail(qp, IBV_WC_REM_OP_ERR);
	else
		hca_counters(qp->hca)->dropped_malformed++;
}

static bool response_fits(const struct qp *qp, const struct send_wqe *wqe,
			  const struct train *train)
{
	uint32_t rest = read_piece_end(qp, wqe, acknowledged_bytes(qp)) - acknowledged_bytes(qp);

	if (train->op == TRAIN_ATOMIC_RESPONSE)
		return send_wqe_is_atomic(wqe);
	if (wqe->opcode != IBV_WR_RDMA_READ ||
	    packets_for(train->length, train->mtu) != packets_for(train->length, qp->attr.path_mtu))
		return false;
	if (train->flags & TRAIN_LAST)
		return train->length == rest;
	return train->length && train->length < rest &&
	       train->length % mtu_bytes(qp->attr.path_mtu) == 0;
}

static void take_response(struct qp *qp, const struct train *train, const uint8_t *data,
			  uint32_t length)
{
	if (!is_in_flight(qp, train->psn))
		return;
	if (!acknowledge_before(qp, train->psn)) {
		retry_after_gap(qp);
		return;
	}

	const struct send_wqe *wqe = oldest_of(qp);
	struct span local;

	local.count = 0;
	if (!response_fits(qp, wqe, train)) {
		requester_fail(qp, IBV_WC_BAD_RESP_ERR);
	} else if (!send_wqe_map(qp, wqe, acknowledged_bytes(qp), length, &local)) {
		requester_fail(qp, IBV_WC_LOC_PROT_ERR);
	} else {
		span_scatter(&local, data);
		/* After going back, an answer can be to a train that no longer counts. */
		qp->requester.fetches -= (train->flags & TRAIN_LAST) && qp->requester.fetches;
		acknowledge_packets(qp, wqe, packets_for(length, qp->attr.path_mtu));
	}
}

void completer_receive(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	if (train->op == TRAIN_READ_RESPONSE)
		take_response(qp, train, payload, train->length);
	else if (train->op == TRAIN_ATOMIC_RESPONSE)
		take_response(qp, train, (const uint8_t *)&train->original, sizeof train->original);
	else if ((train->syndrome & SYNDROME_KIND) == SYNDROME_ACK)
		completer_take_ack(qp, train->psn);
	else
		take_nak(qp, train->psn, train->syndrome);
}

void completer_start_timer(struct qp *qp)
{
	qp->requester.moved = false;
	/* A timeout of 0 means to wait for ever. */
	if (qp->attr.timeout)
		qp->hca->host->start_timer(qp->hca, &qp->requester.timer,
					   (uint64_t)TIMEOUT_UNIT_NS << qp->attr.timeout);
}

/*
 * A slow peer is not a dead one. It may have yet to read our trains, or have taken them all and
 * still owe the answer.
 */
static bool peer_is_only_slow(const struct qp *qp)
{
	const struct gate *gate = placement_peer_gate(qp);

	/* On the wire, a QP that has nothing out is waiting for the window. */
	if (qp_is_paced(qp))
		return qp->pacing.sent_psn == qp->requester.unacked_psn;
	if (!qp->link || !qp->link->peer_tables)
		return false;
	return list_is_linked(&qp->in_waiting) ||
	       qp->link->ops->is_unread(qp->link, qp->requester.link_position) ||
	       (gate && gate->exists && gate->owes_response);
}

static void check_for_timeout(struct qp *qp)
{
	bool slow = peer_is_only_slow(qp);

	completer_collect_published_ack(qp);
	if (!is_outstanding(qp) || qp->requester.moved || slow)
		return;
	hca_counters(qp->hca)->timeouts++;
	retry(qp);
	if (!qp_can_send(qp))
		return;
	if (!qp->link)
		qp_find_link(qp);
	placement_repeat_report(qp);
}

void completer_timer_expired(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, requester.timer);

	if (qp->requester.in_rnr_wait)
		qp->requester.in_rnr_wait = false;
	else
		check_for_timeout(qp);
	if (is_outstanding(qp))
		completer_start_timer(qp);
	requester_run(qp);
}
