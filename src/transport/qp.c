/* A QP's life: creation, failure, reset and destruction, and what it shows to peers. */
#include "transport/qp.h"

#include <stdlib.h>

#include "transport/pacing.h"
#include "transport/rdmap/stream.h"
#include "transport/receive.h"
#include "transport/requester.h"
#include "transport/responder.h"
#include "transport/subnet.h"
#include "transport/xrc.h"

/* Numbers go up in small random steps: hard to guess, and not reused for a long time. */
enum { QPN_MAX_STEP = 8 };

enum { MAX_PACED_PACKETS = 64, WHOLE_READS = 1 << 30 };

static const struct object_type qp_type = { "QP", object_free_allocation };

static int check_init(const struct device_info *info, const struct qp_init *init)
{
	const struct device_limits *limits = &info->limits;
	const struct ibv_qp_cap *cap = &init->cap;

	if (init->type == IBV_QPT_RAW_PACKET || init->type == IBV_QPT_DRIVER)
		return refusal(-EOPNOTSUPP, "the adapter has no raw packet or driver QPs");
	if (init->type == IBV_QPT_XRC_SEND && LACKS(info, XRC))
		return -EOPNOTSUPP;
	if (init->type != IBV_QPT_RC && init->type != IBV_QPT_UC && init->type != IBV_QPT_UD &&
	    init->type != IBV_QPT_XRC_SEND)
		return refusal(-EINVAL, "qp_type is %u, which is no type of QP", init->type);
	if (init->srq && init->srq->cq)
		return refusal(-EINVAL, "an XRC SRQ serves its domain, and no one QP");
	if (!init->send_cq || !init->recv_cq)
		return refusal(-EINVAL, "a QP needs both a send CQ and a receive CQ");
	if (EXCEEDS(cap, max_send_wr, limits, max_qp_wr) ||
	    EXCEEDS(cap, max_send_sge, limits, max_sge) ||
	    EXCEEDS(cap, max_inline_data, limits, max_inline_data))
		return -EINVAL;
	if (!init->srq && (EXCEEDS(cap, max_recv_wr, limits, max_qp_wr) ||
			   EXCEEDS(cap, max_recv_sge, limits, max_sge)))
		return -EINVAL;
	return 0;
}

int qp_choose_number(struct hca *hca, const struct xrc_table *domain, uint32_t *qpn)
{
	uint32_t start = hca->last_qpn_index + 1 + rng_below(&hca->qpn_rng, QPN_MAX_STEP);

	for (uint32_t i = 0; i < QPN_INDEXES; i++) {
		uint32_t index = qpn_index(start + i);

		*qpn = hca->slot << QPN_INDEX_BITS | index;
		if (!hca->qps[index] && !(domain && domain->records[index].settings.qpn) &&
		    !hca->host->qpn_is_held(hca, *qpn)) {
			hca->last_qpn_index = index;
			return 0;
		}
	}
	return refusal(-ENOMEM, "every QP number of this process is in use%s or in timewait",
		       domain ? ", taken in the XRC domain" : "");
}

static int attach_to_parents(struct qp *qp, struct pd *pd)
{
	struct object *self = &qp->object;
	int error = object_attach(&qp->in_pd, &pd->object, self, "domain");

	if (!error)
		error = object_attach(&qp->on_send_cq, &qp->send_cq->object, self, "send queue");
	if (!error)
		error = object_attach(&qp->on_recv_cq, &qp->recv_cq->object, self, "receive queue");
	if (!error && qp->srq)
		error = object_attach(&qp->on_srq, &qp->srq->object, self, "receive queue");
	return error;
}

static int allocate_queues(struct qp *qp, struct ibv_qp_cap *cap, bool signals_all)
{
	cap->max_send_sge = MAX_OF(cap->max_send_sge, 1);
	cap->max_recv_sge = qp->srq ? 0 : MAX_OF(cap->max_recv_sge, 1);
	if (qp->srq)
		cap->max_recv_wr = 0;
	if (send_queue_init(&qp->sq, cap, signals_all) ||
	    recv_queue_init(&qp->own_rq, qp->pd, cap->max_recv_wr, cap->max_recv_sge))
		return -ENOMEM;
	qp->rq = qp->srq ? &qp->srq->queue : &qp->own_rq;
	return responder_init(qp);
}

static void release_resources(struct qp *qp)
{
	responder_finish(qp);
	send_queue_finish(&qp->sq);
	recv_queue_finish(&qp->own_rq);
	object_release(&qp->on_srq);
	object_release(&qp->on_recv_cq);
	object_release(&qp->on_send_cq);
	object_release(&qp->in_pd);
}

