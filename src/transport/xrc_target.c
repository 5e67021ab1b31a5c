/*
 * An XRC receive QP as one process sees it. A target is made when the QP is opened here or its
 * first request comes here, and goes when it is found that the QP has, or with the domain.
 */
#include <stdlib.h>

#include "transport/responder.h"
#include "transport/xrc.h"

/* A try is lost only to a process that takes the same index first, or that spoils the table. */
enum { CREATION_TRIES = 1024 };

struct xrc_target {
	struct gate gate; /* no peer sees it, so nothing is placed directly */
	struct list in_domain, openings;
	struct xrc_domain *domain;
	struct xrc_record *record;
	struct qp *qp;
	uint32_t version, life; /* of the settings that `qp` has */
};

static int ask(struct xrc_domain *domain, enum xrc_order order, uint32_t qpn)
{
	return domain->hca->host->xrc_ask(
		domain->hca,
		&(struct xrc_request){ .order = order, .domain = domain->id, .qpn = qpn });
}

/* Events go to the openings alone. This is whom an observer takes the QP for. */
static void choose_listener(struct xrc_target *target)
{
	const struct xrc_opening *opening =
		list_first(&target->openings, struct xrc_opening, in_target);

	target->qp->listener =
		opening ? opening->listener
			: container_of(target->domain->handles.next, struct xrcd, in_domain)
				  ->listener;
}

void xrc_qp_raise(struct qp *qp, enum ibv_event_type event)
{
	list_for_each(opening, &qp->target->openings, struct xrc_opening, in_target)
		opening->listener->async_event(opening->listener, event);
}

void xrc_qp_failed(struct qp *qp)
{
	struct xrc_target *target = qp->target;

	if (target->record->settings.life == target->life)
		atomic_store(&target->record->failed_life, target->life);
}

static struct xrc_target *create(struct xrc_domain *domain, uint32_t qpn)
{
	struct xrc_target *target = aligned_alloc(_Alignof(struct xrc_target), sizeof *target);

	if (!target)
		return NULL;
	*target = (struct xrc_target){ .domain = domain,
				       .record = &domain->table->records[qpn_index(qpn)] };
	if (qp_create_for_target(domain->hca, qpn, &target->gate, &target->qp)) {
		free(target);
		return NULL;
	}
	target->qp->target = target;
	target->qp->published_psn = &target->record->expected_psn;
	list_init(&target->openings);
	list_append(&domain->targets, &target->in_domain);
	choose_listener(target);
	return domain->by_index[qpn_index(qpn)] = target;
}

static void destroy(struct xrc_target *target)
{
	target->domain->by_index[qpn_index(target->qp->qpn)] = NULL;
	list_remove(&target->in_domain);
	qp_discard(target->qp);
	free(target);
}

/* Settings that are being changed are not in force yet: the call that changes them is under way. */
static void take_settings(struct xrc_target *target)
{
	uint32_t version = atomic_load(&target->record->version);

	if (likely(version == target->version) || version % 2)
		return;

	struct xrc_settings settings = target->record->settings;

	atomic_thread_fence(memory_order_acquire);
	if (atomic_load(&target->record->version) != version || settings.qpn != target->qp->qpn)
		return;
	target->version = version;
	if (settings.life != target->life)
		qp_reset(target->qp);
	target->life = settings.life;
	qp_adopt(target->qp, &settings.attr, settings.mask & ~(uint32_t)IBV_QP_RQ_PSN);
}

void xrc_qp_refresh(struct qp *qp)
{
	struct xrc_target *target = qp->target;
	struct responder *responder = &qp->responder;

	take_settings(target);
	if (unlikely(target->life && atomic_load(&target->record->failed_life) == target->life))
		qp_enter_error(qp);

	uint32_t expected_psn = atomic_load(&target->record->expected_psn) & PSN_MASK;

	/* Another process has had its turn. */
	if (expected_psn != responder->expected_psn) {
		responder->expected_psn = expected_psn;
		responder->awaits_retry = false;
	}
	responder->msn = atomic_load(&target->record->msn) & PSN_MASK;
}

static bool has_gone(const struct xrc_target *target)
{
	return target->record->settings.qpn != target->qp->qpn && list_is_empty(&target->openings);
}

struct qp *xrc_target_find(struct xrc_domain *domain, uint32_t qpn)
{
	struct xrc_target *target = domain->by_index[qpn_index(qpn)];

	if (target && unlikely(has_gone(target))) {
		destroy(target);
		target = NULL;
	}
	if (!target && qpn && domain->table->records[qpn_index(qpn)].settings.qpn == qpn)
		target = create(domain, qpn);
	if (!target || target->qp->qpn != qpn)
		return NULL;
	xrc_qp_refresh(target->qp);
	return target->qp;
}

static void use_srq(struct qp *qp, struct srq *srq)
{
	qp->srq = srq;
	qp->rq = srq ? &srq->queue : &qp->own_rq;
	qp->recv_cq = srq ? srq->cq : NULL;
}

