/* Opening and closing a device, and its asynchronous events. Contexts share their adapter. */
#include <stdlib.h>

#include "preload/verbs/face.h"

static void free_context(struct object *object)
{
	free(container_of(object, struct context, object));
}

static const struct object_type context_type = { "context", free_context };

static void take_adapter_event(struct adapter_watcher *watcher, enum ibv_event_type type)
{
	event_queue_push(&container_of(watcher, struct context, watcher)->async_events,
			 (struct event){ .type = type });
}

void context_async_event(struct listener *listener, enum ibv_event_type type)
{
	struct handle *handle = container_of(listener, struct handle, listener);

	event_queue_push(&handle->context->async_events, (struct event){ &handle->events, type });
}

static void set_up_verbs(struct context *context, struct ibv_device *device)
{
	struct verbs_context *verbs = &context->verbs;

	verbs->sz = sizeof *verbs;
	verbs->context =
		(struct ibv_context){ .device = device,
				      .cmd_fd = -1,
				      .async_fd = context->async_events.fd,
				      .num_comp_vectors =
					      (int)device_info_of(device)->limits.num_comp_vectors,
				      .mutex = PTHREAD_MUTEX_INITIALIZER,
				      .abi_compat = __VERBS_ABI_IS_EXTENDED };
	query_set_ops(verbs);
	memory_set_ops(verbs);
	cq_set_ops(verbs);
	qp_set_ops(verbs);
	srq_set_ops(verbs);
	post_set_ops(verbs);
	xrc_set_ops(verbs);
	paging_set_ops(verbs);
	device_memory_set_ops(verbs);
	parent_domain_set_ops(verbs);
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct context *context = calloc(1, sizeof *context);

	if (!context)
		return NULL;

	int error = adapter_open(device_info_of(device), &context->adapter);
	struct adapter *adapter = context->adapter;

	if (!error)
		error = -hca_failure_at(&adapter->hca, TAP_AT_ibv_open_device);
	if (!error)
		error = event_queue_init(&context->async_events, adapter, &context->object, false);
	if (error) {
		free(context);
		verb_result(error);
		return NULL;
	}
	event_queue_keep_copy(&context->async_events);
	set_up_verbs(context, device);
	context->watcher.event = take_adapter_event;
	adapter_enter(adapter);
	object_init(&context->object, &context_type, &adapter->hca.objects,
		    ++adapter->hca.last_number);
	list_append(&adapter->watchers, &context->watcher.in_adapter);
	CHECK(opened, context);
	adapter_leave(adapter);
	if (verb_result(import_offer(context))) {
		ibv_close_device(&context->verbs.context);
		return NULL;
	}
	return &context->verbs.context;
}

EXPORT int ibv_close_device(struct ibv_context *verbs)
{
	struct context *context = context_of(verbs);
	struct adapter *adapter = context->adapter;
	struct ref closing = { 0 };

	if (!import_withdraw(context))
		return 0;
	adapter_enter(adapter);
	CHECK(closing, context);
	object_hold(&closing, &context->object, NULL, "close");
	object_destroy(&context->object);
	handle_destroy_all(context);
	list_remove(&context->watcher.in_adapter);
	event_queue_close(&context->async_events);
	object_release(&closing);
	adapter_leave(adapter);
	return 0;
}

EXPORT int ibv_get_async_event(struct ibv_context *verbs, struct ibv_async_event *out)
{
	struct adapter *adapter = adapter_behind(verbs);
	struct event event;

	adapter_enter(adapter);

	int error = event_queue_take(&context_of(verbs)->async_events, &event);

	adapter_leave(adapter);
	if (error)
		return verb_status(error);

	*out = (struct ibv_async_event){ .event_type = event.type };
	if (!event.source) {
		out->element.port_num = event.type == IBV_EVENT_DEVICE_FATAL ? 0 : DEVICE_PORT;
		return 0;
	}

	struct handle *handle = container_of(event.source, struct handle, events);

	if (handle->type->kind == HANDLE_CQ)
		out->element.cq = &container_of(handle, struct face_cq, handle)->verbs;
	else if (handle->type->kind == HANDLE_SRQ)
		out->element.srq = &container_of(handle, struct face_srq, handle)->verbs;
	else
		out->element.qp = &container_of(handle, struct face_qp, handle)->verbs;
	return 0;
}

static struct handle *origin_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return &face_cq_of(event->element.cq)->handle;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return &face_srq_of(event->element.srq)->handle;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return &face_qp_of(event->element.qp)->handle;
	default:
		return NULL;
	}
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct handle *handle = origin_of(event);

	if (handle)
		handle_acknowledge(handle, 1);
}
