/* What an RC responder sends: read data, atomic results, and after those the ACK or NAK. */
#include "transport/responder.h"

#include <assert.h>

#include "transport/receive.h"

static uint32_t ring_size(void)
{
	assert(device_limits_max.max_qp_rd_atom);
	return device_limits_max.max_qp_rd_atom;
}

/* Responses by age: 0 is the oldest that is remembered. */
static struct response *response_at(const struct responder *responder, uint32_t age)
{
	return &responder->responses[(responder->next_response + age) % ring_size()];
}

static void set_pending(struct qp *qp, struct response *response, bool pending)
{
	struct responder *responder = &qp->responder;

	responder->pending_responses += pending - response->pending;
	response->pending = pending;
	qp->gate->owes_response = responder->pending_responses != 0;
}

/* A peer that keeps to its limit asks anew only when it has the answers to all but its latest. */
COLD static void drop_needless_repeats(struct qp *qp)
{
	for (uint32_t age = 0; age + MAX_OF(qp->attr.max_dest_rd_atomic, 1U) <= ring_size(); age++)
		if (!response_at(&qp->responder, age)->unsent)
			set_pending(qp, response_at(&qp->responder, age), false);
}

struct response *response_add(struct qp *qp, enum train_op op, uint32_t psn, uint32_t packets)
{
	struct responder *responder = &qp->responder;
	struct response *response = response_at(responder, 0);

	/* The peer has had its answer to that one, so this can only be a needless repeat. */
	set_pending(qp, response, false);
	if (responder->pending_responses >= qp->attr.max_dest_rd_atomic)
		drop_needless_repeats(qp);
	if (responder->pending_responses >= qp->attr.max_dest_rd_atomic)
		return NULL;
	responder->next_response = (uint8_t)((responder->next_response + 1U) % ring_size());
	*response = (struct response){ .op = op,
				       .first_psn = psn,
				       .psn = psn,
				       .packets = packets,
				       .unsent = packets,
				       .pd = qp->pd,
				       .msn = psn_add(responder->msn, 1) };
	set_pending(qp, response, true);
	/* A response acknowledges everything before it. */
	responder_ack_sent(qp);
	return response;
}

static bool is_repeat_of(const struct qp *qp, const struct response *response,
			 const struct train *request)
{
	uint32_t skipped = psn_distance(response->first_psn, request->psn);

	if (skipped >= response->packets)
		return false;
	if (request->op != TRAIN_READ)
		return request->op != TRAIN_PLACED && response->op == TRAIN_ATOMIC_RESPONSE;
	return response->op == TRAIN_READ_RESPONSE &&
	       packets_for(request->remote.range.length, qp->attr.path_mtu) ==
		       response->packets - skipped;
}

static struct response *find_original(const struct qp *qp, const struct train *request)
{
	for (uint32_t age = ring_size(); age-- > 0;)
		if (is_repeat_of(qp, response_at(&qp->responder, age), request))
			return response_at(&qp->responder, age);
	return NULL;
}

/* A read needs no memory of its original, which the peer may have carried out itself. */
static struct response *stand_in_for_original(struct qp *qp, const struct train *request)
{
	struct responder *responder = &qp->responder;
	uint32_t packets = packets_for(request->remote.range.length, qp->attr.path_mtu);

	/* It must not take the place of an atomic's result, which cannot be had again. */
	if (request->op != TRAIN_READ || responder->pending_responses ||
	    packets > psn_distance(request->psn, responder->expected_psn) ||
	    response_at(responder, 0)->op == TRAIN_ATOMIC_RESPONSE)
		return NULL;
	*response_at(responder, 0) =
		(struct response){ .op = TRAIN_READ_RESPONSE, .msn = responder->msn, .pd = qp->pd };
	return response_at(responder, 0);
}

void response_repeat(struct qp *qp, const struct train *request)
{
	struct response *response = find_original(qp, request);

	if (!response && !(response = stand_in_for_original(qp, request)))
		return;
	/* A read is done again, from where it was asked for. An atomic never is. */
	if (request->op == TRAIN_READ)
		response->rest = request->remote.range;
	response->psn = request->psn;
	response->begun = false;
	set_pending(qp, response, true);
	responder_run(qp);
}

static void drop_responses(struct qp *qp)
{
	for (uint32_t age = 0; qp->responder.pending_responses; age++)
		set_pending(qp, response_at(&qp->responder, age), false);
}

