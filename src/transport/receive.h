/* Filling and completing receive requests, for every type of QP. */
#pragma once

#include "transport/qp.h"

static inline bool receive_is_posted(const struct qp *qp)
{
	return qp->responder.holds_recv || qp->rq->count;
}

/*
 * The request for the message that is arriving; receive_is_posted() has said that there is one.
 * Unless it is completed before anything is posted again, receive_hold() must follow.
 */
static inline const struct recv_wqe *receive_take(struct qp *qp)
{
	if (unlikely(qp->responder.holds_recv))
		return qp->responder.recv;

	const struct recv_wqe *wqe = recv_queue_take(qp->rq);

	if (qp->srq)
		srq_check_limit(qp->srq);
	return wqe;
}

/* Keeps a request that has been taken, for the rest of its message or for the next one. */
void receive_hold(struct qp *qp, const struct recv_wqe *wqe);

/* Copies data `offset` bytes into the request's memory, or changes nothing and says why. */
static inline enum ibv_wc_status receive_fill(const struct qp *qp, const struct recv_wqe *wqe,
					      uint32_t offset, const uint8_t *data, uint32_t length)
{
	struct span memory;

	if (unlikely(length > wqe->length - offset))
		return refusal(IBV_WC_LOC_LEN_ERR, "the message has at least %u bytes",
			       offset + length);
	memory.count = 0;
	if (unlikely(!keys_map(qp->hca, qp->rq->pd, wqe->sges, offset, length,
			       IBV_ACCESS_LOCAL_WRITE, &memory)))
		return IBV_WC_LOC_PROT_ERR;
	if (unlikely(qp->hca->lazy))
		lazy_divert(qp, &memory);
	span_scatter(&memory, data);
	return IBV_WC_SUCCESS;
}

/* Completes a request for the message that `last` ends. The caller may add to the entry. */
static inline struct ibv_wc *receive_complete(struct qp *qp, const struct recv_wqe *wqe,
					      const struct train *last, uint32_t length)
{
	struct ibv_wc *wc = cq_add(qp->recv_cq);
	unsigned flags = (last->flags & TRAIN_IMMEDIATE ? IBV_WC_WITH_IMM : 0) |
			 (last->flags & TRAIN_INVALIDATE ? IBV_WC_WITH_INV : 0);

	*wc = (struct ibv_wc){
		.wr_id = wqe->wr_id,
		.opcode = last->op == TRAIN_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
		.byte_len = length,
		.imm_data = flags ? last->immediate : 0,
		.qp_num = qp->qpn,
		.src_qp = qp->attr.dest_qp_num,
		.wc_flags = flags,
	};
	qp->responder.holds_recv = false;
	cq_notify(qp->recv_cq, last->flags & TRAIN_SOLICITED);
	return wc;
}

/* A message is lost for want of a request. */
void receive_drop(struct qp *qp);

void receive_fail(struct qp *qp, const struct recv_wqe *wqe, enum ibv_wc_status status);

/* Flushes the request that is held and the QP's own queue. An SRQ keeps its requests. */
void receive_flush(struct qp *qp);
