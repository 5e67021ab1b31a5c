/* Ids over the iWARP CM: a port is a TCP port, and what the table tells becomes rdma_cm's events.
 */
#include <errno.h>

#include "cm/id/state.h"
#include "cm/iw/conn.h"

static struct cm_conn_param param_with_data(const struct iw_cm_conn *conn)
{
	struct cm_conn_param param = { .private_data_len = conn->private_size };

	memcpy(param.private_data, conn->private_data, conn->private_size);
	return param;
}

/* What the peer has not said is shown as the most that this side could do. */
static uint8_t depth_to_show(const struct mpa_frame *request, uint16_t depth, uint32_t limit)
{
	uint32_t shown = request->enhanced && depth != MPA_DEPTH_UNSAID ? depth : limit;

	return (uint8_t)MIN_OF(shown, UINT8_MAX);
}

static void on_request(struct iw_cm_conn *conn)
{
	const struct device_limits *limits = conn->stance.limits;
	const struct mpa_frame *request = &conn->request;
	struct cm_id *listener = conn->owner.listener, *id;
	bool is_full = listener->waiting >= listener->backlog;

	conn->owner.listener = NULL;
	if (is_full || cm_id_create_request(listener, &id)) {
		cm_remark(conn->node, is_full ? CM_COUNT_BACKLOG_FULL : CM_COUNT_NO_MEMORY,
			  mpa_kind_name(MPA_REQ), conn->owner.tag);
		iw_cm_release(conn, IW_CM_ON_DESTROY);
		return;
	}
	conn->owner.id = id;
	id->iw_conn = conn;
	id->source = conn->call.source;
	id->destination = conn->call.destination;
	cm_id_take_adapter(id, conn->adapter);
	id->request = param_with_data(conn);
	id->request.initiator_depth =
		depth_to_show(request, request->ird, limits->max_qp_init_rd_atom);
	id->request.responder_resources =
		depth_to_show(request, request->ord, limits->max_qp_rd_atom);
	/* TCP has found the route already. */
	cm_id_finish_arrival(id, 0);
}

static void close_conn(struct cm_id *id, bool farewell)
{
	struct iw_cm_conn *conn = id->iw_conn;

	id->iw_conn = NULL;
	iw_cm_release(conn, farewell ? IW_CM_ON_DESTROY : IW_CM_ON_FORGET);
}

/* After a connect that fails, the id may try again. */
static void on_return(struct cm_id *id, int status)
{
	if (status && id->iw_conn->active) {
		close_conn(id, false);
		id->state = CM_ID_ROUTE_RESOLVED;
	}
	iw_cm_host_of(id->node)->finish_call(id->node->config.context, id, status);
}

static enum cm_event_type event_for(unsigned telling)
{
	switch (telling) {
	case IW_CM_TELL_REJECTED:
		return CM_EVENT_REJECTED;
	case IW_CM_TELL_UNREACHABLE:
		return CM_EVENT_UNREACHABLE;
	case IW_CM_TELL_CONNECT_ERROR:
		return CM_EVENT_CONNECT_ERROR;
	case IW_CM_TELL_ESTABLISHED:
		return CM_EVENT_ESTABLISHED;
	default:
		return CM_EVENT_DISCONNECTED;
	}
}

static void raise_event(const struct iw_cm_conn *conn, enum cm_event_type type, int status)
{
	struct cm_event event = { .type = type, .status = status };

	if (type == CM_EVENT_REJECTED || type == CM_EVENT_ESTABLISHED)
		event.param = param_with_data(conn);
	/* Linux has these two the other way round from what connect and accept take. */
	if (type == CM_EVENT_ESTABLISHED) {
		event.param.initiator_depth = (uint8_t)conn->terms.ird;
		event.param.responder_resources = (uint8_t)conn->terms.ord;
	}
	cm_id_raise(conn->owner.id, &event);
}

static void on_telling(struct iw_cm_conn *conn, unsigned telling, int status)
{
	if (telling == IW_CM_TELL_CONNECT_REQUEST)
		on_request(conn);
	else if (telling == IW_CM_TELL_RETURN)
		on_return(conn->owner.id, status);
	else
		raise_event(conn, event_for(telling), status);
}

