/*
 * From a received MAD to its connection and its column of the table. As on Linux, messages are
 * matched by communication ids, never by transaction id.
 */
#include <errno.h>

#include "cm/ib/conn.h"

/* A connection that has yet to take a REP has a remote id of 0. */
static struct ib_cm_conn *find_by_ids(const struct cm_node *node, uint32_t local, uint32_t remote)
{
	struct ib_cm_conn *conn = cm_index_find(&node->by[CM_BY_LOCAL_ID], cm_key(local, 0),
						struct ib_cm_conn, by_local_id);

	return conn && conn->remote_id == remote ? conn : NULL;
}

/* The peer has given up, perhaps before it learnt our id. It names itself by its GUID. */
static struct ib_cm_conn *find_by_sender(const struct cm_node *node, const struct cm_mad *rej)
{
	struct reader info = reader_over(rej->rej.info.bytes, sizeof rej->rej.info.bytes);
	const struct ib_cm_remote *known = ib_cm_find_remote(node, read_be64(&info), rej->local_id);

	return known ? known->conn : NULL;
}

static struct ib_cm_conn *find_conn(const struct cm_node *node, const struct cm_mad *mad)
{
	struct ib_cm_conn *unpaired = find_by_ids(node, mad->remote_id, 0);

	switch (mad->kind) {
	case CM_MAD_REP:
	case CM_MAD_SIDR_REP:
		if (unpaired)
			return unpaired;
		break;
	case CM_MAD_MRA:
		if (mad->mra.subject == CM_ABOUT_REQ)
			return unpaired;
		break;
	case CM_MAD_REJ:
		if (mad->rej.reason == CM_REJ_TIMEOUT)
			return find_by_sender(node, mad);
		if (mad->rej.subject == CM_ABOUT_REQ)
			return unpaired;
		break;
	default:
		break;
	}
	return find_by_ids(node, mad->remote_id, mad->local_id);
}

uint64_t cm_adapter_recipient(const struct cm_adapter *adapter, const struct cm_mad *mad)
{
	if (mad->kind == CM_MAD_REQ || mad->kind == CM_MAD_SIDR_REQ)
		return ib_cm_request_recipient(adapter, mad);

	const struct ib_cm_conn *conn = find_conn(adapter->node, mad);

	return conn ? conn->owner.tag : 0;
}

/* IB_CM_INPUTS if the message is not fit for the connection in any state. */
static enum ib_cm_input classify(const struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	static const enum ib_cm_input mra_inputs[] = {
		[CM_ABOUT_REQ] = IB_CM_ON_MRA_REQ,
		[CM_ABOUT_REP] = IB_CM_ON_MRA_REP,
		[CM_ABOUT_OTHER] = IB_CM_ON_MRA_LAP,
	};
	bool alternates = conn->adapter->has_alternate_paths;

	switch (mad->kind) {
	case CM_MAD_MRA:
		return mad->mra.subject < ARRAY_SIZE(mra_inputs) ? mra_inputs[mad->mra.subject]
								 : IB_CM_INPUTS;
	case CM_MAD_REJ:
		return mad->rej.reason == CM_REJ_STALE ? IB_CM_ON_REJ_STALE : IB_CM_ON_REJ;
	case CM_MAD_REP:
		return IB_CM_ON_REP;
	case CM_MAD_RTU:
		return IB_CM_ON_RTU;
	case CM_MAD_DREQ:
		return mad->dreq.remote_qpn == conn->qp.local_qpn ? IB_CM_ON_DREQ : IB_CM_INPUTS;
	case CM_MAD_DREP:
		return IB_CM_ON_DREP;
	case CM_MAD_SIDR_REP:
		return IB_CM_ON_SIDR_REP;
	case CM_MAD_LAP:
		return alternates && device_gid_index(conn->adapter->info,
						      &mad->lap.path.remote_gid) >= 0
			       ? IB_CM_ON_LAP
			       : IB_CM_INPUTS;
	case CM_MAD_APR:
		return alternates ? IB_CM_ON_APR : IB_CM_INPUTS;
	default:
		return IB_CM_INPUTS;
	}
}

/* Deals with a REP that is a copy or stale. Returns false for any other. */
static bool screen_rep(struct ib_cm_conn *conn, const struct mad_peer *peer,
		       const struct cm_mad *rep)
{
	bool awaited = ib_cm_state_takes(conn->state, IB_CM_ON_REP);
	bool copy =
		awaited ? ib_cm_find_remote(conn->node, rep->rep.qp.ca_guid, rep->local_id) != NULL
			: conn->active && conn->remote_id;

	if (!copy)
		return awaited && ib_cm_refuse_if_stale(conn->adapter, peer, rep, conn->owner.tag);
	cm_remark(conn->node, CM_COUNT_DUPLICATE, "REP", conn->owner.tag);
	ib_cm_step_if_able(conn, IB_CM_ON_REP_AGAIN, rep);
	return true;
}

static void receive_for_conn(struct ib_cm_conn *conn, const struct mad_peer *peer,
			     const struct cm_mad *mad)
{
	struct cm_node *node = conn->node;
	uint64_t owner = conn->owner.tag;

	if (mad->kind == CM_MAD_REP && screen_rep(conn, peer, mad))
		return;

	enum ib_cm_input input = classify(conn, mad);
	int error = input == IB_CM_INPUTS ? -EINVAL : ib_cm_step(conn, input, mad);

	if (error)
		cm_remark(node, error == -ENOMEM ? CM_COUNT_NO_MEMORY : CM_COUNT_UNEXPECTED,
			  cm_mad_name(mad->kind), owner);
}

static void receive_for_nobody(struct cm_adapter *adapter, const struct mad_peer *peer,
			       const struct cm_mad *mad)
{
	cm_remark(adapter->node, CM_COUNT_UNEXPECTED, cm_mad_name(mad->kind), 0);
	/* Whatever that connection was, it is over; this lets the peer finish with it too. */
	if (mad->kind == CM_MAD_DREQ) {
		const struct cm_mad drep = ib_cm_mirror(mad, CM_MAD_DREP);

		mad_send_once(adapter, peer, &drep, 0);
	}
}

/* Ids alone would let any host that guesses one end a connection. RoCE's paths never move. */
static bool is_from_stranger(const struct ib_cm_conn *conn, const struct mad_peer *peer)
{
	return !conn->adapter->has_alternate_paths && !gid_equal(&conn->peer.remote, &peer->remote);
}

void cm_adapter_receive(struct cm_adapter *adapter, const struct cm_packet *packet, size_t size)
{
	const struct mad_peer peer = { packet->destination, packet->source, packet->peer };
	struct ib_cm_conn *conn;
	struct cm_mad mad;

	if (cm_mad_decode(&mad, packet->mad, MIN_OF(size, sizeof packet->mad))) {
		cm_remark(adapter->node, CM_COUNT_MALFORMED, "MAD", 0);
		return;
	}
	adapter->node->counters.received[mad.kind]++;
	if (mad.kind == CM_MAD_REQ) {
		ib_cm_receive_req(adapter, &peer, &mad);
	} else if (mad.kind == CM_MAD_SIDR_REQ) {
		ib_cm_receive_sidr_req(adapter, &peer, &mad);
	} else {
		conn = find_conn(adapter->node, &mad);
		if (conn && is_from_stranger(conn, &peer))
			cm_remark(conn->node, CM_COUNT_UNEXPECTED, cm_mad_name(mad.kind),
				  conn->owner.tag);
		else if (conn)
			receive_for_conn(conn, &peer, &mad);
		else
			receive_for_nobody(adapter, &peer, &mad);
	}
}