COLD void responder_fail(struct qp *qp, uint32_t psn, struct outcome outcome)
{
	qp->responder.failing = true;
	qp->responder.failure = outcome;
	qp_close_gate(qp);
	responder_owe(qp, outcome.syndrome, psn);
}

static bool send_atomic_response(struct qp *qp, struct response *response)
{
	struct train train = qp_train(qp, TRAIN_ATOMIC_RESPONSE, response->psn);

	train.original = response->original;
	train.msn = response->msn;
	if (!qp_transmit(qp, &train, &(struct span){ 0 }))
		return false;
	response->unsent = 0;
	set_pending(qp, response, false);
	return true;
}

static uint32_t end_psn(const struct response *response)
{
	return psn_add(response->first_psn, response->packets);
}

/*
 * The key has gone. The peer may have all that was sent before, and would ignore a NAK for that. If
 * it was everything, the program was right to revoke the key, and a late repeat must not fail it.
 */
COLD static void refuse_read(struct qp *qp, struct response *response, enum syndrome verdict)
{
	if (!response->unsent) {
		set_pending(qp, response, false);
		return;
	}
	drop_responses(qp);
	responder_fail(qp, psn_add(end_psn(response), -response->unsent), outcome_of(verdict));
}

static bool send_read_response(struct qp *qp, struct response *response, uint32_t *budget)
{
	struct train train = qp_train(qp, TRAIN_READ_RESPONSE, response->psn);
	struct remote_range *rest = &response->rest;
	struct span payload;
	uint64_t address;
	uint32_t length = MIN_OF(rest->length, qp->max_payload);

	if (unlikely(qp->target))
		qp->gate->pd = response->pd;

	enum syndrome verdict = qp_admit(qp, *rest, length, IBV_ACCESS_REMOTE_READ, &address);

	if (verdict != SYNDROME_ACK) {
		refuse_read(qp, response, verdict);
		return true;
	}
	train.msn = response->msn;
	train.length = length;
	train.flags = (response->begun ? 0 : TRAIN_FIRST) |
		      (train.length == rest->length ? TRAIN_LAST : 0);
	payload.count = 0;
	if (train.length)
		span_append(&payload, (const void *)(uintptr_t)address, train.length);
	if (!qp_transmit(qp, &train, &payload))
		return false;

	*budget -= MIN_OF(*budget, train.length);
	response->begun = true;
	response->psn = psn_add(response->psn, packets_for(train.length, train.mtu));
	response->unsent = MIN_OF(response->unsent, psn_distance(response->psn, end_psn(response)));
	rest->address += train.length;
	rest->length -= train.length;
	set_pending(qp, response, rest->length);
	return true;
}

/* Returns whether all have gone. */
static bool send_responses(struct qp *qp)
{
	uint32_t budget = QP_TURN_BYTES;

	for (uint32_t age = 0; qp->responder.pending_responses; age++) {
		struct response *response = response_at(&qp->responder, age);

		while (response->pending) {
			if (!budget && qp->link) {
				qp_wait_for(qp, qp->link);
				return false;
			}
			if (!(response->op == TRAIN_READ_RESPONSE
				      ? send_read_response(qp, response, &budget)
				      : send_atomic_response(qp, response)))
				return false;
		}
	}
	return true;
}

static void send_ack(struct qp *qp)
{
	struct train train = qp_train(qp, TRAIN_ACK, qp->responder.ack_psn);
	struct span nothing;

	train.syndrome = qp->responder.syndrome;
	train.msn = qp->responder.msn;
	nothing.count = 0;
	if (qp_transmit(qp, &train, &nothing))
		responder_ack_sent(qp);
}

COLD static void report_failure(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	if (responder->failure.recv_status != IBV_WC_SUCCESS)
		receive_fail(qp, responder->recv, responder->failure.recv_status);
	else
		qp_raise(qp, responder->failure.event);
	qp_enter_error(qp);
}

void responder_run(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	if (responder->pending_responses && !send_responses(qp))
		return;
	if (unlikely(responder->failing) && qp->state != IBV_QPS_ERR)
		report_failure(qp);
	else if (responder->owes_ack)
		send_ack(qp);
}

void responder_stop(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	list_remove(&responder->in_owing);
	if (responder->pending_responses) {
		drop_responses(qp);
		responder->owes_ack = false;
	}
	if (responder->owes_ack)
		send_ack(qp);
}
