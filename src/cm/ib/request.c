/*
 * Listeners, and the REQ or SIDR_REQ that reaches one.
 *
 * The order of the checks matters: a copy is recognised before anything could refuse it, and no
 * memory is spent until the listener has said that it has room.
 */
#include <errno.h>

#include "cm/ib/conn.h"

static void free_service(struct object *object)
{
	struct ib_cm_service *service = container_of(object, struct ib_cm_service, object);

	cm_release_child(service->node, service, &service->in_node);
}

static const struct object_type service_type = { "service", free_service };

static struct ib_cm_service *find_service(const struct cm_node *node, uint64_t service_id)
{
	return cm_index_find(&node->by[CM_BY_SERVICE_ID], cm_key(service_id, 0),
			     struct ib_cm_service, entry);
}

int ib_cm_listen(struct cm_node *node, uint64_t service_id, ib_cm_screen *screen, void *context,
		 struct ib_cm_service **created)
{
	if (find_service(node, service_id))
		return -EADDRINUSE;

	struct ib_cm_service *service = cm_allocate(node, sizeof *service);

	if (!service)
		return -ENOMEM;
	service->node = node;
	service->screen = screen;
	service->context = context;
	object_init(&service->object, &service_type, node->config.registry, (uint32_t)service_id);

	int error = object_attach(&service->in_node, &node->object, &service->object, "attachment");

	if (!error)
		error = cm_index_add(&node->by[CM_BY_SERVICE_ID], &service->entry,
				     cm_key(service_id, 0));
	if (error)
		object_destroy(&service->object);
	else
		*created = service;
	return error;
}

void ib_cm_unlisten(struct ib_cm_service *service)
{
	cm_index_remove(&service->node->by[CM_BY_SERVICE_ID], &service->entry);
	object_destroy(&service->object);
}

static enum ib_cm_verdict ask_listener(const struct cm_adapter *adapter,
				       const struct cm_mad *request, struct ib_cm_owner *owner)
{
	const struct ib_cm_service *service =
		find_service(adapter->node, cm_mad_service_id(request));

	*owner = (struct ib_cm_owner){ 0 };
	return service ? service->screen(service->context, adapter, request, owner)
		       : IB_CM_NOT_HEARD;
}

uint64_t ib_cm_request_recipient(const struct cm_adapter *adapter, const struct cm_mad *request)
{
	const struct ib_cm_remote *known =
		request->kind == CM_MAD_REQ
			? ib_cm_find_remote(adapter->node, request->req.qp.ca_guid,
					    request->local_id)
			: NULL;
	struct ib_cm_owner owner;

	if (known)
		return known->owner;
	ask_listener(adapter, request, &owner);
	return owner.tag;
}

struct cm_mad ib_cm_mirror(const struct cm_mad *mad, enum cm_mad_kind kind)
{
	struct cm_mad answer;

	memset(&answer, 0, sizeof answer);
	answer.kind = kind;
	answer.tid = mad->tid;
	answer.local_id = mad->remote_id;
	answer.remote_id = mad->local_id;
	return answer;
}

static struct cm_mad make_rej(const struct cm_mad *mad, uint16_t reason)
{
	struct cm_mad rej = ib_cm_mirror(mad, CM_MAD_REJ);

	rej.rej.subject = mad->kind == CM_MAD_REQ ? CM_ABOUT_REQ : CM_ABOUT_REP;
	rej.rej.reason = reason;
	return rej;
}

bool ib_cm_refuse_if_stale(struct cm_adapter *adapter, const struct mad_peer *peer,
			   const struct cm_mad *mad, uint64_t owner)
{
	struct ib_cm_conn *old = ib_cm_find_remote_qp(
		adapter->node, mad->kind == CM_MAD_REQ ? &mad->req.qp : &mad->rep.qp);

	if (!old)
		return false;

	const struct cm_mad rej = make_rej(mad, CM_REJ_STALE);
	const struct cm_mad dreq = ib_cm_message(old, CM_MAD_DREQ);

	cm_remark(adapter->node, CM_COUNT_STALE, cm_mad_name(mad->kind), owner);
	mad_send_once(adapter, peer, &rej, owner);
	/* One that is not established ends by its own timers, or by its owner. */
	if (ib_cm_step(old, IB_CM_ON_QP_REUSED, &dreq) == -ENOMEM)
		cm_remark(adapter->node, CM_COUNT_NO_MEMORY, "DREQ", old->owner.tag);
	return true;
}

/* If this side refused the request, the copy shows that the REJ was lost or is late. */
static void take_copy(struct cm_adapter *adapter, const struct mad_peer *peer,
		      const struct cm_mad *req, const struct ib_cm_remote *known)
{
	cm_remark(adapter->node, CM_COUNT_DUPLICATE, "REQ", known->owner);
	if (known->conn) {
		ib_cm_step_if_able(known->conn, IB_CM_ON_REQ_AGAIN, req);
	} else if (known->rej_reason) {
		struct cm_mad rej = make_rej(req, known->rej_reason);

		memcpy(rej.private_data, known->rej_data, sizeof known->rej_data);
		mad_send_once(adapter, peer, &rej, known->owner);
	}
}

