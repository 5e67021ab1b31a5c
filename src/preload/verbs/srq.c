/* Shared receive queues. */
#include "preload/verbs/face.h"

static int destroy_srq(struct handle *handle, bool forced)
{
	(void)forced;
	return srq_destroy(container_of(handle, struct face_srq, handle)->srq);
}

static const struct handle_type srq_type = { HANDLE_SRQ, offsetof(struct face_srq, handle),
					     destroy_srq };

/* `xrcd` and `cq` are for an XRC one. */
static struct ibv_srq *create(struct ibv_pd *pd, struct ibv_srq_attr *attr, void *srq_context,
			      struct ibv_xrcd *xrcd, struct ibv_cq *cq)
{
	struct face_srq *face = handle_begin(&srq_type, sizeof *face, pd->context);

	if (!face)
		return NULL;

	int error = srq_create(face_pd_of(pd)->pd, attr, &face->handle.listener, &face->srq);

	if (!error && xrcd &&
	    (error = xrc_srq_join(face->srq, face_xrcd_of(xrcd)->xrcd, face_cq_of(cq)->cq)))
		destroy_srq(&face->handle, true);
	if (!handle_finish(&face->handle, OBJECT_OF(face->srq), error))
		return NULL;
	face->verbs = (struct ibv_srq){ .context = pd->context,
					.srq_context = srq_context,
					.pd = pd,
					.handle = face->srq->object.number };
	return loans_take_for_srq(face) ? &face->verbs : NULL;
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	return create(pd, &srq_init_attr->attr, srq_init_attr->srq_context, NULL, NULL);
}

static bool is_xrc(const struct ibv_srq_init_attr_ex *attr)
{
	return (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) && attr->srq_type == IBV_SRQT_XRC;
}

static int check_attributes(struct ibv_context *context, const struct ibv_srq_init_attr_ex *attr)
{
	const uint32_t all = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;

	if ((attr->comp_mask & ~all) ||
	    ((attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) && attr->srq_type > IBV_SRQT_XRC))
		return refusal(-EOPNOTSUPP, "the adapter has no tag matching");
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context)
		return refusal(-EINVAL, "an SRQ needs a PD of its context");
	if (is_xrc(attr) && (attr->comp_mask != all || !attr->xrcd || !attr->cq ||
			     attr->xrcd->context != context || attr->cq->context != context))
		return refusal(-EINVAL, "an XRC SRQ needs an XRC domain and a CQ of its context");
	return 0;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	if (verb_result_of("create_srq", NULL, check_attributes(context, attr)))
		return NULL;
	return create(attr->pd, &attr->attr, attr->srq_context, is_xrc(attr) ? attr->xrcd : NULL,
		      attr->cq);
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
	struct face_srq *face = face_srq_of(srq);

	if (!face->srq->cq)
		return verb_result_on(face, refusal(-EOPNOTSUPP, "only an XRC SRQ has a number"));
	*number = face->srq->number;
	return 0;
}

EXPORT int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	struct face_srq *face = face_srq_of(srq);

	if (verb_fault(face->handle.adapter, ibv_modify_srq))
		return errno;
	adapter_enter(face->handle.adapter);

	int error = srq_modify(face->srq, srq_attr, (uint32_t)srq_attr_mask);

	adapter_leave(face->handle.adapter);
	return verb_result_on(face, error);
}

EXPORT int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	struct face_srq *face = face_srq_of(srq);

	adapter_enter(face->handle.adapter);
	*srq_attr = (struct ibv_srq_attr){ .max_wr = face->srq->queue.max_wr,
					   .max_sge = face->srq->queue.max_sge,
					   .srq_limit = face->srq->limit };
	adapter_leave(face->handle.adapter);
	return 0;
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
	return handle_destroy(&face_srq_of(srq)->handle);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct face_srq *face = face_srq_of(srq);
	int error = 0;

	if (verb_fault(face->handle.adapter, ibv_post_srq_recv)) {
		*bad_wr = wr;
		return errno;
	}
	adapter_enter_fast(face->handle.adapter);
	/* iWARP does not forgive a message that came while no request was posted. */
	if (unlikely(face->handle.adapter->tcp.link_count && !face->srq->queue.count))
		adapter_drive(face->handle.adapter);
	while (wr && !(error = recv_queue_post(&face->srq->queue, wr)))
		wr = wr->next;
	adapter_leave_fast(face->handle.adapter);
	if (error)
		*bad_wr = wr;
	return verb_result_on(face, error);
}

void srq_set_ops(struct verbs_context *verbs)
{
	verbs->create_srq_ex = create_srq_ex;
	verbs->get_srq_num = get_srq_num;
	verbs->context.ops.post_srq_recv = post_srq_recv;
}
