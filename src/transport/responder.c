/*
 * Carries out the peer's requests (IBTA 9.7.4 for RC, 9.8.2 for UC). A train is checked whole
 * before any of it takes effect. Where RC answers with a NAK, UC drops the rest of the message.
 */
#include "transport/responder.h"

#include <stdlib.h>

#include "transport/receive.h"

static const struct outcome accepted = { .syndrome = SYNDROME_ACK };

/* The peer is told of an invalid request, but the program of a violation (IBTA 11.6.3.2). */
static const struct outcome violation = { .syndrome = SYNDROME_NAK_INVALID_REQUEST,
					  .event = IBV_EVENT_QP_ACCESS_ERR };

int responder_init(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	list_init(&responder->in_owing);
	responder->recv = malloc(recv_wqe_size(qp->rq->max_sge));
	if (qp->type == IBV_QPT_RC && !qp_is_iwarp(qp)) {
		responder->responses =
			calloc(device_limits_max.max_qp_rd_atom, sizeof *responder->responses);
		if (!responder->responses)
			return -ENOMEM;
	}
	return responder->recv ? 0 : -ENOMEM;
}

void responder_reset(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	*responder =
		(struct responder){ .recv = responder->recv, .responses = responder->responses };
	list_init(&responder->in_owing);
	if (responder->responses)
		memset(responder->responses, 0,
		       device_limits_max.max_qp_rd_atom * sizeof *responder->responses);
}

void responder_finish(struct qp *qp)
{
	free(qp->responder.recv);
	free(qp->responder.responses);
}

/* Whether the train goes on from where the last one ended, in packets of our MTU. */
static bool continues_message(const struct qp *qp, const struct train *train, enum incoming kind)
{
	uint8_t mtu = qp->attr.path_mtu;

	if (qp->responder.incoming != (train->flags & TRAIN_FIRST ? INCOMING_NOTHING : kind))
		return false;
	if (unlikely(train->mtu != mtu) && train->length > mtu_bytes(MIN_OF(train->mtu, mtu)))
		return false;
	return (train->flags & TRAIN_LAST) ||
	       (train->length && train->length % mtu_bytes(mtu) == 0);
}

static struct outcome take_send(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	struct responder *responder = &qp->responder;
	bool last = train->flags & TRAIN_LAST;
	bool invalidates = last && (train->flags & TRAIN_INVALIDATE);

	if (unlikely(!continues_message(qp, train, INCOMING_SEND)))
		return outcome_of(SYNDROME_NAK_INVALID_REQUEST);
	if (unlikely(!receive_is_posted(qp)))
		return outcome_of(SYNDROME_RNR);
	if (unlikely(invalidates) && !mw_may_invalidate(qp, train->immediate, true))
		return outcome_of(SYNDROME_NAK_ACCESS);

	const struct recv_wqe *wqe = receive_take(qp);
	uint32_t offset = train->flags & TRAIN_FIRST ? 0 : responder->received;
	enum ibv_wc_status status = receive_fill(qp, wqe, offset, payload, train->length);

	if (unlikely(status != IBV_WC_SUCCESS)) {
		receive_hold(qp, wqe);
		return (struct outcome){ .syndrome = status == IBV_WC_LOC_LEN_ERR
							     ? SYNDROME_NAK_INVALID_REQUEST
							     : SYNDROME_NAK_OPERATION,
					 .recv_status = status };
	}
	responder->received = offset + train->length;
	responder->incoming = last ? INCOMING_NOTHING : INCOMING_SEND;
	if (unlikely(invalidates))
		mw_invalidate(qp->hca, train->immediate);
	if (last)
		receive_complete(qp, wqe, train, responder->received);
	else
		receive_hold(qp, wqe);
	return accepted;
}

/* Programs spin on the last byte of a write, and then read the rest. */
static void copy_last_byte_last(uint8_t *to, const uint8_t *from, uint32_t length)
{
	memcpy(to, from, length - 1);
	__atomic_store_n(&to[length - 1], from[length - 1], __ATOMIC_RELEASE);
}

