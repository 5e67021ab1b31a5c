/* Completion queues: creating, polling and arming. */
#include <sched.h>

#include "preload/verbs/face.h"

enum {
	CQ_FLAGS = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN,
	TIMESTAMPS =
		IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
};

static uint32_t flags_in(const struct ibv_cq_init_attr_ex *attr)
{
	return attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
}

static struct ibv_pd *parent_domain_in(const struct ibv_cq_init_attr_ex *attr)
{
	return attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD ? attr->parent_domain : NULL;
}

static int destroy_cq(struct handle *handle, bool forced)
{
	struct face_cq *face = container_of(handle, struct face_cq, handle);
	int error = cq_destroy(face->cq);

	(void)forced;
	if (error)
		return error;
	channel_detach(face);
	object_release(&face->in_parent_domain);
	return 0;
}

static const struct handle_type cq_type = { HANDLE_CQ, offsetof(struct face_cq, handle),
					    destroy_cq };

static int check_attributes(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_pd *parent = parent_domain_in(attr);

	if ((attr->wc_flags & ~(uint64_t)(IBV_WC_STANDARD_FLAGS | TIMESTAMPS)) ||
	    (attr->comp_mask &
	     ~(uint32_t)(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) ||
	    (flags_in(attr) & ~(uint32_t)CQ_FLAGS))
		return refusal(-EOPNOTSUPP,
			       "wc_flags, comp_mask or flags has a bit that the adapter lacks");
	if ((attr->wc_flags & TIMESTAMPS) && LACKS(device_info_of(context->device), TIMESTAMPS))
		return -EOPNOTSUPP;
	if ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) &&
	    (!parent || parent->context != context || !face_pd_of(parent)->parent.pd))
		return refusal(-EINVAL, "parent_domain is no parent domain of this context");
	if (attr->comp_vector >= (uint32_t)context->num_comp_vectors ||
	    (attr->channel && attr->channel->context != context))
		return refusal(-EINVAL,
			       "comp_vector is too high, or the channel is another context's");
	return 0;
}

static int create_queue(struct face_cq *face, const struct ibv_cq_init_attr_ex *attr)
{
	int error =
		cq_create(&face->handle.adapter->hca, attr->cqe, &face->handle.listener, &face->cq);

	if (error)
		return error;
	face->cq->ignores_overrun = flags_in(attr) & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
	face->verbs.handle = face->cq->object.number;
	if (attr->wc_flags & TIMESTAMPS)
		error = cq_keep_stamps(face->cq);
	if (!error && parent_domain_in(attr))
		error = object_attach(&face->in_parent_domain,
				      &face_pd_of(attr->parent_domain)->pd->object,
				      &face->cq->object, "domain");
	if (!error && attr->channel)
		error = channel_attach(face);
	if (error)
		destroy_cq(&face->handle, true);
	return error;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct face_cq *face;

	if (verb_result_of("create_cq", NULL, check_attributes(context, attr)) ||
	    !(face = handle_begin(&cq_type, sizeof *face, context)))
		return NULL;
	face->verbs = (struct ibv_cq){ .context = context,
				       .channel = attr->channel,
				       .cq_context = attr->cq_context,
				       .cqe = (int)attr->cqe };
	face->handle.listener.completion_event = channel_completion_event;
	pthread_mutex_init(&face->polling, NULL);
	cq_set_extended_ops(&face->extended);
	if (attr->wc_flags & TIMESTAMPS)
		cq_set_timestamp_ops(&face->extended);

	int error = create_queue(face, attr);

	return handle_finish(&face->handle, OBJECT_OF(face->cq), error) &&
			       loans_take_for_cq(face, parent_domain_in(attr))
		       ? &face->extended
		       : NULL;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = (uint32_t)cqe,
					    .cq_context = cq_context,
					    .channel = channel,
					    .comp_vector = (uint32_t)comp_vector };

	return ibv_cq_ex_to_cq(create_cq_ex(context, &attr));
}

EXPORT int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	struct face_cq *face = face_cq_of(cq);

	if (verb_fault(face->handle.adapter, ibv_resize_cq))
		return errno;
	adapter_enter(face->handle.adapter);
	if (face->cq->hca->lazy)
		lazy_catch_up(face->cq->hca->lazy);

	int error = cq_resize(face->cq, (uint32_t)cqe);

	if (!error)
		cq->cqe = cqe;
	adapter_leave(face->handle.adapter);
	return verb_result_on(face, error);
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
	return handle_destroy(&face_cq_of(cq)->handle);
}

/*
 * An empty poll says that nothing had come a moment ago, and programs rely on that: they go on to
 * take a disconnection, and drop what the peer sent before it. So the last look comes after
 * yielding.
 */
COLD static int poll_after_yielding(struct face_cq *face, int num_entries, struct ibv_wc *wc)
{
	struct adapter *adapter = face->handle.adapter;

	sched_yield();
	adapter_enter_fast(adapter);
	adapter_poll(adapter, face->cq->count);

	uint32_t taken = cq_poll(face->cq, (uint32_t)num_entries, wc);

	adapter_leave_fast(adapter);
	return (int)taken;
}

static inline __attribute__((always_inline)) int
take_completions(struct face_cq *face, int num_entries, struct ibv_wc *wc)
{
	struct adapter *adapter = face->handle.adapter;

	if (unlikely(num_entries < 0))
		return -verb_result_on(face, refusal(-EINVAL, "num_entries is %d", num_entries));
	adapter_enter_fast(adapter);

	bool yield = adapter_poll(adapter, face->cq->count);
	uint32_t taken = cq_poll(face->cq, (uint32_t)num_entries, wc);

	adapter_leave_fast(adapter);
	if (unlikely(yield) && !taken)
		return poll_after_yielding(face, num_entries, wc);
	return (int)taken;
}

COLD static int poll_under_rules(struct face_cq *face, int num_entries, struct ibv_wc *wc)
{
	if (verb_fault(face->handle.adapter, ibv_poll_cq))
		return -errno;

	int taken = take_completions(face, num_entries, wc);

	if (taken > 0)
		receives_face_rules(face, wc, taken);
	return taken;
}

static int poll_cq(struct ibv_cq *verbs, int num_entries, struct ibv_wc *wc)
{
	struct face_cq *face = face_cq_of(verbs);

	if (hca_is_tapped(&face->handle.adapter->hca,
			  TAP_BIT(TAP_AT_ibv_poll_cq) | TAP_BIT(TAP_AT_RECEIVE)))
		return poll_under_rules(face, num_entries, wc);
	return take_completions(face, num_entries, wc);
}

static int req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct face_cq *face = face_cq_of(verbs);

	if (verb_fault(face->handle.adapter, ibv_req_notify_cq))
		return errno;
	adapter_enter(face->handle.adapter);
	cq_arm(face->cq, solicited_only);
	adapter_expect_sleep(face->handle.adapter);
	adapter_leave(face->handle.adapter);
	return 0;
}

void cq_set_ops(struct verbs_context *verbs)
{
	verbs->create_cq_ex = create_cq_ex;
	verbs->query_rt_values = query_rt_values;
	verbs->context.ops.poll_cq = poll_cq;
	verbs->context.ops.req_notify_cq = req_notify_cq;
}
