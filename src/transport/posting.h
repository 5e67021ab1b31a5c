/*
 * Putting requests on a QP's queues. It is inline because a program pays for it with every message.
 *
 * A send request is built with the send_wqe_ functions, in the queue's next slot or in `wqe_size`
 * bytes elsewhere. They read only what is fixed for the QP's life.
 */
#pragma once

#include "transport/receive.h"

enum { SEND_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED };

MUST_USE static inline int send_wqe_begin(const struct qp *qp, struct send_wqe *wqe,
					  enum ibv_wr_opcode opcode, uint64_t wr_id, unsigned flags)
{
	if (unlikely((size_t)opcode >= 8 * sizeof qp->opcodes || !(qp->opcodes & 1U << opcode)))
		return refusal(-EINVAL, "a QP of this type and adapter cannot do opcode %u",
			       opcode);
	wqe->wr_id = wr_id;
	wqe->opcode = (uint8_t)opcode;
	wqe->flags = (uint8_t)((flags & SEND_FLAGS) | (qp->sq.signals_all ? IBV_SEND_SIGNALED : 0));
	wqe->status = IBV_WC_SUCCESS;
	wqe->sge_count = 0;
	wqe->length = wqe->srq_number = 0;
	return 0;
}

MUST_USE static inline int send_wqe_set_sges(const struct qp *qp, struct send_wqe *wqe,
					     const struct ibv_sge *sges, size_t count)
{
	uint64_t length = 0;

	if (unlikely(count > qp->sq.max_sge))
		return refusal(-EINVAL, "num_sge is %zd, and the QP was created for %u", count,
			       qp->sq.max_sge);
	for (size_t i = 0; i < count; i++) {
		wqe->sges[i] = sges[i];
		length += sges[i].length;
	}
	wqe->sge_count = (uint8_t)count;
	wqe->length = (uint32_t)length;
	if (unlikely(length > qp->max_message))
		wqe->status = IBV_WC_LOC_LEN_ERR;
	return 0;
}

MUST_USE static inline int send_wqe_add_inline(const struct qp *qp, struct send_wqe *wqe,
					       const void *data, size_t length)
{
	if (unlikely(send_wqe_fetches(wqe)))
		return refusal(-EINVAL, "a read or an atomic cannot be inline");
	if (unlikely(length > qp->sq.max_inline - wqe->length))
		return refusal(-EINVAL, "%zu bytes are inline, and the QP was created for %u",
			       wqe->length + length, qp->sq.max_inline);
	if (length)
		copy_bytes((uint8_t *)wqe->sges + wqe->length, data, length);
	wqe->flags |= IBV_SEND_INLINE;
	wqe->length += (uint32_t)length;
	if (unlikely(wqe->length > qp->max_message))
		wqe->status = IBV_WC_LOC_LEN_ERR;
	return 0;
}

static inline bool send_queue_has_room(const struct send_queue *queue, uint32_t count)
{
	return queue->posted - queue->reclaimed + count <= queue->max_wr;
}

/* The rare cases of the two functions below. */
MUST_USE int send_queue_make_room(struct qp *qp, uint32_t count);
void send_queue_commit_with_care(struct qp *qp);

/* Whether `count` more requests may be posted: -EINVAL in this state, or -ENOMEM for no room. */
MUST_USE static inline int send_queue_reserve(struct qp *qp, uint32_t count)
{
	return likely(qp->state >= IBV_QPS_RTS && send_queue_has_room(&qp->sq, count))
		       ? 0
		       : send_queue_make_room(qp, count);
}

/* Posts the request in the next slot. The caller then runs the requester. */
static inline void send_queue_commit(struct qp *qp)
{
	if (unlikely(qp->state != IBV_QPS_RTS || hca_is_watched(qp->hca) ||
		     hca_is_tapped(qp->hca, TAP_BIT(TAP_AT_COMPLETION)))) {
		send_queue_commit_with_care(qp);
		return;
	}
	qp->sq.posted++;
	qp->sq.released++;
}

/* Posts one request, not its chain. */
MUST_USE static inline int qp_post_recv(struct qp *qp, const struct ibv_recv_wr *wr)
{
	if (unlikely(qp->srq))
		return refusal(-EINVAL, "the QP takes its receives from an SRQ");
	if (unlikely(qp->state == IBV_QPS_RESET && !qp_is_iwarp(qp)))
		return refusal(-EINVAL, "the QP is in RESET, and takes receives from INIT on");

	int error = recv_queue_post(&qp->own_rq, wr);

	if (unlikely(error) && qp_is_xrc(qp))
		return refusal(-EINVAL, "an XRC QP has no receive queue");
	if (unlikely(qp->state == IBV_QPS_ERR))
		receive_flush(qp);
	return error;
}
