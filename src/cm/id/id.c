/* An id's life, its options, its events, and the calls that go on to its protocol. */
#include <errno.h>

#include "cm/id/state.h"

static void free_id(struct object *object)
{
	struct cm_id *id = cm_id_of(object);

	cm_release_child(id->node, id, &id->in_node);
}

static const struct object_type id_type = { "id", free_id };

static int qp_type_of(const struct cm_id_params *params, enum ibv_qp_type *type)
{
	switch (params->space) {
	case CM_SPACE_TCP:
		*type = IBV_QPT_RC;
		return 0;
	case CM_SPACE_UDP:
	case CM_SPACE_IPOIB:
		*type = IBV_QPT_UD;
		return 0;
	case CM_SPACE_IB:
		*type = params->qp_type;
		return 0;
	}
	return -EINVAL;
}

int cm_id_create(struct cm_node *node, const struct cm_id_params *params, struct cm_id **created)
{
	enum ibv_qp_type qp_type;
	int error = qp_type_of(params, &qp_type);

	if (error)
		return error;

	struct cm_id *id = cm_allocate(node, sizeof *id);

	if (!id)
		return -ENOMEM;
	id->node = node;
	id->params = *params;
	id->params.qp_type = qp_type;
	list_init(&id->memberships);
	object_init(&id->object, &id_type, node->config.registry, ++node->ids_created);
	error = object_attach(&id->in_node, &node->object, &id->object, "attachment");
	if (error) {
		object_destroy(&id->object);
		return error;
	}
	list_append(&node->ids, &id->link);
	*created = id;
	return 0;
}

void cm_id_close(struct cm_id *id, bool farewell)
{
	const struct cm_protocol *protocol = id->node->protocol;

	if (cm_id_has_conn(id))
		protocol->close(id, farewell);
	if (id->state == CM_ID_LISTEN) {
		cm_id_port(id)->listeners--;
		protocol->unlisten(id);
	}
	if (id->path_query)
		sa_cancel(id->path_query);
	cm_id_leave_all(id);
	cm_id_leave_backlog(id);
	cm_id_unbind_port(id);
	list_remove(&id->link);
	object_destroy(&id->object);
}

static void announce_discard(struct cm_id *id)
{
	const struct cm_config *config = &id->node->config;

	config->host->discard(config->context, id);
}

void cm_id_destroy(struct cm_id *id)
{
	struct ref self = { 0 };

	object_hold(&self, &id->object, NULL, "its destruction");
	cm_id_close(id, true);
	while (object_has_children(&id->object)) {
		struct cm_id *request = cm_id_of(object_first_child(&id->object));

		announce_discard(request);
		cm_id_close(request, true);
	}
	object_release(&self);
}

void cm_id_discard_all(struct cm_node *node)
{
	/* A listener is dying, and no more, until its requests have had their turn. */
	list_for_each_safe(id, &node->ids, struct cm_id, link) {
		if (id->state != CM_ID_ARRIVING)
			announce_discard(id);
		cm_id_close(id, false);
	}
}

void *cm_id_context(const struct cm_id *id)
{
	return id->params.context;
}

void cm_id_set_context(struct cm_id *id, void *context)
{
	id->params.context = context;
}

void cm_id_raise(struct cm_id *id, const struct cm_event *event)
{
	const struct cm_config *config = &id->node->config;
	bool disconnected = id->state == CM_ID_DISCONNECT;

	/* Until it has accepted, the program may not even know that the id exists. */
	if (id->state == CM_ID_ARRIVING || id->state == CM_ID_REQUEST)
		return;
	/* TIMEWAIT_EXIT follows only DISCONNECTED, and nothing else does. */
	if (disconnected != (event->type == CM_EVENT_TIMEWAIT_EXIT))
		return;
	if (event->type == CM_EVENT_DISCONNECTED)
		id->state = CM_ID_DISCONNECT;
	config->host->event(config->context, id, event);
}

int cm_id_set_option(struct cm_id *id, enum cm_option option, int value)
{
	struct cm_options *options = &id->options;

	switch (option) {
	case CM_OPTION_TOS:
		options->tos = (uint8_t)value;
		return 0;
	case CM_OPTION_REUSEADDR:
		if (id->state != CM_ID_IDLE && (!value || id->state == CM_ID_LISTEN))
			return -EINVAL;
		options->reuseaddr = value != 0;
		return 0;
	case CM_OPTION_AFONLY:
		if (id->state != CM_ID_IDLE && id->state != CM_ID_ADDR_BOUND)
			return -EINVAL;
		options->afonly = value != 0;
		options->afonly_set = true;
		return 0;
	case CM_OPTION_ACK_TIMEOUT:
		if (id->params.qp_type != IBV_QPT_RC)
			return -EINVAL;
		options->ack_timeout = (uint8_t)value;
		options->ack_timeout_set = true;
		return 0;
	}
	return -ENOSYS;
}

int cm_id_connect(struct cm_id *id, const struct cm_conn_param *param)
{
	if (id->state != CM_ID_ROUTE_RESOLVED || !param)
		return -EINVAL;

	int error = id->node->protocol->connect(id, param);

	if (!error || error == -EINPROGRESS)
		id->state = CM_ID_CONNECT;
	return error;
}

int cm_id_accept(struct cm_id *id, const struct cm_conn_param *param)
{
	cm_id_fetched(id);
	if (id->state != CM_ID_REQUEST && id->state != CM_ID_CONNECT)
		return -EINVAL;

	int error = id->node->protocol->accept(id, param);

	if (!error || error == -EINPROGRESS)
		id->state = CM_ID_CONNECT;
	return error;
}

int cm_id_reject(struct cm_id *id, unsigned reason, const void *private_data, size_t size)
{
	cm_id_fetched(id);
	if (!reason)
		reason = CM_REJ_CONSUMER;
	if (!cm_id_has_conn(id) || (reason != CM_REJ_CONSUMER && reason != CM_REJ_VENDOR_OPTION))
		return -EINVAL;
	return id->node->protocol->reject(id, (uint16_t)reason, private_data, size);
}

int cm_id_disconnect(struct cm_id *id)
{
	return cm_id_has_conn(id) ? id->node->protocol->disconnect(id) : -EINVAL;
}

int cm_id_notify(struct cm_id *id, enum ibv_event_type event)
{
	return cm_id_has_conn(id) ? id->node->protocol->notify(id, event) : -EINVAL;
}
