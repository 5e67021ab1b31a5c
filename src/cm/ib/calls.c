/* The owner's calls. Each drafts the owner's part of a message and leaves the rest to the table. */
#include <errno.h>

#include "cm/ib/conn.h"

MUST_USE static int draft(struct cm_mad *mad, enum cm_mad_kind kind, struct ib_cm_data data)
{
	memset(mad, 0, sizeof *mad);
	mad->kind = kind;

	struct writer field = writer_over(mad->private_data, cm_mad_private_size(kind));

	write_bytes(&field, data.bytes, data.size);
	return field.overrun ? -EINVAL : 0;
}

/* For a message that carries nothing of the owner's but private data. */
static int call(struct ib_cm_conn *conn, enum ib_cm_input input, enum cm_mad_kind kind,
		struct ib_cm_data data)
{
	struct cm_mad mad;
	int error = draft(&mad, kind, data);

	return error ? error : ib_cm_step(conn, input, &mad);
}

MUST_USE static int draft_offer(struct cm_mad *mad, enum cm_mad_kind kind,
				const struct ib_cm_offer *offer)
{
	const struct cm_mad_qp qp = {
		.qpn = offer->qpn & IB_CM_24_BITS,
		.responder_resources = offer->responder_resources,
		.initiator_depth = offer->initiator_depth,
		.flow_control = offer->flow_control,
		.rnr_retry_count = MIN_OF(offer->rnr_retry_count, IB_CM_RETRY_COUNT_MAX),
		.srq = offer->srq,
	};
	int error = draft(mad, kind, offer->data);

	if (kind == CM_MAD_SIDR_REQ)
		return error;
	mad->ece_vendor_id = offer->ece_vendor_id;
	mad->ece_options = offer->ece_options;
	if (kind == CM_MAD_REQ) {
		mad->req.qp = qp;
	} else if (kind == CM_MAD_REP) {
		mad->rep.qp = qp;
	} else {
		mad->sidr_rep.qpn = qp.qpn;
		mad->sidr_rep.qkey = offer->qkey;
	}
	return error;
}

static int draft_request(struct cm_mad *mad, const struct ib_cm_request *request)
{
	if (request->qp_type == IBV_QPT_UD)
		return draft_offer(mad, CM_MAD_SIDR_REQ, &request->offer);
	if (request->qp_type != IBV_QPT_RC && request->qp_type != IBV_QPT_UC)
		return -EINVAL;

	int error = draft_offer(mad, CM_MAD_REQ, &request->offer);

	mad->req.transport = request->qp_type == IBV_QPT_RC ? CM_TRANSPORT_RC : CM_TRANSPORT_UC;
	mad->req.retry_count = MIN_OF(request->retry_count, IB_CM_RETRY_COUNT_MAX);
	return error;
}

static bool is_usable(const struct cm_path *path)
{
	return !path || path->packet_life_time <= CM_TIMEOUT_CODE_MAX;
}

int ib_cm_connect(const struct ib_cm_request *request, const struct ib_cm_owner *owner,
		  struct ib_cm_conn **created)
{
	const struct mad_peer peer = mad_peer_at(request->path);
	struct ib_cm_conn *conn;
	struct cm_mad mad;

	if (!is_usable(request->path) || !is_usable(request->alternate))
		return -EINVAL;

	int error = draft_request(&mad, request);

	if (!error)
		error = ib_cm_create(request->adapter, owner, &peer, &conn);
	if (error)
		return error;
	conn->active = true;
	conn->service_id = request->service_id;
	conn->max_retries = conn->node->config.max_retries;
	conn->path = *request->path;
	conn->has_alternate = request->alternate != NULL;
	if (request->alternate)
		conn->alternate = *request->alternate;
	error = ib_cm_step(conn, mad.kind == CM_MAD_REQ ? IB_CM_ON_CONNECT : IB_CM_ON_RESOLVE,
			   &mad);
	if (error)
		ib_cm_abandon(conn);
	else
		*created = conn;
	return error;
}

