/* The actions that set a connection up: REQ, REP, RTU, MRA, and SIDR for datagram QPs. */
#include "cm/ib/conn.h"

enum { SIDR_HOP_LIMIT = 64 };

/* How long the active side waits for an answer: there and back, and the peer's own time. */
static uint64_t active_resend_ns(const struct cm_path *path, uint8_t cm_timeout)
{
	return 2 * ib_cm_time_ns(path->packet_life_time) + ib_cm_time_ns(cm_timeout);
}

static uint64_t resend_after_mra_ns(const struct ib_cm_conn *conn, uint8_t service_timeout)
{
	return ib_cm_time_ns(service_timeout) + ib_cm_time_ns(conn->qp.ack_timeout);
}

/* Sends a REQ or REP, whose QP is `qp`. */
static int offer_qp(struct ib_cm_conn *conn, struct cm_mad *mad, struct cm_mad_qp *qp)
{
	qp->ca_guid = conn->adapter->info->guid;
	qp->starting_psn = conn->qp.rq_psn;

	int error = ib_cm_hold_qpn(conn, qp->qpn);

	if (!error)
		error = ib_cm_send_retried(conn, mad);
	if (error) {
		ib_cm_release_qpn(conn);
		return error;
	}
	conn->qp.responder_resources = qp->responder_resources;
	conn->qp.initiator_depth = qp->initiator_depth;
	return 0;
}

/* We may have as many reads outstanding as the peer can answer, and the other way round. */
static void learn_qp(struct ib_cm_conn *conn, const struct cm_mad_qp *qp)
{
	conn->qp.remote_qpn = qp->qpn;
	conn->qp.sq_psn = qp->starting_psn;
	conn->qp.responder_resources = qp->initiator_depth;
	conn->qp.initiator_depth = qp->responder_resources;
	conn->qp.rnr_retry_count = qp->rnr_retry_count;
}

int ib_cm_send_req(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	conn->tid = ib_cm_new_tid(conn, CM_MAD_REQ);
	conn->resend_ns = active_resend_ns(&conn->path, IB_CM_RESPONSE_TIMEOUT);
	conn->qp.transport = draft->req.transport;
	conn->qp.retry_count = draft->req.retry_count;
	conn->qp.ack_timeout =
		(uint8_t)MIN_OF(conn->path.packet_life_time + 1, CM_TIMEOUT_CODE_MAX);

	struct cm_mad mad = ib_cm_complete(conn, draft, CM_MAD_REQ);
	struct cm_mad_req *req = &mad.req;

	req->service_id = conn->service_id;
	req->remote_cm_timeout = req->local_cm_timeout = IB_CM_RESPONSE_TIMEOUT;
	req->max_cm_retries = conn->max_retries;
	req->pkey = conn->path.pkey;
	req->mtu_code = conn->path.mtu_code;
	req->primary = ib_cm_path_to_wire(&conn->path);
	if (conn->has_alternate)
		req->alternate = ib_cm_path_to_wire(&conn->alternate);
	return offer_qp(conn, &mad, &req->qp);
}

/* The peer sends its REQ, at this interval, at most this long from now. */
static void expect_copies(struct ib_cm_conn *conn, uint64_t interval_ns)
{
	conn->remote->remember_ns =
		MAX_OF(conn->remote->remember_ns, interval_ns * (conn->max_retries + 1U));
}

/* For a message that names none. */
static void take_lids_of_packet(struct ib_cm_conn *conn)
{
	if (conn->path.dlid || !conn->adapter->port)
		return;
	conn->path.dlid = conn->peer.route.lid;
	conn->path.slid = conn->adapter->port->lid;
}

int ib_cm_take_req(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	const struct cm_mad_req *req = &mad->req;
	int error = ib_cm_claim_peer(conn, mad->local_id, &req->qp);

	if (error)
		return error;
	conn->tid = mad->tid;
	conn->service_id = req->service_id;
	conn->resend_ns = ib_cm_time_ns(req->local_cm_timeout);
	conn->max_retries = req->max_cm_retries;
	conn->path = ib_cm_path_from_wire(conn->adapter, &req->primary, req->pkey, req->mtu_code);
	take_lids_of_packet(conn);
	conn->has_alternate = req->alternate.local_lid != 0;
	if (conn->has_alternate)
		conn->alternate = ib_cm_path_from_wire(conn->adapter, &req->alternate, req->pkey,
						       req->mtu_code);
	learn_qp(conn, &req->qp);
	conn->qp.transport = req->transport;
	conn->qp.retry_count = req->retry_count;
	conn->qp.ack_timeout = conn->path.packet_life_time + 1;
	expect_copies(conn, active_resend_ns(&conn->path, req->remote_cm_timeout));
	return 0;
}

