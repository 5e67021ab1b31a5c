/*
 * Listeners and their backlog.
 *
 * A request takes a slot as soon as it is admitted. It is ARRIVING while the host checks its
 * addresses, during which the listener may be destroyed; then it becomes the listener's child and
 * is announced; and it leaves the backlog when the program has fetched it.
 */
#include <errno.h>

#include "cm/id/state.h"

int cm_id_listen(struct cm_id *id, int backlog)
{
	const struct cm_address any = cm_address_any(AF_INET);
	int error = id->state == CM_ID_ADDR_BOUND ? 0 : cm_id_bind(id, &any);

	if (!error && id->options.reuseaddr)
		error = cm_id_check_exclusive(id);
	if (!error)
		error = id->node->protocol->listen(id);
	if (error)
		return error;
	cm_id_port(id)->listeners++;
	id->options.reuseaddr = false;
	id->backlog = backlog > 0 && backlog < CM_BACKLOG_MAX ? (uint32_t)backlog : CM_BACKLOG_MAX;
	id->state = CM_ID_LISTEN;
	return 0;
}

static bool serves(const struct cm_id *listener, const struct cm_address *local)
{
	if (cm_id_is_native(listener))
		return true;
	if (!cm_address_is_any(&listener->source))
		return cm_address_same_host(&listener->source, local);
	return local->family != AF_UNSPEC &&
	       (!listener->options.afonly || listener->source.family == local->family);
}

enum cm_match cm_port_find_listener(const struct cm_port *port, const struct cm_adapter *adapter,
				    const struct cm_address *local, struct cm_id **listener)
{
	enum cm_match match = CM_MATCH_NOBODY;

	list_for_each(ref, &port->object.children, struct ref, link) {
		struct cm_id *id = cm_id_of(ref->holder);

		if (id->state != CM_ID_LISTEN || (id->adapter && id->adapter != adapter))
			continue;
		*listener = id;
		if (serves(id, local))
			return CM_MATCH_FOUND;
		match = CM_MATCH_WRONG_ADDRESS;
	}
	return match;
}

int cm_id_create_request(struct cm_id *listener, struct cm_id **created)
{
	struct cm_id *id;
	int error = cm_id_create(listener->node, &listener->params, &id);

	if (error)
		return error;
	id->params.context = NULL;
	id->options.tos = listener->options.tos;
	id->state = CM_ID_ARRIVING;
	id->listener = listener;
	listener->waiting++;
	object_hold(&id->arrival, &listener->object, &id->object, "arrival");
	*created = id;
	return 0;
}

void cm_id_finish_arrival(struct cm_id *id, int status)
{
	const struct cm_config *config = &id->node->config;
	const struct cm_event event = { .type = CM_EVENT_CONNECT_REQUEST, .param = id->request };
	struct cm_id *listener = id->listener;

	if (status ||
	    object_attach(&id->in_backlog, &listener->object, &id->object, "backlog slot")) {
		cm_remark(id->node, CM_COUNT_REFUSED, "request", id->params.owner);
		cm_id_close(id, true);
		return;
	}
	object_release(&id->arrival);
	id->state = CM_ID_REQUEST;
	if (config->host->request(config->context, listener, id, &event)) {
		cm_remark(id->node, CM_COUNT_NO_MEMORY, "request", id->params.owner);
		cm_id_close(id, false);
	}
}

void cm_id_leave_backlog(struct cm_id *id)
{
	if (!id->listener)
		return;
	id->listener->waiting--;
	id->listener = NULL;
	object_release(&id->arrival);
	object_release(&id->in_backlog);
}

void cm_id_fetched(struct cm_id *id)
{
	cm_id_leave_backlog(id);
}
