#include "transport/receive.h"

void receive_hold(struct qp *qp, const struct recv_wqe *wqe)
{
	if (!qp->responder.holds_recv)
		memcpy(qp->responder.recv, wqe, recv_wqe_size(wqe->sge_count));
	qp->responder.holds_recv = true;
}

void receive_drop(struct qp *qp)
{
	hca_counters(qp->hca)->dropped_no_receive++;
	OBSERVE(qp->hca, found_no_receive, qp);
}

void receive_fail(struct qp *qp, const struct recv_wqe *wqe, enum ibv_wc_status status)
{
	*cq_add(qp->recv_cq) = (struct ibv_wc){
		.wr_id = wqe->wr_id, .status = status, .opcode = IBV_WC_RECV, .qp_num = qp->qpn
	};
	qp->responder.holds_recv = false;
	count_failure(qp->hca->tables, status);
	OBSERVE(qp->hca, receive_failed, qp, wqe, status);
	cq_notify(qp->recv_cq, true);
}

void receive_flush(struct qp *qp)
{
	if (qp->responder.holds_recv)
		receive_fail(qp, qp->responder.recv, IBV_WC_WR_FLUSH_ERR);
	while (qp->own_rq.count)
		receive_fail(qp, recv_queue_take(&qp->own_rq), IBV_WC_WR_FLUSH_ERR);
}