static struct outcome take_write(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	struct responder *responder = &qp->responder;
	bool first = train->flags & TRAIN_FIRST, last = train->flags & TRAIN_LAST;
	bool notifies = last && (train->flags & TRAIN_IMMEDIATE);
	struct remote_range target = first ? train->remote.range : responder->target;
	uint64_t address;

	if (!continues_message(qp, train, INCOMING_WRITE))
		return outcome_of(SYNDROME_NAK_INVALID_REQUEST);
	if (target.length > qp->max_message ||
	    (last ? train->length != target.length : train->length >= target.length))
		return violation;

	/* Each train is checked, since the key may be revoked in the midst of a message. */
	enum syndrome verdict =
		qp_admit(qp, target, train->length, IBV_ACCESS_REMOTE_WRITE, &address);

	/* The immediate data has claimed a receive request, which is where the fault is told. */
	if (verdict == SYNDROME_NAK_ACCESS && notifies && qp->type == IBV_QPT_RC &&
	    receive_is_posted(qp)) {
		receive_hold(qp, receive_take(qp));
		return (struct outcome){ .syndrome = verdict,
					 .recv_status = IBV_WC_LOC_ACCESS_ERR };
	}
	if (verdict != SYNDROME_ACK)
		return outcome_of(verdict);
	if (notifies && !receive_is_posted(qp))
		return outcome_of(SYNDROME_RNR);

	if (address)
		copy_last_byte_last((uint8_t *)(uintptr_t)address, payload, train->length);
	responder->target = (struct remote_range){ target.address + train->length, target.rkey,
						   target.length - train->length };
	responder->received = (first ? 0 : responder->received) + train->length;
	responder->incoming = last ? INCOMING_NOTHING : INCOMING_WRITE;
	if (notifies)
		receive_complete(qp, receive_take(qp), train, responder->received);
	return accepted;
}

static struct outcome take_read(struct qp *qp, const struct train *train, uint32_t packets)
{
	struct remote_range source = train->remote.range;
	struct response *response;
	uint64_t address;
	enum syndrome verdict = qp_admit(qp, source, 1, IBV_ACCESS_REMOTE_READ, &address);

	if (verdict != SYNDROME_ACK)
		return outcome_of(verdict);
	if (source.length > qp->max_message ||
	    !(response = response_add(qp, TRAIN_READ_RESPONSE, train->psn, packets)))
		return violation;
	response->rest = source;
	hca_counters(qp->hca)->served_bytes += source.length;
	return accepted;
}

static struct outcome take_atomic(struct qp *qp, const struct train *train)
{
	struct remote_range target = train->remote.range;
	struct response *response;
	uint64_t address;

	if (!device_has(&qp->hca->info, FEATURE_ATOMICS))
		return outcome_of(SYNDROME_NAK_INVALID_REQUEST);
	target.length = sizeof(uint64_t);
	if (target.address % sizeof(uint64_t))
		return violation;

	enum syndrome verdict =
		qp_admit(qp, target, target.length, IBV_ACCESS_REMOTE_ATOMIC, &address);

	if (verdict != SYNDROME_ACK)
		return outcome_of(verdict);
	/* Through a zero-based window an aligned offset can be an unaligned address. */
	if (address % sizeof(uint64_t) ||
	    !(response = response_add(qp, TRAIN_ATOMIC_RESPONSE, train->psn, 1)))
		return violation;

	_Atomic uint64_t *word = (_Atomic uint64_t *)(uintptr_t)address;

	hca_counters(qp->hca)->served_bytes += sizeof *word;
	if (train->op == TRAIN_FETCH_ADD) {
		response->original = atomic_fetch_add(word, train->remote.operand);
	} else {
		response->original = train->remote.compare;
		atomic_compare_exchange_strong(word, &response->original, train->remote.operand);
	}
	return accepted;
}

static uint32_t packets_of(const struct qp *qp, const struct train *train)
{
	if (train->op == TRAIN_PLACED)
		return train->placed_packets;
	if (train->op == TRAIN_READ)
		return packets_for(train->remote.range.length, qp->attr.path_mtu);
	return packets_for(train->length, qp->attr.path_mtu);
}

