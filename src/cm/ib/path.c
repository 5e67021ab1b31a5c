/* Paths: on and off the wire, into a QP's attributes, and the alternate one (LAP and APR). */
#include "cm/ib/conn.h"

/* An adapter takes as many of these bits of its own LID as its LMC says. */
enum { PATH_BITS = 0x7f };

uint8_t ib_cm_ack_timeout(uint8_t ack_delay, uint8_t packet_life_time)
{
	int round_trip = packet_life_time + 1;
	/* Both are logarithms: their sum needs the next power of two only if they are close. */
	int code = MAX_OF(ack_delay, round_trip) + (abs(ack_delay - round_trip) <= 1);

	return (uint8_t)MIN_OF(code, CM_TIMEOUT_CODE_MAX);
}

struct cm_mad_path ib_cm_path_to_wire(const struct cm_path *path)
{
	bool routed = path->hop_limit > 1;

	return (struct cm_mad_path){
		.local_gid = path->sgid,
		.remote_gid = path->dgid,
		.flow_label = path->flow_label,
		.local_lid = routed ? CM_LID_PERMISSIVE : path->slid,
		.remote_lid = routed ? CM_LID_PERMISSIVE : path->dlid,
		.rate = path->rate,
		.traffic_class = path->traffic_class,
		.hop_limit = path->hop_limit,
		.sl = path->sl,
		.subnet_local = !routed,
		.ack_timeout = ib_cm_ack_timeout(DEVICE_ACK_DELAY, path->packet_life_time),
	};
}

static uint16_t real_lid(uint16_t lid)
{
	return lid == CM_LID_PERMISSIVE ? 0 : lid;
}

struct cm_path ib_cm_path_from_wire(const struct cm_adapter *adapter,
				    const struct cm_mad_path *wire, uint16_t pkey, uint8_t mtu_code)
{
	int sgid_index = device_gid_index(adapter->info, &wire->remote_gid);

	return (struct cm_path){
		.sgid = wire->remote_gid,
		.dgid = wire->local_gid,
		.flow_label = wire->flow_label,
		.slid = real_lid(wire->remote_lid),
		.dlid = real_lid(wire->local_lid),
		.pkey = pkey,
		.sgid_index = (uint8_t)MAX_OF(sgid_index, 0),
		.sl = wire->sl,
		.traffic_class = wire->traffic_class,
		.hop_limit = wire->hop_limit,
		.mtu_code = mtu_code,
		.rate = wire->rate,
		.packet_life_time = wire->ack_timeout ? wire->ack_timeout - 1 : 0,
	};
}

struct ib_uverbs_ah_attr ib_cm_ah_attr(const struct cm_path *path)
{
	struct ib_uverbs_ah_attr attr = {
		.grh.flow_label = path->flow_label,
		.grh.sgid_index = path->sgid_index,
		.grh.hop_limit = path->hop_limit,
		.grh.traffic_class = path->traffic_class,
		.dlid = path->dlid,
		.src_path_bits = (uint8_t)(path->slid & PATH_BITS),
		.sl = path->sl,
		.static_rate = path->rate,
		.is_global = path->hop_limit > 1 || !lid_is_unicast(path->dlid),
		.port_num = DEVICE_PORT,
	};

	memcpy(attr.grh.dgid, &path->dgid, sizeof attr.grh.dgid);
	return attr;
}

