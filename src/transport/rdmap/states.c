/*
 * The states of an iWARP QP, under the names that the verbs give them. RESET, INIT and RTR are all
 * "idle", and only the connection manager leads from there to RTS. SQD asks for the close and SQE
 * for a Terminate; both are over at once, and leave the QP in the error state.
 */
#include "transport/rdmap/internal.h"

static bool is_legal(enum ibv_qp_state state, enum ibv_qp_state next)
{
	switch (next) {
	case IBV_QPS_RESET:
	case IBV_QPS_SQD: /* rdma_disconnect() asks for it, whatever has become of the stream */
	case IBV_QPS_ERR:
		return true;
	case IBV_QPS_INIT:
	case IBV_QPS_RTR:
		return state != IBV_QPS_RTS;
	case IBV_QPS_RTS:
	case IBV_QPS_SQE:
		return state == IBV_QPS_RTS;
	default:
		return false;
	}
}

static void enter(struct qp *qp, enum ibv_qp_state next)
{
	if (next == IBV_QPS_SQE) {
		stream_refuse(qp->stream, TERMINATE_LOCAL);
		stream_conclude(qp->stream);
	} else if (next == IBV_QPS_ERR || (next == IBV_QPS_SQD && qp->stream)) {
		qp_enter_error(qp);
	} else if (next < IBV_QPS_RTS) {
		if (next == IBV_QPS_RESET || qp->state == IBV_QPS_ERR)
			qp_reset(qp);
		qp->state = next;
	}
}

/* Paths, PSNs and timers mean nothing here, and MPA settles the depths of reads. */
int stream_modify_qp(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask)
{
	if ((mask & IBV_QP_STATE) && !is_legal(qp->state, attr->qp_state))
		return refusal(
			-EINVAL,
			"an iWARP QP cannot be moved from %s to %s; only rdma_cm makes it RTS",
			qp_state_name(qp->state), qp_state_name(attr->qp_state));
	if (mask & IBV_QP_STATE)
		enter(qp, attr->qp_state);
	if (mask & IBV_QP_ACCESS_FLAGS)
		qp->attr.qp_access_flags = attr->qp_access_flags;
	if (mask & IBV_QP_PORT)
		qp->attr.port_num = attr->port_num;
	qp_publish(qp);
	return 0;
}
