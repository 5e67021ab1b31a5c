/*
 * A context in a forked child. Its adapter is the parent's, and so are the queues and regions in
 * it: on a card too they stay with the parent's memory. But the context and its PDs must go on
 * working, since librdmacm keeps one of each for the life of a process and its children.
 *
 * So at the fork everything else is set aside, in a context of its own where it can be destroyed
 * and cannot be combined with anything new. When the child first creates something, the context and
 * its PDs move to an adapter of the child's own.
 */
#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>

#include "preload/verbs/face.h"

/* They are never freed, and keep the parent's adapter within a leak checker's sight. */
static struct context *_Atomic estates;

static const struct object_type estate_type = { "inherited context", NULL };

static struct context *create_estate(const struct context *context)
{
	struct context *estate = calloc(1, sizeof *estate);

	if (!estate)
		return NULL;
	estate->verbs = context->verbs;
	estate->verbs.context.cmd_fd = estate->verbs.context.async_fd = -1;
	estate->adapter = context->adapter;
	estate->is_estate = true;
	object_init(&estate->object, &estate_type, &estate->adapter->hca.objects, 0);
	estate->async_events = (struct event_queue){
		.adapter = estate->adapter, .owner = &estate->object, .fd = -1, .own_fd = -1
	};
	list_init(&estate->async_events.events);
	estate->next_open = atomic_exchange(&estates, estate);
	return estate;
}

static void move_to_estate(struct handle *handle, struct context *estate)
{
	if (object_reattach(&handle->in_context, &estate->object))
		return;
	event_source_withdraw(&handle->events);
	handle->context = estate;
	/* Each public structure begins with its context. */
	*(struct ibv_context **)((char *)handle - handle->type->offset) = &estate->verbs.context;
}

void inheritance_set_aside(struct context *context)
{
	struct context *estate = NULL;

	list_for_each_safe(handle, &context->object.children, struct handle, in_context.link)
		if (handle->type->kind != HANDLE_PD &&
		    (estate || (estate = create_estate(context))))
			move_to_estate(handle, estate);
}

/* The parent's PD stays behind, with whatever is in it. */
static void renew_pd(struct handle *handle, struct context *context, struct adapter *adapter)
{
	struct face_pd *face = container_of(handle, struct face_pd, handle);
	struct pd *pd;

	if (handle->type->kind != HANDLE_PD || pd_create(&adapter->hca, &pd))
		return;
	object_release(&handle->in_context);
	face->pd = pd;
	face->verbs.handle = pd->object.number;
	handle->context = context;
	handle->adapter = adapter;
	event_source_init(&handle->events, &pd->object);
	face->verbs.context = &context->verbs.context;

	int error = object_attach(&handle->in_context, &context->object, &pd->object, "context");

	assert(!error); /* the context has just been made alive */
}

/* The descriptor is shared with the parent, and the child may have closed it: it gets another. */
static int renew_async_events(struct context *context, struct adapter *adapter)
{
	struct event_queue *queue = &context->async_events, renewed;
	int flags = fcntl(queue->own_fd, F_GETFL);
	int error = event_queue_init(&renewed, adapter, &context->object, false);

	if (error)
		return error;
	event_queue_keep_copy(&renewed);
	fcntl(renewed.fd, F_SETFL, MAX_OF(flags, 0) & O_NONBLOCK);
	queue->fd = queue->own_fd = -1;
	event_queue_close(queue);
	*queue = renewed;
	list_init(&queue->events);
	context->verbs.context.async_fd = queue->fd;
	return 0;
}

/* Inside both adapters. */
static int move(struct context *context, struct adapter *adapter)
{
	struct context *estate = create_estate(context);
	int error = estate ? renew_async_events(context, adapter) : -ENOMEM;

	if (error)
		return error;
	list_for_each_safe(handle, &context->object.children, struct handle, in_context.link)
		move_to_estate(handle, estate);
	list_remove(&context->object.in_registry);
	object_init(&context->object, context->object.type, &adapter->hca.objects,
		    ++adapter->hca.last_number);
	list_for_each_safe(handle, &estate->object.children, struct handle, in_context.link)
		renew_pd(handle, context, adapter);
	list_remove(&context->watcher.in_adapter);
	list_append(&adapter->watchers, &context->watcher.in_adapter);
	context->adapter = adapter;
	CHECK(opened, context);
	return 0;
}

int inheritance_take_up(struct context *context)
{
	struct adapter *parents = context->adapter, *own;

	if (likely(!parents->inherited) || context->is_estate)
		return 0;

	int error = adapter_open(device_info_of(context->verbs.context.device), &own);

	if (error)
		return error;
	adapter_enter(parents);
	adapter_enter(own);
	if (context->adapter == parents)
		error = move(context, own);
	adapter_leave(own);
	adapter_leave(parents);
	return error;
}