static void fill_init(const struct ib_cm_conn *conn, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (conn->qp.responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	attr->pkey_index = cm_adapter_pkey_index(conn->adapter, conn->path.pkey);
	attr->port_num = DEVICE_PORT;
}

static void add_alternate(const struct ib_cm_conn *conn, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask |= IBV_QP_ALT_PATH;
	attr->alt_ah_attr = ib_cm_ah_attr(&conn->alternate);
	attr->alt_port_num = DEVICE_PORT;
	attr->alt_timeout = cm_scale_qp_timeout(
		conn->node, ib_cm_ack_timeout(DEVICE_ACK_DELAY, conn->alternate.packet_life_time));
}

static void fill_rtr(const struct ib_cm_conn *conn, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask =
		IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	attr->ah_attr = ib_cm_ah_attr(&conn->path);
	attr->path_mtu = conn->path.mtu_code;
	attr->dest_qp_num = conn->qp.remote_qpn;
	attr->rq_psn = conn->qp.rq_psn;
	if (conn->qp.transport == CM_TRANSPORT_RC) {
		attr->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		/* perftest's server announces its own adapter's limit, whatever it was offered. */
		attr->max_dest_rd_atomic = (uint8_t)MIN_OF(
			conn->qp.responder_resources, conn->adapter->info->limits.max_qp_rd_atom);
	}
	if (conn->has_alternate && conn->adapter->has_alternate_paths)
		add_alternate(conn, attr);
}

static void fill_rts(const struct ib_cm_conn *conn, struct ib_uverbs_qp_attr *attr)
{
	bool rearm = conn->has_alternate && conn->adapter->has_alternate_paths;

	if (rearm && ib_cm_states[conn->state].traits & IB_CM_REARMS) {
		add_alternate(conn, attr);
	} else {
		attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
		attr->sq_psn = conn->qp.sq_psn;
	}
	if (attr->qp_attr_mask & IBV_QP_STATE && conn->qp.transport == CM_TRANSPORT_RC) {
		attr->qp_attr_mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				      IBV_QP_MAX_QP_RD_ATOMIC;
		attr->timeout = cm_scale_qp_timeout(conn->node, conn->qp.ack_timeout);
		attr->retry_cnt = conn->qp.retry_count;
		attr->rnr_retry = conn->qp.rnr_retry_count;
		attr->max_rd_atomic = conn->qp.initiator_depth;
	}
	if (rearm) {
		attr->qp_attr_mask |= IBV_QP_PATH_MIG_STATE;
		attr->path_mig_state = IBV_MIG_REARM;
	}
}

void ib_cm_qp_attr(const struct ib_cm_conn *conn, enum ibv_qp_state state,
		   struct ib_uverbs_qp_attr *attr)
{
	unsigned traits = ib_cm_states[conn->state].traits;

	*attr = (struct ib_uverbs_qp_attr){ .qp_state = state };
	if (state == IBV_QPS_INIT && traits & IB_CM_CAN_INIT_QP)
		fill_init(conn, attr);
	else if (state == IBV_QPS_RTR && traits & IB_CM_CAN_READY_QP)
		fill_rtr(conn, attr);
	else if (state == IBV_QPS_RTS && traits & IB_CM_CAN_READY_QP)
		fill_rts(conn, attr);
}

int ib_cm_send_lap(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = ib_cm_complete(conn, draft, CM_MAD_LAP);

	mad.tid = ib_cm_new_tid(conn, CM_MAD_LAP);
	mad.lap.remote_qpn = conn->qp.remote_qpn;
	mad.lap.remote_cm_timeout = IB_CM_RESPONSE_TIMEOUT;
	return ib_cm_send_retried(conn, &mad);
}

int ib_cm_take_lap(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	conn->tid = mad->tid;
	conn->has_alternate = false;
	conn->alternate = ib_cm_path_from_wire(conn->adapter, &mad->lap.path, conn->path.pkey,
					       conn->path.mtu_code);
	return 0;
}

int ib_cm_send_apr(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = ib_cm_complete(conn, draft, CM_MAD_APR);

	ib_cm_send_once(conn, &mad);
	return ib_cm_take_apr(conn, &mad);
}

int ib_cm_take_apr(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	conn->has_alternate = mad->apr.status == CM_APR_OK;
	return 0;
}

int ib_cm_migrate(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	(void)mad;
	if (conn->has_alternate) {
		conn->path = conn->alternate;
		conn->peer = mad_peer_at(&conn->path);
		conn->has_alternate = false;
	}
	return 0;
}
