/* Ids over the IB CM: ports become service ids, and its events become rdma_cm's. */
#include <assert.h>
#include <errno.h>

#include "cm/id/state.h"

static void on_event(void *context, struct ib_cm_conn *conn, enum ib_cm_event event,
		     const struct cm_mad *mad);

static bool is_datagram(const struct cm_id *id)
{
	return id->params.qp_type == IBV_QPT_UD;
}

/* A program sees the whole field, padding and all: the wire does not say how much was meant. */
static void read_private_data(struct cm_conn_param *param, const struct cm_mad *mad, size_t skip)
{
	param->private_data_len = (uint8_t)(cm_mad_private_size(mad->kind) - skip);
	memcpy(param->private_data, mad->private_data + skip, param->private_data_len);
	param->ece_vendor_id = mad->ece_vendor_id;
	param->ece_options = mad->ece_options;
}

static void read_qp(struct cm_conn_param *param, const struct cm_mad_qp *qp)
{
	param->qp_num = qp->qpn;
	param->responder_resources = qp->initiator_depth;
	param->initiator_depth = qp->responder_resources;
	param->flow_control = qp->flow_control;
	param->rnr_retry_count = qp->rnr_retry_count;
	param->srq = qp->srq;
}

static void take_native_addresses(struct cm_id *id, const struct cm_mad *request)
{
	id->source = id->destination =
		(struct cm_address){ .family = AF_IB, .native.pkey = id->path.pkey };
	id->source.ip = id->path.sgid;
	id->source.native.service_id = cm_mad_service_id(request);
	id->source.port = (uint16_t)cm_mad_service_id(request);
	id->destination.ip = id->path.dgid;
}

/* With AF_IB all of a request's private data is the program's. */
static size_t header_size(const struct cm_id *id)
{
	return cm_id_is_native(id) ? 0 : CM_IP_HEADER_SIZE;
}

/* Both come out as no address if the request has no IP header. */
static void read_addresses(const struct cm_mad *request, struct cm_address *local,
			   struct cm_address *remote)
{
	struct cm_ip_header header;

	*local = *remote = (struct cm_address){ 0 };
	if (cm_ip_header_decode(&header, request->private_data, cm_mad_private_size(request->kind)))
		return;
	local->family = remote->family = header.ip_version == 4 ? AF_INET : AF_INET6;
	local->ip = header.destination;
	local->port = (uint16_t)cm_mad_service_id(request);
	remote->ip = header.source;
	remote->port = header.source_port;
}

/* A link-local address means nothing without the interface that the request came in by. */
static void add_scope(struct cm_id *id)
{
	if (gid_is_link_local(&id->source.ip))
		id->source.scope_id = id->destination.scope_id =
			id->adapter->info->gids[id->path.sgid_index].ifindex;
}

static void defer_answer(struct ib_cm_conn *conn)
{
	int error = ib_cm_defer(conn);

	assert(!error);
	(void)error;
}

static void on_request(struct cm_id *listener, struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	struct cm_id *id;

	if (cm_id_create_request(listener, &id)) {
		cm_remark(listener->node, CM_COUNT_NO_MEMORY, cm_mad_name(mad->kind),
			  listener->params.owner);
		ib_cm_abandon(conn);
		return;
	}
	ib_cm_set_context(conn, id);
	id->conn = conn;
	id->adapter = ib_cm_adapter(conn);
	id->path = *ib_cm_path(conn);
	if (cm_id_is_native(listener)) {
		take_native_addresses(id, mad);
	} else {
		read_addresses(mad, &id->source, &id->destination);
		add_scope(id);
	}
	read_private_data(&id->request, mad, header_size(id));
	if (mad->kind == CM_MAD_REQ) {
		id->has_path = true;
		read_qp(&id->request, &mad->req.qp);
		id->request.retry_count = mad->req.retry_count;
		defer_answer(conn);
	}
	cm_id_find_route(id);
}