static void come_alive(struct qp *qp, struct gate *gate)
{
	object_init(&qp->object, &qp_type, &qp->hca->objects, qp->qpn);
	qp->object.hexadecimal = true;
	list_init(&qp->in_link);
	list_init(&qp->in_waiting);
	list_init(&qp->lazy.in_requests);
	list_init(&qp->lazy.in_acks);
	requester_init(qp);
	qp->gate = gate;
	qp->published_psn = &gate->expected_psn;
	qp_publish(qp);
}

int qp_create(struct pd *pd, struct qp_init *init, struct qp **created)
{
	struct hca *hca = pd->hca;
	struct qp *qp;
	bool xrc = init->type == IBV_QPT_XRC_SEND;

	/* It has no receive queue, whatever is asked for. */
	if (xrc) {
		init->recv_cq = init->send_cq;
		init->srq = NULL;
		init->cap.max_recv_wr = init->cap.max_recv_sge = 0;
	}

	int error = check_init(&hca->info, init);

	if (error)
		return error;
	if (hca->info.kind == DEVICE_IWARP && init->type != IBV_QPT_RC)
		return refusal(-EOPNOTSUPP, "iWARP has RC QPs only");
	if (HCA_IS_OUT_OF(hca, qp) || !(qp = malloc(sizeof *qp)))
		return -ENOMEM;
	*qp = (struct qp){ .hca = hca,
			   .type = xrc ? IBV_QPT_RC : init->type,
			   .service = init->type,
			   .peer_service = xrc ? IBV_QPT_XRC_RECV : init->type,
			   .pd = pd->object.number,
			   .send_cq = init->send_cq,
			   .recv_cq = init->recv_cq,
			   .srq = init->srq,
			   .listener = init->listener,
			   .max_read = WHOLE_READS,
			   .max_message = init->type == IBV_QPT_UD ? mtu_bytes(hca->info.mtu_code)
								   : hca->info.limits.max_msg_sz };
	qp->opcodes = send_opcodes_of(qp);
	error = qp_choose_number(hca, NULL, &qp->qpn);
	if (!error)
		error = attach_to_parents(qp, pd);
	if (!error)
		error = allocate_queues(qp, &init->cap, init->signals_all);
	if (error) {
		release_resources(qp);
		free(qp);
		return error;
	}
	qp->attr.cap = init->cap;
	come_alive(qp, &hca->tables->gates[qpn_index(qp->qpn)]);
	hca->qps[qpn_index(qp->qpn)] = qp;
	hca->count.qp++;
	*created = qp;
	return 0;
}

int qp_create_for_target(struct hca *hca, uint32_t qpn, struct gate *gate, struct qp **created)
{
	/* The one request is never posted: the QP has no opcodes. */
	struct ibv_qp_cap cap = { .max_send_wr = 1, .max_recv_sge = hca->info.limits.max_srq_sge };
	struct qp *qp = malloc(sizeof *qp);

	if (!qp)
		return -ENOMEM;
	*qp = (struct qp){ .hca = hca,
			   .qpn = qpn,
			   .type = IBV_QPT_RC,
			   .service = IBV_QPT_XRC_RECV,
			   .peer_service = IBV_QPT_XRC_SEND,
			   .max_message = hca->info.limits.max_msg_sz };
	if (allocate_queues(qp, &cap, false)) {
		release_resources(qp);
		free(qp);
		return -ENOMEM;
	}
	come_alive(qp, gate);
	*created = qp;
	return 0;
}

struct qp *qp_of_object(struct object *object)
{
	return object->type == &qp_type ? container_of(object, struct qp, object) : NULL;
}

/* Ends all traffic, but first sends the ACK that is owed for what has been taken. */
static void stop_traffic(struct qp *qp)
{
	if (qp->stream)
		stream_detach(qp->stream);
	if (qp->hca->lazy)
		lazy_forget(qp);
	qp_close_gate(qp);
	requester_stop(qp);
	responder_stop(qp);
}

static void purge_completions(struct qp *qp)
{
	/* Those belong to the SRQs. */
	if (qp->target)
		return;
	cq_purge(qp->send_cq, qp->qpn);
	if (qp->recv_cq != qp->send_cq)
		cq_purge(qp->recv_cq, qp->qpn);
}

int qp_destroy(struct qp *qp)
{
	if (qp->groups)
		return refusal(-EBUSY, "it is still attached to a multicast group");
	/* What the peer has taken counts as sent. */
	completer_collect_published_ack(qp);
	qp->hca->qps[qpn_index(qp->qpn)] = NULL;
	qp->hca->count.qp--;
	qp_discard(qp);
	return 0;
}

