/* Completion channels and their events. */
#include <stdlib.h>

#include "preload/verbs/face.h"

/* Its children are its CQs. A thread that waits on it keeps it past its handle. */
struct channel {
	struct object object;
	struct event_queue events;
};

static const struct object_type channel_object_type = { "completion channel",
							object_free_allocation };

static int destroy_channel(struct handle *handle, bool forced)
{
	struct face_comp_channel *face = container_of(handle, struct face_comp_channel, handle);
	struct channel *channel = face->channel;

	(void)forced;
	if (object_has_children(&channel->object))
		return -EBUSY;
	face->channel = NULL;
	event_queue_close(&channel->events);
	object_destroy(&channel->object);
	return 0;
}

static const struct handle_type channel_type = { HANDLE_CHANNEL,
						 offsetof(struct face_comp_channel, handle),
						 destroy_channel };

static int create_channel(struct adapter *adapter, struct channel **created)
{
	struct channel *channel = calloc(1, sizeof *channel);
	int error = channel ? event_queue_init(&channel->events, adapter, &channel->object, true)
			    : -ENOMEM;

	if (error) {
		free(channel);
		return error;
	}
	object_init(&channel->object, &channel_object_type, &adapter->hca.objects,
		    ++adapter->hca.last_number);
	*created = channel;
	return 0;
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct face_comp_channel *face = handle_begin(&channel_type, sizeof *face, context);

	if (!face)
		return NULL;

	int error = create_channel(face->handle.adapter, &face->channel);

	if (!error)
		face->verbs = (struct ibv_comp_channel){ context, face->channel->events.fd, 0 };
	return handle_finish(&face->handle, OBJECT_OF(face->channel), error) ? &face->verbs : NULL;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return handle_destroy(&face_comp_channel_of(channel)->handle);
}

int channel_attach(struct face_cq *cq)
{
	struct ibv_comp_channel *verbs = cq->verbs.channel;
	int error = object_attach(&cq->on_channel, &face_comp_channel_of(verbs)->channel->object,
				  &cq->cq->object, "events");

	verbs->refcnt += !error;
	return error;
}

void channel_detach(struct face_cq *cq)
{
	if (cq->on_channel.target)
		cq->verbs.channel->refcnt--;
	object_release(&cq->on_channel);
}

void channel_completion_event(struct listener *listener)
{
	struct face_cq *cq = container_of(listener, struct face_cq, handle.listener);

	if (cq->on_channel.target)
		event_queue_push(
			&container_of(cq->on_channel.target, struct channel, object)->events,
			(struct event){ .source = &cq->handle.events });
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct face_comp_channel *face = face_comp_channel_of(channel);
	struct adapter *adapter = face->handle.adapter;
	struct event event;

	if (verb_fault(adapter, ibv_get_cq_event))
		return -1;
	pthread_testcancel();
	adapter_enter(adapter);

	int error = face->channel ? event_queue_take(&face->channel->events, &event) : -EBADF;

	adapter_leave(adapter);
	if (error)
		return verb_status(error);
	*cq = &container_of(event.source, struct face_cq, handle.events)->verbs;
	*cq_context = (*cq)->cq_context;
	return 0;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
	handle_acknowledge(&face_cq_of(cq)->handle, nevents);
}
