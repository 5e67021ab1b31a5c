/* Shared receive queues. */
#include "preload/verbs/face.h"

static int destroy_srq(struct handle *handle, bool forced)
{
	(void)forced;
	return srq_destroy(container_of(handle, struct face_srq, handle)->srq);
}

static const struct handle_type srq_type = { HANDLE_SRQ, offsetof(struct face_srq, handle),
					     destroy_srq };

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct face_srq *face = handle_begin(&srq_type, sizeof *face, pd->context);

	if (!face)
		return NULL;

	int error = srq_create(face_pd_of(pd)->pd, &srq_init_attr->attr, &face->handle.listener,
			       &face->srq);

	if (!handle_finish(&face->handle, OBJECT_OF(face->srq), error))
		return NULL;
	face->verbs = (struct ibv_srq){ .context = pd->context,
					.srq_context = srq_init_attr->srq_context,
					.pd = pd,
					.handle = face->srq->object.number };
	return loans_take_for_srq(face) ? &face->verbs : NULL;
}

EXPORT int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	struct face_srq *face = face_srq_of(srq);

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
	verbs->context.ops.post_srq_recv = post_srq_recv;
}
