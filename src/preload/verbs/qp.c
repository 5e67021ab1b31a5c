/* Queue pairs: creating, changing and querying them, and attaching them to multicast groups. */
#include <stdlib.h>

#include "preload/verbs/face.h"
#include "transport/datagram.h"
#include "transport/subnet.h"

enum {
	INIT_ATTRIBUTES = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
			  IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
};

static int destroy_qp(struct handle *handle, bool forced)
{
	struct face_qp *face = container_of(handle, struct face_qp, handle);

	if (forced)
		multicast_detach_all(face->qp);
	else
		adapter_take_answers(handle->adapter, face->qp);

	int error = qp_destroy(face->qp);

	if (!error)
		free(face->batch.wqes);
	return error;
}

static const struct handle_type qp_type = { HANDLE_QP, offsetof(struct face_qp, handle),
					    destroy_qp };

static int check_attributes(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr)
{
	if ((attr->comp_mask & ~(uint32_t)INIT_ATTRIBUTES) ||
	    ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr->create_flags))
		return refusal(-EOPNOTSUPP,
			       "the adapter has no create_flags, TSO, RSS or source QPs");
	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return 0;
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context ||
	    (attr->send_cq && attr->send_cq->context != context) ||
	    (attr->recv_cq && attr->recv_cq->context != context) ||
	    (attr->srq && attr->srq->context != context))
		return refusal(-EINVAL, "the PD, the CQs and the SRQ must be of one context");
	return 0;
}

static int create_pair(struct face_qp *face, struct ibv_qp_init_attr_ex *attr)
{
	struct qp_init init = { .type = attr->qp_type,
				.send_cq = attr->send_cq ? face_cq_of(attr->send_cq)->cq : NULL,
				.recv_cq = attr->recv_cq ? face_cq_of(attr->recv_cq)->cq : NULL,
				.srq = attr->srq ? face_srq_of(attr->srq)->srq : NULL,
				.cap = attr->cap,
				.signals_all = attr->sq_sig_all,
				.listener = &face->handle.listener };
	int error = qp_create(face_pd_of(attr->pd)->pd, &init, &face->qp);

	if (error)
		return error;
	face->verbs.handle = face->verbs.qp_num = face->qp->qpn;
	if ((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
	    (error = batch_init(face, attr->send_ops_flags)))
		destroy_qp(&face->handle, true);
	else
		attr->cap = init.cap;
	return error;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct face_qp *face;

	if (verb_result_of("create_qp", NULL, check_attributes(context, attr)))
		return NULL;
	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return xrc_create_receiver(context, attr);
	if (!(face = handle_begin(&qp_type, sizeof *face, context)))
		return NULL;
	face->verbs = (struct ibv_qp){ .context = context,
				       .qp_context = attr->qp_context,
				       .pd = attr->pd,
				       .send_cq = attr->send_cq,
				       .recv_cq = attr->recv_cq,
				       .srq = attr->srq,
				       .state = IBV_QPS_RESET,
				       .qp_type = attr->qp_type };

	int error = create_pair(face, attr);

	return handle_finish(&face->handle, OBJECT_OF(face->qp), error) && loans_take_for_qp(face)
		       ? &face->verbs
		       : NULL;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp_init_attr_ex attr = { .qp_context = qp_init_attr->qp_context,
					    .send_cq = qp_init_attr->send_cq,
					    .recv_cq = qp_init_attr->recv_cq,
					    .srq = qp_init_attr->srq,
					    .cap = qp_init_attr->cap,
					    .qp_type = qp_init_attr->qp_type,
					    .sq_sig_all = qp_init_attr->sq_sig_all,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = pd };
	struct ibv_qp *qp = create_qp_ex(pd->context, &attr);

	qp_init_attr->cap = attr.cap;
	return qp;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	return handle_destroy(&face_qp_of(qp)->handle);
}

static int modify(struct face_qp *face, const struct ibv_qp_attr *attr, uint32_t mask)
{
	if (!face->qp->target)
		return qp_modify(face->qp, attr, mask);
	/* A forked child still shares the QP's record with those who use it. */
	return face->handle.adapter->lost ? -EIO : xrc_qp_modify(face->qp, attr, mask);
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct face_qp *face = face_qp_of(qp);

	if (verb_fault(face->handle.adapter, ibv_modify_qp))
		return errno;
	adapter_enter(face->handle.adapter);
	/* A card would have dealt with what has arrived, in the state that the QP had then. */
	adapter_drive(face->handle.adapter);
	if ((attr_mask & IBV_QP_STATE) &&
	    (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR))
		adapter_take_answers(face->handle.adapter, face->qp);
	if (qp_is_iwarp(face->qp) && (attr_mask & IBV_QP_STATE) && attr->qp_state < IBV_QPS_RTS)
		adapter_hear_of_streams(face->handle.adapter);

	int error = modify(face, attr, (uint32_t)attr_mask);

	if (!error && (attr_mask & IBV_QP_STATE))
		qp->state = attr->qp_state;
	adapter_leave(face->handle.adapter);
	return verb_result_on(face, error);
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
			struct ibv_qp_init_attr *init_attr)
{
	struct face_qp *face = face_qp_of(qp);

	if (verb_fault(face->handle.adapter, ibv_query_qp))
		return errno;
	adapter_enter(face->handle.adapter);
	adapter_drive(face->handle.adapter);
	if (face->qp->target && !face->handle.adapter->lost)
		xrc_qp_refresh(face->qp);
	qp_query(face->qp, attr);
	if (attr_mask & IBV_QP_STATE)
		qp->state = attr->qp_state;
	*init_attr = (struct ibv_qp_init_attr){ .qp_context = qp->qp_context,
						.send_cq = qp->send_cq,
						.recv_cq = qp->recv_cq,
						.srq = qp->srq,
						.cap = attr->cap,
						.qp_type = qp->qp_type,
						.sq_sig_all = face->qp->sq.signals_all };
	adapter_leave(face->handle.adapter);
	return 0;
}

/* Only the last byte of a write is sure to come last. */
EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	(void)qp;
	(void)op;
	(void)flags;
	return 0;
}

static int change_membership(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid,
			     int (*change)(struct qp *qp, const struct gid *gid))
{
	struct face_qp *face = face_qp_of(qp);
	struct gid group;

	/* Ethernet has no LIDs. */
	if (face->qp->hca->subnet && !lid_is_multicast(lid))
		return verb_result(refusal(-EINVAL, "%#x is not a multicast LID", lid));
	memcpy(&group, gid, sizeof group);
	adapter_enter(face->handle.adapter);
	adapter_drive(face->handle.adapter);

	int error = qp_is_iwarp(face->qp) ? refusal(-EOPNOTSUPP, "iWARP has no multicast")
					  : change(face->qp, &group);

	adapter_leave(face->handle.adapter);
	return verb_result_of(change == multicast_attach ? "attach_mcast" : "detach_mcast",
			      &face->handle, error);
}

EXPORT int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	if (verb_fault(adapter_behind(qp->context), ibv_attach_mcast))
		return errno;
	return change_membership(qp, gid, lid, multicast_attach);
}

EXPORT int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	if (verb_fault(adapter_behind(qp->context), ibv_detach_mcast))
		return errno;
	return change_membership(qp, gid, lid, multicast_detach);
}

void qp_set_ops(struct verbs_context *verbs)
{
	verbs->create_qp_ex = create_qp_ex;
}