int iw_cm_arrive(struct cm_id *listener, struct iw_socket *socket, const struct cm_address *local,
		 const struct cm_address *remote, struct iw_cm_conn **conn)
{
	struct cm_node *node = listener->node;
	const struct iw_cm_owner owner = { on_telling, NULL, listener, listener->params.owner };
	struct cm_adapter *adapter = node->config.host->find_adapter(node->config.context, local);
	int error = adapter ? iw_cm_create(adapter, &owner, &listener->params.mpa, conn) : -ENODEV;

	if (error) {
		cm_remark(node, adapter ? CM_COUNT_NO_MEMORY : CM_COUNT_REFUSED, "TCP arrival",
			  owner.tag);
		return error;
	}
	iw_cm_shed(node, IW_CM_MAX_SILENT - 1);
	(*conn)->socket = socket;
	(*conn)->call.source = *local;
	(*conn)->call.destination = *remote;
	return iw_cm_step(*conn, IW_CM_ON_ARRIVAL, NULL);
}

struct iw_listener *iw_cm_find_listener(const struct cm_adapter *adapter,
					const struct cm_address *address)
{
	const struct cm_port *port = cm_node_find_port(adapter->node, CM_SPACE_TCP, address->port);
	struct cm_id *listener;

	if (!port || cm_port_find_listener(port, adapter, address, &listener) != CM_MATCH_FOUND)
		return NULL;
	return listener->iw_listener;
}

static int try_port(const struct cm_id *id, uint16_t port)
{
	const struct iw_cm_host *host = iw_cm_host_of(id->node);

	return host->try_port ? host->try_port(id->source.family, port) : 0;
}

static int start_listening(struct cm_id *id)
{
	return iw_cm_host_of(id->node)->listen(id->node->config.context, id, id->options.afonly,
					       &id->iw_listener);
}

static void stop_listening(struct cm_id *id)
{
	iw_cm_host_of(id->node)->unlisten(id->iw_listener);
	iw_cm_forget_silent(id->node, id);
}

static int send_request(struct cm_id *id, const struct cm_conn_param *param)
{
	const struct iw_cm_owner owner = { on_telling, id, NULL, id->params.owner };
	int status = iw_cm_create(id->adapter, &owner, &id->params.mpa, &id->iw_conn);

	if (status)
		return status;
	id->iw_conn->active = true;
	id->iw_conn->call = (struct iw_cm_call){
		.source = id->source,
		.destination = id->destination,
		.port_is_chosen = id->port_is_chosen,
		.tos = id->options.tos,
		.qpn = param->qp_num,
		.owner = owner.tag,
	};
	status = iw_cm_step(id->iw_conn, IW_CM_ON_CONNECT, &(struct iw_cm_cause){ .param = param });
	if (status != -EINPROGRESS)
		close_conn(id, false);
	return status;
}

static int send_rejection(struct cm_id *id, uint16_t reason, const void *private_data, size_t size)
{
	struct cm_conn_param param = { .private_data_len = (uint8_t)size };

	(void)reason; /* MPA has no field for one. */
	if (size > UINT8_MAX)
		return -EINVAL;
	if (size)
		memcpy(param.private_data, private_data, size);
	return iw_cm_step(id->iw_conn, IW_CM_ON_REJECT, &(struct iw_cm_cause){ .param = &param });
}

static int send_acceptance(struct cm_id *id, const struct cm_conn_param *param)
{
	int status =
		iw_cm_step(id->iw_conn, IW_CM_ON_ACCEPT, &(struct iw_cm_cause){ .param = param });

	if (id->iw_conn->state == IW_CM_REQ_RCVD)
		send_rejection(id, 0, NULL, 0);
	return status;
}

static int send_disconnection(struct cm_id *id)
{
	return iw_cm_step(id->iw_conn, IW_CM_ON_DISCONNECT, NULL);
}

/* TCP loses no RTU, so there is nothing to be told. */
static int notify(struct cm_id *id, enum ibv_event_type event)
{
	(void)id;
	(void)event;
	return 0;
}

/* The QP reaches RTS when it gets its stream, and not by the program's doing. */
static void qp_attr(const struct cm_id *id, enum ibv_qp_state state, struct ib_uverbs_qp_attr *attr)
{
	(void)id;
	attr->port_num = DEVICE_PORT;
	attr->qp_attr_mask = IBV_QP_PORT;
	if (state == IBV_QPS_RTS)
		return;
	attr->qp_state = state;
	attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	attr->qp_attr_mask |= IBV_QP_STATE | IBV_QP_ACCESS_FLAGS;
}

const struct cm_protocol cm_over_iw = {
	.runs_on_tcp = true,
	.try_port = try_port,
	.listen = start_listening,
	.unlisten = stop_listening,
	.connect = send_request,
	.accept = send_acceptance,
	.reject = send_rejection,
	.disconnect = send_disconnection,
	.notify = notify,
	.qp_attr = qp_attr,
	.close = close_conn,
};