int ib_cm_defer(struct ib_cm_conn *conn)
{
	return ib_cm_step(conn, IB_CM_ON_DEFER, NULL);
}

int ib_cm_accept(struct ib_cm_conn *conn, const struct ib_cm_offer *offer)
{
	enum cm_mad_kind kind = conn->state == IB_CM_SIDR_REQ_RCVD ? CM_MAD_SIDR_REP : CM_MAD_REP;
	struct cm_mad mad;
	int error = draft_offer(&mad, kind, offer);

	return error ? error : ib_cm_step(conn, IB_CM_ON_ACCEPT, &mad);
}

int ib_cm_establish(struct ib_cm_conn *conn, struct ib_cm_data data)
{
	return call(conn, IB_CM_ON_ESTABLISH, CM_MAD_RTU, data);
}

int ib_cm_reject(struct ib_cm_conn *conn, uint16_t reason, struct ib_cm_data data)
{
	if (conn->state == IB_CM_SIDR_REQ_RCVD)
		return call(conn, IB_CM_ON_REJECT, CM_MAD_SIDR_REP, data);

	struct cm_mad mad;
	int error = draft(&mad, CM_MAD_REJ, data);

	mad.rej.reason = reason;
	return error ? error : ib_cm_step(conn, IB_CM_ON_REJECT, &mad);
}

int ib_cm_disconnect(struct ib_cm_conn *conn, struct ib_cm_data data)
{
	return call(conn, IB_CM_ON_DISCONNECT,
		    conn->state == IB_CM_DREQ_RCVD ? CM_MAD_DREP : CM_MAD_DREQ, data);
}

bool ib_cm_owes_rtu(const struct ib_cm_conn *conn)
{
	return ib_cm_state_takes(conn->state, IB_CM_ON_ESTABLISH);
}

bool ib_cm_may_disconnect(const struct ib_cm_conn *conn)
{
	return ib_cm_state_takes(conn->state, IB_CM_ON_DISCONNECT);
}

int ib_cm_notify(struct ib_cm_conn *conn, enum ibv_event_type event)
{
	bool established =
		conn->state == IB_CM_ESTABLISHED || ib_cm_states[conn->state].traits & IB_CM_REARMS;

	if (event == IBV_EVENT_COMM_EST)
		return established ? -EISCONN : ib_cm_step(conn, IB_CM_ON_NOTIFY, NULL);
	return event == IBV_EVENT_PATH_MIG ? ib_cm_step(conn, IB_CM_ON_MIGRATE, NULL) : -EINVAL;
}

int ib_cm_offer_path(struct ib_cm_conn *conn, const struct cm_path *alternate,
		     struct ib_cm_data data)
{
	struct cm_mad mad;

	if (!conn->adapter->has_alternate_paths)
		return -EOPNOTSUPP;
	if (!is_usable(alternate) || draft(&mad, CM_MAD_LAP, data))
		return -EINVAL;
	mad.lap.path = ib_cm_path_to_wire(alternate);

	int error = ib_cm_step(conn, IB_CM_ON_OFFER_PATH, &mad);

	if (!error) {
		conn->alternate = *alternate;
		conn->has_alternate = false;
	}
	return error;
}

int ib_cm_answer_path(struct ib_cm_conn *conn, enum cm_apr_status status, struct ib_cm_data data)
{
	struct cm_mad mad;
	int error = draft(&mad, CM_MAD_APR, data);

	mad.apr.status = (uint8_t)status;
	return error ? error : ib_cm_step(conn, IB_CM_ON_ANSWER_PATH, &mad);
}

void ib_cm_set_context(struct ib_cm_conn *conn, void *context)
{
	conn->owner.context = context;
}

struct cm_adapter *ib_cm_adapter(const struct ib_cm_conn *conn)
{
	return conn->adapter;
}

const struct cm_path *ib_cm_path(const struct ib_cm_conn *conn)
{
	return &conn->path;
}