void xrc_target_serve(struct qp *qp, struct srq *srq, const struct train *train,
		      const uint8_t *payload)
{
	struct responder *responder = &qp->responder;
	bool in_order = train->psn == responder->expected_psn;
	uint32_t msn = responder->msn;

	/* All of a message goes to one SRQ. */
	if (unlikely(!srq ||
		     (in_order && responder->incoming != INCOMING_NOTHING && srq != qp->srq))) {
		if (in_order && !responder->failing)
			responder_fail(qp, train->psn, outcome_of(SYNDROME_NAK_INVALID_REQUEST));
		responder_run(qp);
		return;
	}
	if (in_order && !responder->failing)
		use_srq(qp, srq);
	qp->pd = qp->gate->pd = srq->queue.pd;
	responder_receive(qp, train, payload);
	/* The next process may have begun by now, so this adds. */
	atomic_fetch_add(&qp->target->record->msn, psn_distance(msn, responder->msn));
}

/* The daemon has just opened the QP for this process, unless it has an opening already. */
static int add_opening(struct xrcd *xrcd, uint32_t qpn, struct xrc_opening *opening,
		       struct qp **opened)
{
	struct xrc_domain *domain = xrcd->domain;
	struct qp *qp = xrc_target_find(domain, qpn);
	int error = qp ? object_attach(&opening->in_xrcd, &xrcd->object, &qp->object, "domain")
		       : -ENOMEM;

	if (error) {
		if (!qp || list_is_empty(&qp->target->openings))
			ask(domain, XRC_CLOSE_QP, qpn);
		return error;
	}
	list_append(&qp->target->openings, &opening->in_target);
	choose_listener(qp->target);
	domain->hca->count.qp++;
	*opened = qp;
	return 0;
}

int xrc_qp_create(struct xrcd *xrcd, struct xrc_opening *opening, struct qp **qp)
{
	struct hca *hca = xrcd->domain->hca;
	int error = HCA_IS_OUT_OF(hca, qp) ? -ENOMEM : -EEXIST;
	uint32_t qpn = 0;

	for (int i = 0; error == -EEXIST && i < CREATION_TRIES; i++)
		if (!(error = qp_choose_number(hca, xrcd->domain->table, &qpn)))
			error = ask(xrcd->domain, XRC_CREATE_QP, qpn);
	if (error)
		return error == -EEXIST ? -ENOMEM : error;
	return add_opening(xrcd, qpn, opening, qp);
}

int xrc_qp_open(struct xrcd *xrcd, uint32_t qpn, struct xrc_opening *opening, struct qp **qp)
{
	int error = HCA_IS_OUT_OF(xrcd->domain->hca, qp) ? -ENOMEM
							 : ask(xrcd->domain, XRC_OPEN_QP, qpn);

	if (error == -EINVAL)
		return refusal(error, "the domain has no receive QP 0x%x", qpn);
	return error ? error : add_opening(xrcd, qpn, opening, qp);
}

void xrc_qp_close(struct qp *qp, struct xrc_opening *opening)
{
	struct xrc_target *target = qp->target;

	list_remove(&opening->in_target);
	object_release(&opening->in_xrcd);
	choose_listener(target);
	qp->hca->count.qp--;
	if (list_is_empty(&target->openings))
		ask(target->domain, XRC_CLOSE_QP, qp->qpn);
	if (has_gone(target))
		destroy(target);
}

int xrc_qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask)
{
	struct xrc_request request = { .order = XRC_MODIFY_QP,
				       .domain = qp->target->domain->id,
				       .qpn = qp->qpn,
				       .mask = mask };

	xrc_qp_refresh(qp);

	int error = qp_modify(qp, attr, mask);

	if (error)
		return error;
	qp_query(qp, &request.attr);
	error = qp->hca->host->xrc_ask(qp->hca, &request);
	xrc_qp_refresh(qp);
	return error;
}

void xrc_targets_forget_srq(struct xrc_domain *domain, const struct srq *srq)
{
	list_for_each(target, &domain->targets, struct xrc_target, in_domain) {
		struct qp *qp = target->qp;

		if (qp->srq != srq)
			continue;
		/* A failure that was to be told by the held request is now told by an event. */
		if (qp->responder.failure.recv_status != IBV_WC_SUCCESS)
			qp->responder.failure = outcome_of(qp->responder.failure.syndrome);
		qp->responder.holds_recv = false;
		use_srq(qp, NULL);
	}
}

void xrc_targets_choose_listeners(struct xrc_domain *domain)
{
	list_for_each(target, &domain->targets, struct xrc_target, in_domain)
		choose_listener(target);
}

void xrc_targets_destroy(struct xrc_domain *domain)
{
	list_for_each_safe(target, &domain->targets, struct xrc_target, in_domain)
		destroy(target);
}

void xrc_targets_visit(struct hca *hca, void (*visit)(struct qp *qp))
{
	list_for_each(domain, &hca->xrc.domains, struct xrc_domain, in_hca)
		list_for_each(target, &domain->targets, struct xrc_target, in_domain)
			visit(target->qp);
}
