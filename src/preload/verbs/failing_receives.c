/*
 * The rule `fail receive`. It strikes as a completion is polled, so that arriving messages pay
 * nothing for it. What the QP has completed since is flushed after the fact.
 */
#include "preload/verbs/face.h"

static bool is_good_receive(const struct ibv_wc *wc)
{
	return wc->status == IBV_WC_SUCCESS && (wc->opcode & IBV_WC_RECV);
}

static void spoil(struct hca *hca, struct ibv_wc *wc, enum ibv_wc_status status)
{
	*wc = (struct ibv_wc){
		.wr_id = wc->wr_id, .status = status, .opcode = IBV_WC_RECV, .qp_num = wc->qp_num
	};
	count_failure(hca->tables, status);
}

static void flush_if_of(const struct qp *qp, struct ibv_wc *wc)
{
	if (wc->qp_num == qp->qpn && is_good_receive(wc))
		spoil(qp->hca, wc, IBV_WC_WR_FLUSH_ERR);
}

/* `count` entries have been taken, from `wc` on. */
static void consider(struct cq *cq, struct ibv_wc *wc, int count)
{
	struct qp *qp = qp_find(cq->hca, wc->qp_num);
	int status;

	if (!is_good_receive(wc) || !qp || qp_is_xrc(qp) ||
	    !(status = hca_failure_at(cq->hca, TAP_AT_RECEIVE)))
		return;
	spoil(cq->hca, wc, (enum ibv_wc_status)status);
	for (int i = 1; i < count; i++)
		flush_if_of(qp, &wc[i]);
	for (uint32_t i = 0; i < cq->count; i++)
		flush_if_of(qp, &cq->entries[(cq->first + i) % cq->capacity]);

	int error = qp_modify(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);

	(void)error; /* any state may be left for that one */
}

void receives_face_rules(struct face_cq *face, struct ibv_wc *wc, int count)
{
	adapter_enter(face->handle.adapter);
	for (int i = 0; i < count; i++)
		consider(face->cq, &wc[i], count - i);
	adapter_leave(face->handle.adapter);
}
