/* What creating and destroying have in common, for every object that a program sees. */
#include <stdlib.h>

#include "preload/verbs/face.h"

static void *allocation_of(struct handle *handle)
{
	return (char *)handle - handle->type->offset;
}

static const struct {
	const char *create, *destroy;
	enum tap_point at_create, at_destroy; /* 0 if no rule can fail them */
} verbs[HANDLE_KIND_COUNT] = {
	[HANDLE_MW] = { "alloc_mw", "dealloc_mw", TAP_AT_ibv_alloc_mw, TAP_AT_ibv_dealloc_mw },
	[HANDLE_QP] = { "create_qp", "destroy_qp", TAP_AT_ibv_create_qp, TAP_AT_ibv_destroy_qp },
	[HANDLE_AH] = { "create_ah", "destroy_ah", TAP_AT_ibv_create_ah, TAP_AT_ibv_destroy_ah },
	[HANDLE_SRQ] = { "create_srq", "destroy_srq", TAP_AT_ibv_create_srq,
			 TAP_AT_ibv_destroy_srq },
	[HANDLE_MR] = { "reg_mr", "dereg_mr", TAP_AT_ibv_reg_mr, TAP_AT_ibv_dereg_mr },
	[HANDLE_CQ] = { "create_cq", "destroy_cq", TAP_AT_ibv_create_cq, TAP_AT_ibv_destroy_cq },
	[HANDLE_CHANNEL] = { "create_comp_channel", "destroy_comp_channel",
			     TAP_AT_ibv_create_comp_channel, TAP_AT_ibv_destroy_comp_channel },
	[HANDLE_XRCD] = { "open_xrcd", "close_xrcd", 0, 0 },
	[HANDLE_DM] = { "alloc_dm", "free_dm", 0, 0 },
	[HANDLE_PARENT_DOMAIN] = { "alloc_parent_domain", "dealloc_pd", 0, 0 },
	[HANDLE_TD] = { "alloc_td", "dealloc_td", 0, 0 },
	[HANDLE_PD] = { "alloc_pd", "dealloc_pd", TAP_AT_ibv_alloc_pd, TAP_AT_ibv_dealloc_pd },
};

const struct checker *checker;

COLD int verb_failed(const char *verb, const struct handle *handle, int error)
{
	int result = error == -EIDRM ? EINVAL : -error;

	CHECK(refused, verb, handle, result);
	return errno = result;
}

/*
 * Programs, rping among them, destroy a channel while a thread is on its way to wait there. On a
 * card that thread gets EBADF. So the last few channels are kept for it to find.
 */
static void *retire_channel(void *allocation)
{
	static void *_Atomic retired[16];
	static atomic_uint next;

	return atomic_exchange(&retired[next++ % ARRAY_SIZE(retired)], allocation);
}

static void release(struct handle *handle)
{
	void *allocation = allocation_of(handle);

	CHECK(freed, handle);
	free(handle->type->kind == HANDLE_CHANNEL ? retire_channel(allocation) : allocation);
}

static int failure_at(struct adapter *adapter, enum tap_point point)
{
	return point ? -hca_failure_at(&adapter->hca, point) : 0;
}

void *handle_begin(const struct handle_type *type, size_t size, struct ibv_context *context)
{
	int error = inheritance_take_up(context_of(context));

	if (!error)
		error = failure_at(adapter_behind(context), verbs[type->kind].at_create);
	if (verb_result_of(verbs[type->kind].create, NULL, error))
		return NULL;

	char *allocation = calloc(1, size);

	if (!allocation)
		return NULL;

	struct handle *handle = (struct handle *)(allocation + type->offset);

	handle->type = type;
	handle->context = context_of(context);
	handle->adapter = adapter_behind(context);
	handle->listener.async_event = context_async_event;
	adapter_enter(handle->adapter);
	if (!handle->adapter->lost)
		return allocation;
	adapter_leave(handle->adapter);
	free(allocation);
	verb_failed(verbs[type->kind].create, NULL, refusal(-EIO, "the fabric's daemon has gone"));
	return NULL;
}

bool handle_finish(struct handle *handle, struct object *object, int error)
{
	struct context *context = handle->context;
	const char *verb = verbs[handle->type->kind].create;

	if (!error) {
		event_source_init(&handle->events, object);
		error = object_attach(&handle->in_context, &context->object, object, "context");
		if (error)
			handle->type->destroy(handle, true);
	}
	adapter_leave(context->adapter);
	if (error)
		free(allocation_of(handle));
	else
		CHECK(created, handle);
	return verb_result_of(verb, NULL, error) == 0;
}

void handle_acknowledge(struct handle *handle, uint32_t events)
{
	struct adapter *adapter = handle->adapter;

	adapter_enter(adapter);
	event_source_acknowledge(&handle->events, events);
	adapter_leave(adapter);
}

static int destroy(struct handle *handle, bool forced)
{
	int error = handle->type->destroy(handle, forced);

	if (!error) {
		event_source_withdraw(&handle->events);
		object_release(&handle->in_context);
	}
	return error;
}

int handle_destroy(struct handle *handle)
{
	struct adapter *adapter = handle->adapter;
	int error = failure_at(adapter, verbs[handle->type->kind].at_destroy);

	if (error)
		return verb_failed(verbs[handle->type->kind].destroy, handle, error);
	adapter_enter(adapter);
	CHECK(destroying, handle);
	error = destroy(handle, false);
	if (!error)
		event_source_wait(&handle->events, adapter);
	adapter_leave(adapter);
	if (error)
		return verb_failed(verbs[handle->type->kind].destroy, handle, error);
	loans_repay(handle);
	release(handle);
	return 0;
}

static void destroy_kind(struct context *context, enum handle_kind kind)
{
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): destroy() takes a handle off the list
	list_for_each_safe(handle, &context->object.children, struct handle, in_context.link) {
		if (handle->type->kind != kind || destroy(handle, true))
			continue;
		event_source_acknowledge(&handle->events, UINT32_MAX);
		release(handle);
	}
}

void handle_destroy_all(struct context *context)
{
	for (enum handle_kind kind = 0; kind < HANDLE_KIND_COUNT; kind++)
		destroy_kind(context, kind);
}
