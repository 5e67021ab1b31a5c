/* XRC domains, their SRQs, and finding whom a request is for. */
#include <stdlib.h>

#include "transport/xrc.h"

static const struct object_type xrcd_type = { "XRC domain", object_free_allocation };

static void leave_domain(struct hca *hca, uint32_t id, struct xrc_table *table)
{
	/* It fails only if the daemon has gone, and the domain with it. */
	hca->host->xrc_ask(hca, &(struct xrc_request){ .order = XRC_CLOSE_DOMAIN, .domain = id });
	hca->host->xrc_unmap(table);
}

static int find_domain(struct hca *hca, int fd, int flags, struct xrc_domain **found)
{
	struct xrc_table *table;
	int id = hca->host->xrc_open(hca, fd, flags, &table);

	if (id < 0)
		return id;
	list_for_each(domain, &hca->xrc.domains, struct xrc_domain, in_hca) {
		if (domain->id != (uint32_t)id)
			continue;
		hca->host->xrc_unmap(table);
		*found = domain;
		return 0;
	}

	struct xrc_domain *domain = table ? calloc(1, sizeof *domain) : NULL;

	if (!domain) {
		leave_domain(hca, (uint32_t)id, table);
		return -ENOMEM;
	}
	domain->hca = hca;
	domain->id = (uint32_t)id;
	domain->table = table;
	list_init(&domain->handles);
	list_init(&domain->targets);
	list_append(&hca->xrc.domains, &domain->in_hca);
	*found = domain;
	return 0;
}

int xrcd_open(struct hca *hca, int fd, int flags, struct listener *listener, struct xrcd **opened)
{
	if (LACKS(&hca->info, XRC))
		return -EOPNOTSUPP;

	struct xrcd *xrcd = calloc(1, sizeof *xrcd);
	int error = xrcd ? find_domain(hca, fd, flags, &xrcd->domain) : -ENOMEM;

	if (error) {
		free(xrcd);
		return error;
	}
	object_init(&xrcd->object, &xrcd_type, &hca->objects, ++hca->last_number);
	xrcd->listener = listener;
	list_append(&xrcd->domain->handles, &xrcd->in_domain);
	*opened = xrcd;
	return 0;
}

int xrcd_close(struct xrcd *xrcd)
{
	struct xrc_domain *domain = xrcd->domain;

	if (object_has_children(&xrcd->object))
		return -EBUSY;
	list_remove(&xrcd->in_domain);
	object_destroy(&xrcd->object);
	if (!list_is_empty(&domain->handles)) {
		xrc_targets_choose_listeners(domain);
		return 0;
	}
	xrc_targets_destroy(domain);
	leave_domain(domain->hca, domain->id, domain->table);
	list_remove(&domain->in_hca);
	free(domain);
	return 0;
}

static struct xrc_domain *domain_of(const struct srq *srq)
{
	return container_of(srq->in_xrcd.target, struct xrcd, object)->domain;
}

/* Like a QP's, an SRQ's number says which process has it. max_srq leaves an index for each. */
int xrc_srq_join(struct srq *srq, struct xrcd *xrcd, struct cq *cq)
{
	struct hca *hca = xrcd->domain->hca;
	uint32_t index = rng_below(&hca->rng, QPN_INDEXES);

	if (!hca->xrc.srqs && !(hca->xrc.srqs = calloc(QPN_INDEXES, sizeof(struct srq *))))
		return -ENOMEM;

	int error = object_attach(&srq->in_xrcd, &xrcd->object, &srq->object, "domain");

	if (error)
		return error;
	while (hca->xrc.srqs[index])
		index = qpn_index(index + 1);
	hca->xrc.srqs[index] = srq;
	srq->number = hca->slot << QPN_INDEX_BITS | index;
	srq->cq = cq;
	return object_attach(&srq->on_cq, &cq->object, &srq->object, "receive queue");
}

void xrc_srq_leave(struct srq *srq)
{
	struct xrc_domain *domain = domain_of(srq);

	xrc_targets_forget_srq(domain, srq);
	domain->hca->xrc.srqs[qpn_index(srq->number)] = NULL;
	object_release(&srq->on_cq);
	object_release(&srq->in_xrcd);
}

/* A request that names no SRQ of its QP's domain is still answered, if we know the QP. */
static struct qp *find_in_any_domain(struct hca *hca, uint32_t qpn)
{
	list_for_each(domain, &hca->xrc.domains, struct xrc_domain, in_hca) {
		struct qp *qp = xrc_target_find(domain, qpn);

		if (qp)
			return qp;
	}
	return NULL;
}

void xrc_receive(struct hca *hca, struct link *from, const struct train *train,
		 const uint8_t *payload)
{
	struct srq *srq = hca->xrc.srqs ? hca->xrc.srqs[qpn_index(train->srq_number)] : NULL;
	struct qp *qp = srq && srq->number == train->srq_number
				? xrc_target_find(domain_of(srq), train->dest_qpn)
				: NULL;

	if (!qp) {
		srq = NULL;
		qp = find_in_any_domain(hca, train->dest_qpn);
	}
	if (!qp || !qp_can_receive(qp) || !train_is_request(train))
		hca_counters(hca)->dropped_unknown_qp++;
	else if (!qp_is_from_peer(qp, from))
		hca_counters(hca)->dropped_wrong_source++;
	else
		xrc_target_serve(qp, srq, train, payload);
}