static void read_sidr_rep(const struct cm_id *id, const struct cm_mad *mad, struct cm_event *event)
{
	event->status = mad->sidr_rep.status;
	event->type = event->status ? CM_EVENT_UNREACHABLE : CM_EVENT_ESTABLISHED;
	read_private_data(&event->param, mad, 0);
	if (event->status)
		return;
	event->param.qp_num = mad->sidr_rep.qpn;
	event->qkey = mad->sidr_rep.qkey;
	event->ah_attr = ib_cm_ah_attr(&id->path);
}

static void on_event(void *context, struct ib_cm_conn *conn, enum ib_cm_event happened,
		     const struct cm_mad *mad)
{
	struct cm_id *id = context;
	struct cm_event event = { 0 };

	switch (happened) {
	case IB_CM_EVENT_REQUEST:
		on_request(id, conn, mad);
		return;
	case IB_CM_EVENT_REPLY:
		event.type = CM_EVENT_CONNECT_RESPONSE;
		read_qp(&event.param, &mad->rep.qp);
		read_private_data(&event.param, mad, 0);
		defer_answer(conn);
		break;
	case IB_CM_EVENT_ESTABLISHED:
		event.type = CM_EVENT_ESTABLISHED;
		break;
	case IB_CM_EVENT_REJECTED:
		event.type = CM_EVENT_REJECTED;
		event.status = mad->rej.reason;
		read_private_data(&event.param, mad, 0);
		break;
	case IB_CM_EVENT_UNREACHABLE:
		event.type = CM_EVENT_UNREACHABLE;
		event.status = -ETIMEDOUT;
		break;
	case IB_CM_EVENT_DISCONNECTED:
	case IB_CM_EVENT_DREQ_UNANSWERED:
		event.type = CM_EVENT_DISCONNECTED;
		event.status = happened == IB_CM_EVENT_DISCONNECTED ? 0 : -ETIMEDOUT;
		break;
	case IB_CM_EVENT_TIMEWAIT_EXIT:
		event.type = CM_EVENT_TIMEWAIT_EXIT;
		break;
	case IB_CM_EVENT_RESOLVED:
		read_sidr_rep(id, mad, &event);
		break;
	default:
		/* rdma_cm has no alternate paths: as on Linux, a LAP goes unanswered. */
		return;
	}
	cm_id_raise(id, &event);
}

const struct cm_id *cm_id_of_owner(const struct ib_cm_owner *owner)
{
	return owner->handle == on_event ? owner->context : NULL;
}

static bool suits(const struct cm_id *listener, const struct cm_mad *request)
{
	if (request->kind == CM_MAD_SIDR_REQ)
		return is_datagram(listener);
	return (listener->params.qp_type == IBV_QPT_RC &&
		request->req.transport == CM_TRANSPORT_RC) ||
	       (listener->params.qp_type == IBV_QPT_UC &&
		request->req.transport == CM_TRANSPORT_UC);
}

static enum ib_cm_verdict screen(void *port, const struct cm_adapter *adapter,
				 const struct cm_mad *request, struct ib_cm_owner *owner)
{
	struct cm_address local, remote;
	struct cm_id *listener;

	read_addresses(request, &local, &remote);

	enum cm_match match = cm_port_find_listener(port, adapter, &local, &listener);

	if (match == CM_MATCH_NOBODY)
		return IB_CM_NOT_HEARD;
	*owner = (struct ib_cm_owner){ on_event, listener, listener->params.owner };
	if (match == CM_MATCH_WRONG_ADDRESS || !suits(listener, request))
		return IB_CM_REFUSE;
	return listener->waiting < listener->backlog ? IB_CM_ADMIT : IB_CM_BUSY;
}

/* The listeners of one port share its service id. */
static int start_listening(struct cm_id *id)
{
	struct cm_port *port = cm_id_port(id);
	uint64_t service_id = cm_ip_service_id(id->params.space, id->source.port);

	return port->listeners ? 0
			       : ib_cm_listen(id->node, service_id, screen, port, &port->service);
}