/* The reason to refuse the REQ's paths, or 0. */
static uint16_t check_paths(const struct cm_adapter *adapter, const struct cm_mad_req *req)
{
	if (device_gid_index(adapter->info, &req->primary.remote_gid) < 0)
		return CM_REJ_INVALID_GID;
	if (req->alternate.local_lid &&
	    device_gid_index(adapter->info, &req->alternate.remote_gid) < 0)
		return CM_REJ_INVALID_ALT_GID;
	return req->mtu_code && req->mtu_code <= adapter->info->mtu_code ? 0 : CM_REJ_INVALID_MTU;
}

static void refuse_req(struct cm_adapter *adapter, const struct mad_peer *peer,
		       const struct cm_mad *req, uint16_t reason, uint64_t owner)
{
	struct cm_mad rej = make_rej(req, reason);

	if (reason == CM_REJ_INVALID_GID || reason == CM_REJ_INVALID_ALT_GID) {
		/* The specification asks for a GID that would do. */
		rej.rej.info.size = sizeof(struct gid);
		memcpy(rej.rej.info.bytes, &adapter->info->gids[0].gid, sizeof(struct gid));
	}
	cm_remark(adapter->node,
		  reason == CM_REJ_INVALID_SERVICE_ID ? CM_COUNT_NO_LISTENER : CM_COUNT_REFUSED,
		  "REQ", owner);
	mad_send_once(adapter, peer, &rej, owner);
}

static void admit(struct cm_adapter *adapter, const struct mad_peer *peer,
		  const struct cm_mad *request, const struct ib_cm_owner *owner)
{
	enum ib_cm_input input = request->kind == CM_MAD_REQ ? IB_CM_ON_REQ : IB_CM_ON_SIDR_REQ;
	struct ib_cm_conn *conn;

	if (ib_cm_create(adapter, owner, peer, &conn) == 0) {
		if (ib_cm_step(conn, input, request) == 0)
			return;
		ib_cm_abandon(conn);
	}
	cm_remark(adapter->node, CM_COUNT_NO_MEMORY, cm_mad_name(request->kind), owner->tag);
}

void ib_cm_receive_req(struct cm_adapter *adapter, const struct mad_peer *peer,
		       const struct cm_mad *req)
{
	const struct ib_cm_remote *known =
		ib_cm_find_remote(adapter->node, req->req.qp.ca_guid, req->local_id);

	if (known) {
		take_copy(adapter, peer, req, known);
		return;
	}

	struct ib_cm_owner owner;
	enum ib_cm_verdict verdict = ask_listener(adapter, req, &owner);
	uint16_t path_fault = check_paths(adapter, &req->req);

	if (ib_cm_refuse_if_stale(adapter, peer, req, owner.tag))
		return;
	if (verdict == IB_CM_NOT_HEARD)
		refuse_req(adapter, peer, req, CM_REJ_INVALID_SERVICE_ID, owner.tag);
	else if (path_fault)
		refuse_req(adapter, peer, req, path_fault, owner.tag);
	else if (verdict == IB_CM_REFUSE)
		refuse_req(adapter, peer, req, CM_REJ_CONSUMER, owner.tag);
	else if (verdict == IB_CM_BUSY)
		cm_remark(adapter->node, CM_COUNT_BACKLOG_FULL, "REQ", owner.tag);
	else
		admit(adapter, peer, req, &owner);
}

void ib_cm_receive_sidr_req(struct cm_adapter *adapter, const struct mad_peer *peer,
			    const struct cm_mad *req)
{
	static const enum cm_counter counters[] = {
		[IB_CM_BUSY] = CM_COUNT_BACKLOG_FULL,
		[IB_CM_REFUSE] = CM_COUNT_REFUSED,
		[IB_CM_NOT_HEARD] = CM_COUNT_NO_LISTENER,
	};
	struct ib_cm_conn *unanswered = cm_index_find(&adapter->node->by[CM_BY_SIDR_ID],
						      ib_cm_sidr_key(&peer->remote, req->local_id),
						      struct ib_cm_conn, by_sidr_id);

	if (unanswered) {
		ib_cm_step_if_able(unanswered, IB_CM_ON_SIDR_REQ, req);
		return;
	}

	struct ib_cm_owner owner;
	enum ib_cm_verdict verdict = ask_listener(adapter, req, &owner);

	if (verdict == IB_CM_ADMIT) {
		admit(adapter, peer, req, &owner);
		return;
	}

	struct cm_mad rep = ib_cm_mirror(req, CM_MAD_SIDR_REP);

	rep.sidr_rep.status = verdict == IB_CM_NOT_HEARD ? CM_SIDR_UNSUPPORTED : CM_SIDR_REJECT;
	rep.sidr_rep.service_id = req->sidr_req.service_id;
	cm_remark(adapter->node, counters[verdict], "SIDR_REQ", owner.tag);
	mad_send_once(adapter, peer, &rep, owner.tag);
}