static struct outcome carry_out(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	if (likely(train->op == TRAIN_SEND))
		return take_send(qp, train, payload);
	if (train->op == TRAIN_WRITE)
		return take_write(qp, train, payload);
	if (qp->responder.incoming != INCOMING_NOTHING || train->length)
		return outcome_of(SYNDROME_NAK_INVALID_REQUEST);
	if (train->op == TRAIN_PLACED)
		return accepted;
	if (qp->type != IBV_QPT_RC)
		return outcome_of(SYNDROME_NAK_INVALID_REQUEST);
	return train->op == TRAIN_READ ? take_read(qp, train, packets_of(qp, train))
				       : take_atomic(qp, train);
}

COLD static void answer_out_of_order(struct qp *qp, const struct train *train)
{
	struct responder *responder = &qp->responder;

	if (psn_distance(responder->expected_psn, train->psn) < PSN_HALF) {
		hca_counters(qp->hca)->out_of_sequence++;
		if (!responder->awaits_retry)
			responder_owe(qp, SYNDROME_NAK_SEQUENCE, responder->expected_psn);
		responder->awaits_retry = true;
		return;
	}
	hca_counters(qp->hca)->duplicate_requests++;
	if (train->op != TRAIN_SEND && train->op != TRAIN_WRITE)
		response_repeat(qp, train);
	else if (!responder->owes_ack)
		responder_owe(qp, SYNDROME_ACK_NO_CREDITS, psn_previous(responder->expected_psn));
}

static void receive_reliable(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	struct responder *responder = &qp->responder;

	if (unlikely(train->psn != responder->expected_psn)) {
		answer_out_of_order(qp, train);
		return;
	}

	struct outcome outcome = carry_out(qp, train, payload);

	if (likely(outcome.syndrome == SYNDROME_ACK)) {
		responder->awaits_retry = false;
		responder_advance(qp, train, packets_of(qp, train));
		if (train->op != TRAIN_SEND && train->op != TRAIN_WRITE)
			responder_run(qp);
		else if ((train->flags & (TRAIN_LAST | TRAIN_ACK_REQUEST)) || responder->owes_ack)
			responder_owe(qp, SYNDROME_ACK_NO_CREDITS,
				      psn_previous(responder->expected_psn));
	} else if (outcome.syndrome == SYNDROME_RNR) {
		hca_counters(qp->hca)->rnr_naks_sent++;
		OBSERVE(qp->hca, found_no_receive, qp);
		responder->awaits_retry = true;
		responder_owe(qp, SYNDROME_RNR | qp->attr.min_rnr_timer, train->psn);
		responder_run(qp);
	} else {
		responder_fail(qp, train->psn, outcome);
		responder_run(qp);
	}
}

static void receive_unreliable(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	struct responder *responder = &qp->responder;
	struct transport_counters *counters = hca_counters(qp->hca);

	/* A message with a gap is given up; its receive request serves the next one. */
	if (train->psn != responder->expected_psn || (train->flags & TRAIN_FIRST))
		responder->incoming = INCOMING_NOTHING;
	if (!(train->flags & TRAIN_FIRST) && responder->incoming == INCOMING_NOTHING) {
		counters->out_of_sequence++;
		return;
	}

	struct outcome outcome = carry_out(qp, train, payload);

	if (outcome.syndrome == SYNDROME_ACK) {
		responder_advance(qp, train, packets_of(qp, train));
		return;
	}
	responder->incoming = INCOMING_NOTHING;
	if (outcome.recv_status != IBV_WC_SUCCESS) {
		receive_fail(qp, responder->recv, outcome.recv_status);
		qp_enter_error(qp);
	} else if (outcome.syndrome == SYNDROME_RNR) {
		receive_drop(qp);
	} else {
		counters->dropped_refused++;
	}
}

void responder_receive(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	struct responder *responder = &qp->responder;

	/* An ACK that rode with the request may have failed the QP. */
	if (unlikely(responder->failing || !qp_can_receive(qp)))
		return;
	if (unlikely(!responder->heard_peer)) {
		responder->heard_peer = true;
		qp_publish(qp);
		if (qp->state == IBV_QPS_RTR)
			qp_raise(qp, IBV_EVENT_COMM_EST);
	}
	if (qp->type == IBV_QPT_RC)
		receive_reliable(qp, train, payload);
	else
		receive_unreliable(qp, train, payload);
}
