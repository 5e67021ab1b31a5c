/*
 * What a connection lays claim to: the peer's communication id and QP number, which is how a
 * duplicate and a stale connection are recognised, and its own QP number.
 */
#include <errno.h>

#include "cm/ib/conn.h"

struct ib_cm_remote *ib_cm_find_remote(const struct cm_node *node, uint64_t guid, uint32_t id)
{
	return cm_index_find(&node->by[CM_BY_REMOTE_ID], cm_key(guid, id), struct ib_cm_remote,
			     entry);
}

struct ib_cm_conn *ib_cm_find_remote_qp(const struct cm_node *node, const struct cm_mad_qp *qp)
{
	return cm_index_find(&node->by[CM_BY_REMOTE_QPN], cm_key(qp->ca_guid, qp->qpn),
			     struct ib_cm_conn, by_remote_qpn);
}

struct cm_key ib_cm_sidr_key(const struct gid *source, uint32_t request_id)
{
	struct cm_key key = { { request_id } };

	memcpy(&key.words[1], source, sizeof *source);
	return key;
}

static void forget_remote(struct ib_cm_remote *remote)
{
	struct cm_node *node = remote->node;

	if (list_is_linked(&remote->past)) {
		list_remove(&remote->past);
		node->past_request_count--;
	}
	timer_stop(node->config.timers, &remote->expiry);
	cm_index_remove(&node->by[CM_BY_REMOTE_ID], &remote->entry);
	cm_release(node, remote);
}

static void on_expiry(struct timer *timer)
{
	forget_remote(container_of(timer, struct ib_cm_remote, expiry));
}

int ib_cm_claim_peer(struct ib_cm_conn *conn, uint32_t id, const struct cm_mad_qp *qp)
{
	struct cm_node *node = conn->node;
	struct ib_cm_remote *remote = cm_allocate(node, sizeof *remote);

	if (!remote)
		return -ENOMEM;
	remote->node = node;
	remote->conn = conn;
	remote->owner = conn->owner.tag;
	list_init(&remote->past);
	timer_init(&remote->expiry, on_expiry);

	int error =
		cm_index_add(&node->by[CM_BY_REMOTE_ID], &remote->entry, cm_key(qp->ca_guid, id));

	if (!error)
		error = cm_index_add(&node->by[CM_BY_REMOTE_QPN], &conn->by_remote_qpn,
				     cm_key(qp->ca_guid, qp->qpn));
	if (error) {
		forget_remote(remote);
		return error;
	}
	conn->remote = remote;
	conn->remote_id = id;
	return 0;
}

static void remember(struct ib_cm_remote *remote)
{
	struct cm_node *node = remote->node;

	if (node->past_request_count == IB_CM_PAST_REQUESTS_MAX)
		forget_remote(list_first(&node->past_requests, struct ib_cm_remote, past));
	remote->conn = NULL;
	list_append(&node->past_requests, &remote->past);
	node->past_request_count++;
	/* Our speed-up makes neither another host's retries nor the network's delays any shorter.
	 */
	timer_start(node->config.timers, &remote->expiry, cm_now_ns(node) + remote->remember_ns);
}

void ib_cm_release_peer(struct ib_cm_conn *conn)
{
	struct ib_cm_remote *remote = conn->remote;

	cm_index_remove(&conn->node->by[CM_BY_REMOTE_QPN], &conn->by_remote_qpn);
	cm_index_remove(&conn->node->by[CM_BY_SIDR_ID], &conn->by_sidr_id);
	conn->remote = NULL;
	if (remote && remote->remember_ns)
		remember(remote);
	else if (remote)
		forget_remote(remote);
}

void ib_cm_forget_past_requests(struct cm_node *node)
{
	list_for_each_safe(remote, &node->past_requests, struct ib_cm_remote, past)
		forget_remote(remote);
}

static void report_hold(const struct ib_cm_conn *conn, bool held)
{
	const struct cm_config *config = &conn->node->config;

	config->host->hold_qpn(config->context, conn->adapter, conn->qp.local_qpn, held);
}

int ib_cm_hold_qpn(struct ib_cm_conn *conn, uint32_t qpn)
{
	struct cm_index *index = &conn->node->by[CM_BY_LOCAL_QPN];
	struct cm_key key = cm_key(conn->adapter->info->index, qpn);
	struct ib_cm_qpn_hold *hold = cm_index_find(index, key, struct ib_cm_qpn_hold, entry);

	if (!hold) {
		hold = cm_allocate(conn->node, sizeof *hold);
		if (!hold)
			return -ENOMEM;
		if (cm_index_add(index, &hold->entry, key)) {
			cm_release(conn->node, hold);
			return -ENOMEM;
		}
	}
	conn->qpn_hold = hold;
	conn->qp.local_qpn = qpn;
	if (hold->users++ == 0)
		report_hold(conn, true);
	return 0;
}

void ib_cm_release_qpn(struct ib_cm_conn *conn)
{
	struct ib_cm_qpn_hold *hold = conn->qpn_hold;

	conn->qpn_hold = NULL;
	if (!hold || --hold->users)
		return;
	cm_index_remove(&conn->node->by[CM_BY_LOCAL_QPN], &hold->entry);
	cm_release(conn->node, hold);
	report_hold(conn, false);
}