int ib_cm_send_rep(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = ib_cm_complete(conn, draft, CM_MAD_REP);

	mad.rep.target_ack_delay = DEVICE_ACK_DELAY;
	return offer_qp(conn, &mad, &mad.rep.qp);
}

int ib_cm_take_rep(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	int error = ib_cm_claim_peer(conn, mad->local_id, &mad->rep.qp);

	if (error)
		return error;
	learn_qp(conn, &mad->rep.qp);
	conn->qp.ack_timeout =
		ib_cm_ack_timeout(mad->rep.target_ack_delay, conn->path.packet_life_time);
	return 0;
}

int ib_cm_send_rtu(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	memcpy(conn->answer_data, draft->private_data, sizeof conn->answer_data);
	return ib_cm_repeat_rtu(conn, draft);
}

int ib_cm_repeat_rtu(struct ib_cm_conn *conn, const struct cm_mad *rep)
{
	struct cm_mad mad = ib_cm_message(conn, CM_MAD_RTU);

	(void)rep;
	memcpy(mad.private_data, conn->answer_data, sizeof conn->answer_data);
	ib_cm_send_once(conn, &mad);
	return 0;
}

/* As on Linux, an MRA is never volunteered: it answers a copy of what the owner is sitting on. */
int ib_cm_send_mra(struct ib_cm_conn *conn, const struct cm_mad *copy)
{
	struct cm_mad mad = ib_cm_message(conn, CM_MAD_MRA);

	mad.mra.service_timeout = IB_CM_MRA_TIMEOUT;
	if (copy->kind == CM_MAD_REQ) {
		mad.mra.subject = CM_ABOUT_REQ;
		expect_copies(conn, resend_after_mra_ns(conn, IB_CM_MRA_TIMEOUT));
	} else {
		mad.mra.subject = copy->kind == CM_MAD_REP ? CM_ABOUT_REP : CM_ABOUT_OTHER;
	}
	ib_cm_send_once(conn, &mad);
	return 0;
}

int ib_cm_wait_longer(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	mad_send_set_interval(conn->current, resend_after_mra_ns(conn, mad->mra.service_timeout));
	return 0;
}

int ib_cm_count_copy(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	cm_remark(conn->node, CM_COUNT_DUPLICATE, cm_mad_name(mad->kind), conn->owner.tag);
	return 0;
}

int ib_cm_send_sidr_req(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	conn->tid = ib_cm_new_tid(conn, CM_MAD_SIDR_REQ);
	conn->resend_ns = ib_cm_time_ns(IB_CM_RESPONSE_TIMEOUT);

	struct cm_mad mad = ib_cm_complete(conn, draft, CM_MAD_SIDR_REQ);

	mad.sidr_req.service_id = conn->service_id;
	mad.sidr_req.pkey = conn->path.pkey;
	return ib_cm_send_retried(conn, &mad);
}

int ib_cm_take_sidr_req(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	int error = cm_index_add(&conn->node->by[CM_BY_SIDR_ID], &conn->by_sidr_id,
				 ib_cm_sidr_key(&conn->peer.remote, mad->local_id));

	if (error)
		return error;
	conn->remote_id = mad->local_id;
	conn->tid = mad->tid;
	conn->service_id = mad->sidr_req.service_id;

	/* The message names no path, so the packet's own is the best guess. */
	const struct cm_mad_path came_by = {
		.local_gid = conn->peer.remote,
		.remote_gid = conn->peer.local,
		.hop_limit = conn->adapter->port ? 0 : SIDR_HOP_LIMIT,
		.sl = (uint8_t)conn->peer.route.sl,
	};

	conn->path = ib_cm_path_from_wire(conn->adapter, &came_by, mad->sidr_req.pkey,
					  conn->adapter->info->mtu_code);
	take_lids_of_packet(conn);
	return 0;
}

int ib_cm_send_sidr_rep(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = ib_cm_complete(conn, draft, CM_MAD_SIDR_REP);

	mad.sidr_rep.service_id = conn->service_id;
	ib_cm_send_once(conn, &mad);
	return 0;
}
