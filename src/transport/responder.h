/*
 * The receiving half of a connected QP. responder.c carries out requests as they come, and never
 * waits for the link. response.c sends what they are owed, in PSN order, when there is room.
 */
#pragma once

#include "transport/qp.h"

MUST_USE int responder_init(struct qp *qp);
void responder_reset(struct qp *qp);
void responder_finish(struct qp *qp);

void responder_receive(struct qp *qp, const struct train *train, const uint8_t *payload);

/* The request has been carried out. */
static inline void responder_advance(struct qp *qp, const struct train *train, uint32_t packets)
{
	struct responder *responder = &qp->responder;
	struct transport_counters *counters = hca_counters(qp->hca);

	responder->expected_psn = psn_add(train->psn, packets);
	atomic_store_explicit(qp->published_psn, responder->expected_psn, memory_order_release);
	counters->received_bytes += train->length;
	if (train->op != TRAIN_PLACED && (train->flags & TRAIN_LAST)) {
		counters->received_messages++;
		responder->msn = psn_add(responder->msn, 1);
	}
}

/* Sends the responses that are owed, and then the ACK or NAK. */
void responder_run(struct qp *qp);
/* Gives up the responses. The ACK or NAK still goes, unless it would overtake one. */
void responder_stop(struct qp *qp);

/* A later ACK takes the place of an earlier one. It leaves with hca_send_owed_acks(), or sooner. */
static inline void responder_owe(struct qp *qp, uint8_t syndrome, uint32_t psn)
{
	struct responder *responder = &qp->responder;

	responder->owes_ack = true;
	responder->syndrome = syndrome;
	responder->ack_psn = psn;
	if (!list_is_linked(&responder->in_owing))
		list_append(&qp->hca->owing_acks, &responder->in_owing);
}

static inline bool responder_ack_can_ride(const struct qp *qp)
{
	const struct responder *responder = &qp->responder;

	return responder->owes_ack && responder->syndrome == SYNDROME_ACK_NO_CREDITS &&
	       !responder->pending_responses;
}

static inline void responder_ack_sent(struct qp *qp)
{
	qp->responder.owes_ack = false;
	list_remove(&qp->responder.in_owing);
}

/* Room for the response to a new read or atomic, or NULL if the peer has too many outstanding. */
struct response *response_add(struct qp *qp, enum train_op op, uint32_t psn, uint32_t packets);
/* Answers a duplicate read or atomic again, if it can be. */
void response_repeat(struct qp *qp, const struct train *request);

static inline struct outcome outcome_of(enum syndrome syndrome)
{
	return (struct outcome){ .syndrome = syndrome,
				 .event = syndrome == SYNDROME_NAK_ACCESS ? IBV_EVENT_QP_ACCESS_ERR
									  : IBV_EVENT_QP_REQ_ERR };
}

/* Refuses the request at `psn` for good. responder_run() then takes the QP to the error state. */
void responder_fail(struct qp *qp, uint32_t psn, struct outcome outcome);