void qp_discard(struct qp *qp)
{
	stop_traffic(qp);
	list_remove(&qp->in_waiting);
	list_remove(&qp->in_link);
	qp->gate->exists = false;
	qp->state = IBV_QPS_RESET;
	purge_completions(qp);
	mw_unbind_all(qp);
	release_resources(qp);
	object_destroy(&qp->object);
}

COLD void qp_enter_error(struct qp *qp)
{
	if (qp->state == IBV_QPS_ERR)
		return;
	if (qp->target)
		xrc_qp_failed(qp);
	stop_traffic(qp);
	qp->state = IBV_QPS_ERR;
	qp_publish(qp);
	send_queue_flush(qp);
	receive_flush(qp);
	if (qp->on_srq.target)
		qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void qp_reset(struct qp *qp)
{
	stop_traffic(qp);
	list_remove(&qp->in_waiting);
	qp_set_link(qp, NULL);
	purge_completions(qp);
	send_queue_clear(&qp->sq);
	qp->own_rq.count = 0;
	requester_init(qp);
	responder_reset(qp);
	qp->attr = (struct ibv_qp_attr){ .cap = qp->attr.cap };
	qp->state = IBV_QPS_RESET;
	qp_publish(qp);
}

void qp_publish(struct qp *qp)
{
	struct gate *gate = qp->gate;
	/* In RTR the first request must come by the link: it raises COMM_EST. */
	bool open = qp->type != IBV_QPT_UD && !qp_is_xrc(qp) && qp_can_receive(qp) &&
		    !qp->responder.failing &&
		    (qp->state != IBV_QPS_RTR || qp->responder.heard_peer);

	gate->peer_link = qp->link ? qp->link->id : 0;
	gate->qpn = qp->qpn;
	gate->exists = true;
	gate->service = qp->service;
	gate->state = (uint8_t)qp->state;
	gate->mtu = (uint8_t)qp->attr.path_mtu;
	gate->max_dest_rd_atomic = qp->attr.max_dest_rd_atomic;
	gate->pkey_index = (uint8_t)qp->attr.pkey_index;
	gate->pd = qp->pd;
	gate->access = qp->attr.qp_access_flags;
	gate->peer_qpn = qp->attr.dest_qp_num;
	atomic_store(&gate->expected_psn, qp->responder.expected_psn);
	atomic_store(&gate->open, open);
}

void qp_close_gate(struct qp *qp)
{
	if (atomic_exchange(&qp->gate->open, false))
		qp->hca->host->revoke(qp->hca, 0, qp->qpn);
}

/* To the process that has that number, at the end of the QP's path. */
static struct link *link_to(struct qp *qp, uint32_t number)
{
	struct link_set found;

	if (qp->hca->subnet)
		return subnet_link_of(qp, number);
	if (gid_is_multicast(&qp->path.dgid) ||
	    qp->hca->host->find_links(qp->hca, &qp->path.dgid, number, &found))
		found.count = 0;
	return found.count ? found.links[0] : NULL;
}

/* If no process can have the SRQ, the receive QP's creator is the one to say so. */
struct link *qp_look_for_link(struct qp *qp)
{
	struct link *link = qp->requester.srq_number ? link_to(qp, qp->requester.srq_number) : NULL;

	return link ? link : link_to(qp, qp->attr.dest_qp_num);
}

COLD bool qp_transmit_tapped(struct qp *qp, const struct train *train, const struct span *payload)
{
	const struct tapped_train tapped = { .train = train,
					     .payload = payload,
					     .to = &qp->path,
					     .link = qp->link,
					     .source_qpn = qp->qpn,
					     .msn = qp->responder.msn };

	hca_counters(qp->hca)->dropped_undeliverable += !qp->link;
	if (qp->hca->host->tap_send(qp->hca, &tapped) || !qp->link)
		return true;
	qp_wait_for(qp, qp->link);
	return false;
}

void qp_find_link(struct qp *qp)
{
	qp_set_link(qp, qp_look_for_link(qp));
}

void qp_set_link(struct qp *qp, struct link *link)
{
	pacing_stop(qp);
	pacing_init(qp);
	list_remove(&qp->in_link);
	qp->link = link;
	qp->gate->peer_link = link ? link->id : 0;
	qp->max_payload = link ? link->max_payload : qp->max_message;
	if (!link)
		return;
	list_append(&link->users, &qp->in_link);
	qp->requester.link_position = link->sent;
	if (link->window)
		qp->max_payload =
			MIN_OF(link->max_payload, MAX_PACED_PACKETS * mtu_bytes(qp->attr.path_mtu));
	/* Nothing but the window holds back a read's response, so it is asked for in pieces. */
	if (qp->sq.oldest == qp->sq.started)
		qp->max_read = link->window ? qp->max_payload : WHOLE_READS;
}
