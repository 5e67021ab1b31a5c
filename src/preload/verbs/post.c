/* Posting chains of work requests. Those before the first bad one stay posted. */
#include "preload/verbs/face.h"
#include "transport/posting.h"
#include "transport/requester.h"

int wqe_set_destination(struct send_wqe *wqe, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	if (!ah)
		return refusal(-EINVAL, "a datagram needs an address handle");
	wqe->datagram.address = face_ah_of(ah)->ah->address;
	wqe->datagram.qpn = qpn;
	wqe->datagram.qkey = qkey;
	return 0;
}

/* 0 marks a request of another service. No SRQ has it, nor the number that takes its place. */
void wqe_set_srq(struct send_wqe *wqe, uint32_t srq_number)
{
	wqe->srq_number = srq_number && srq_number <= QPN_MASK ? srq_number : QPN_MULTICAST;
}

int wqe_set_bind(struct send_wqe *wqe, const struct ibv_mw *mw, uint32_t rkey,
		 const struct ibv_mw_bind_info *info, enum ibv_mw_type type)
{
	if (!mw || mw->type != type)
		return refusal(-EINVAL, "this way of binding takes a window of type %u", type);
	wqe->bind = (struct window_bind){ .window_key = mw->rkey,
					  .region_key = info->mr ? info->mr->lkey : 0,
					  .iova = info->addr,
					  .length = info->length,
					  .access = info->mw_access_flags,
					  .new_tag = (uint8_t)rkey,
					  .type = (uint8_t)type };
	return 0;
}

static int set_data(const struct qp *qp, struct send_wqe *wqe, const struct ibv_send_wr *wr)
{
	int error = 0;

	if (!(wr->send_flags & IBV_SEND_INLINE))
		return send_wqe_set_sges(qp, wqe, wr->sg_list, (size_t)wr->num_sge);
	if ((uint32_t)wr->num_sge > qp->sq.max_sge)
		return refusal(-EINVAL, "num_sge is %d, and the QP was created for %u", wr->num_sge,
			       qp->sq.max_sge);
	for (int i = 0; !error && i < wr->num_sge; i++)
		error = send_wqe_add_inline(qp, wqe, (const void *)(uintptr_t)wr->sg_list[i].addr,
					    wr->sg_list[i].length);
	return error;
}

static int set_operands(const struct qp *qp, struct send_wqe *wqe, const struct ibv_send_wr *wr)
{
	wqe->immediate = wr->imm_data;
	if (unlikely(qp->service == IBV_QPT_XRC_SEND))
		wqe_set_srq(wqe, wr->qp_type.xrc.remote_srqn);
	switch (wr->opcode) {
	case IBV_WR_LOCAL_INV:
		return 0;
	case IBV_WR_BIND_MW:
		return wqe_set_bind(wqe, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info,
				    IBV_MW_TYPE_2);
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_RDMA_READ:
		wqe->remote = (struct remote_operands){ .address = wr->wr.rdma.remote_addr,
							.rkey = wr->wr.rdma.rkey };
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		wqe->remote =
			(struct remote_operands){ wr->wr.atomic.remote_addr, wr->wr.atomic.swap,
						  wr->wr.atomic.compare_add, wr->wr.atomic.rkey };
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		wqe->remote = (struct remote_operands){ wr->wr.atomic.remote_addr,
							wr->wr.atomic.compare_add, 0,
							wr->wr.atomic.rkey };
		break;
	default:
		if (qp->type == IBV_QPT_UD &&
		    wqe_set_destination(wqe, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					wr->wr.ud.remote_qkey))
			return -EINVAL;
	}
	return set_data(qp, wqe, wr);
}

/* Readies the queue's next slot for a request. */
static int begin(struct qp *qp, enum ibv_wr_opcode opcode, uint64_t wr_id, unsigned flags)
{
	int error = send_queue_reserve(qp, 1);

	return error ? error : send_wqe_begin(qp, send_queue_next(&qp->sq), opcode, wr_id, flags);
}

static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct face_qp *face = face_qp_of(verbs);
	struct qp *qp = face->qp;
	int error = 0;

	if (verb_fault(face->handle.adapter, ibv_post_send)) {
		*bad_wr = wr;
		return errno;
	}
	adapter_enter_fast(face->handle.adapter);
	link_expect_train(qp->link);
	for (; wr; wr = wr->next) {
		error = begin(qp, wr->opcode, wr->wr_id, wr->send_flags);
		if (likely(!error))
			error = set_operands(qp, send_queue_next(&qp->sq), wr);
		if (unlikely(error)) {
			*bad_wr = wr;
			break;
		}
		send_queue_commit(qp);
	}
	requester_run(qp);
	adapter_leave_fast(face->handle.adapter);
	return verb_result_on(face, error);
}

/* A window of type 1. Its new key is the program's at once, and valid once the bind has run. */
static int bind_mw(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct face_qp *face = face_qp_of(verbs);
	struct qp *qp = face->qp;

	if (verb_fault(face->handle.adapter, ibv_bind_mw))
		return errno;
	adapter_enter(face->handle.adapter);

	uint32_t rkey = ibv_inc_rkey(mw->rkey);
	int error = begin(qp, IBV_WR_BIND_MW, bind->wr_id, bind->send_flags);

	if (!error)
		error = wqe_set_bind(send_queue_next(&qp->sq), mw, rkey, &bind->bind_info,
				     IBV_MW_TYPE_1);
	if (!error) {
		mw->rkey = rkey;
		send_queue_commit(qp);
		requester_run(qp);
	}
	adapter_leave(face->handle.adapter);
	return verb_result_on(face, error);
}

static int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct face_qp *face = face_qp_of(verbs);
	struct qp *qp = face->qp;
	int error = 0;

	if (verb_fault(face->handle.adapter, ibv_post_recv)) {
		*bad_wr = wr;
		return errno;
	}
	adapter_enter_fast(face->handle.adapter);
	/* A program replaces the receive that was used, and then answers. */
	link_expect_train(qp->link);
	/* Only RC on RoCE forgives a message that came while no request was posted. */
	if (unlikely((qp->type != IBV_QPT_RC || qp->stream) && !qp->own_rq.count))
		adapter_drive(face->handle.adapter);
	while (wr && !(error = qp_post_recv(qp, wr)))
		wr = wr->next;
	adapter_leave_fast(face->handle.adapter);
	if (error)
		*bad_wr = wr;
	return verb_result_on(face, error);
}

void post_set_ops(struct verbs_context *verbs)
{
	verbs->context.ops.post_send = post_send;
	verbs->context.ops.post_recv = post_recv;
	verbs->context.ops.bind_mw = bind_mw;
}