static void stop_listening(struct cm_id *id)
{
	struct cm_port *port = cm_id_port(id);

	if (!port->listeners) {
		ib_cm_unlisten(port->service);
		port->service = NULL;
	}
}

static struct ib_cm_offer make_offer(const struct cm_id *id, const struct cm_conn_param *param)
{
	return (struct ib_cm_offer){
		.qpn = param->qp_num,
		.qkey = cm_id_qkey(id),
		.ece_vendor_id = param->ece_vendor_id,
		.ece_options = param->ece_options,
		.responder_resources = param->responder_resources,
		.initiator_depth = param->initiator_depth,
		.rnr_retry_count = param->rnr_retry_count,
		.flow_control = param->flow_control,
		.srq = param->srq,
		.data = { param->private_data, param->private_data_len },
	};
}

static int send_request(struct cm_id *id, const struct cm_conn_param *param)
{
	const struct ib_cm_owner owner = { on_event, id, id->params.owner };
	const struct cm_ip_header header = {
		.ip_version = id->source.family == AF_INET ? 4 : 6,
		.source_port = id->source.port,
		.source = id->source.ip,
		.destination = id->destination.ip,
	};
	struct ib_cm_request request = {
		.adapter = id->adapter,
		.service_id = cm_id_service_id(id),
		.path = &id->path,
		.qp_type = id->params.qp_type,
		.retry_count = param->retry_count,
		.offer = make_offer(id, param),
	};
	uint8_t data[CM_MAD_PRIVATE_MAX];

	if (param->private_data_len > sizeof data - header_size(id))
		return -EINVAL;
	if (!cm_id_is_native(id))
		cm_ip_header_encode(&header, data);
	memcpy(data + header_size(id), param->private_data, param->private_data_len);
	request.offer.data = (struct ib_cm_data){ data, header_size(id) + param->private_data_len };
	return ib_cm_connect(&request, &owner, &id->conn);
}

static int send_rejection(struct cm_id *id, uint16_t reason, const void *private_data, size_t size)
{
	return ib_cm_reject(id->conn, reason, (struct ib_cm_data){ private_data, size });
}

static int send_acceptance(struct cm_id *id, const struct cm_conn_param *param)
{
	int error;

	if (param) {
		const struct ib_cm_offer offer = make_offer(id, param);

		error = ib_cm_accept(id->conn, &offer);
	} else {
		error = ib_cm_establish(id->conn, IB_CM_NO_DATA);
	}
	if (error) {
		/* That fails too only if the state leaves nothing to refuse. */
		int nothing_to_refuse = send_rejection(id, CM_REJ_CONSUMER, NULL, 0);

		(void)nothing_to_refuse;
	}
	return error;
}

static int send_disconnection(struct cm_id *id)
{
	int error = ib_cm_disconnect(id->conn, IB_CM_NO_DATA);

	/* Linux reports success even where it could send neither a DREQ nor a DREP. */
	return error == -EINVAL ? 0 : error;
}

static int notify(struct cm_id *id, enum ibv_event_type event)
{
	return ib_cm_notify(id->conn, event);
}

/* With no connection to ask, Linux gives what INIT needs, whichever state is asked for. */
static void qp_attr(const struct cm_id *id, enum ibv_qp_state state, struct ib_uverbs_qp_attr *attr)
{
	if (id->conn && !is_datagram(id)) {
		ib_cm_qp_attr(id->conn, state, attr);
		return;
	}
	attr->qp_state = state;
	attr->port_num = DEVICE_PORT;
	attr->pkey_index = cm_adapter_pkey_index(id->adapter, id->path.pkey);
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	if (is_datagram(id)) {
		attr->qp_attr_mask |= IBV_QP_QKEY;
		attr->qkey = cm_id_qkey(id);
	} else {
		attr->qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
	}
}

static void close_conn(struct cm_id *id, bool farewell)
{
	if (farewell)
		ib_cm_destroy(id->conn);
	else
		ib_cm_abandon(id->conn);
	id->conn = NULL;
}

const struct cm_protocol cm_over_ib = {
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
