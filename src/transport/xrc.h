/*
 * XRC (IBTA annex A14): RC in which each request names an SRQ, and with it the process, the PD and
 * the CQ that serve it.
 *
 * A send QP is an RC requester whose link leads to the process with that SRQ. Before it turns to
 * another process it waits for all answers, so one process at a time responds. For a receive QP
 * each of those processes has a *target*: an RC responder that follows the QP's shared record.
 */
#pragma once

#include "transport/qp.h"
#include "transport/xrc_table.h"

/* This process's view of a domain. */
struct xrc_domain {
	struct list in_hca;
	struct hca *hca;
	uint32_t id;
	struct xrc_table *table;
	struct list handles, targets;
	struct xrc_target *by_index[QPN_INDEXES];
};

/* One ibv_open_xrcd(). Its children are the SRQs and the QPs that were made with it. */
struct xrcd {
	struct object object;
	struct xrc_domain *domain;
	struct list in_domain;
	struct listener *listener;
};

/* One handle of a receive QP, embedded in whatever stands for it. */
struct xrc_opening {
	struct list in_target;
	struct ref in_xrcd;
	struct listener *listener;
};

/* xrc_domain.c */

/* `fd` is the file that names the domain, or -1. `flags` are O_CREAT and O_EXCL. */
MUST_USE int xrcd_open(struct hca *hca, int fd, int flags, struct listener *listener,
		       struct xrcd **xrcd);
/* Fails with -EBUSY while it has children. */
MUST_USE int xrcd_close(struct xrcd *xrcd);

/* Makes a new SRQ one of the domain's, with a number. srq_destroy() undoes it, after a failure too.
 */
MUST_USE int xrc_srq_join(struct srq *srq, struct xrcd *xrcd, struct cq *cq);
void xrc_srq_leave(struct srq *srq);

/* Takes a request for a receive QP, as hca_receive() does. */
void xrc_receive(struct hca *hca, struct link *from, const struct train *train,
		 const uint8_t *payload);

/* xrc_target.c */

MUST_USE int xrc_qp_create(struct xrcd *xrcd, struct xrc_opening *opening, struct qp **qp);
MUST_USE int xrc_qp_open(struct xrcd *xrcd, uint32_t qpn, struct xrc_opening *opening,
			 struct qp **qp);
void xrc_qp_close(struct qp *qp, struct xrc_opening *opening);
MUST_USE int xrc_qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask);
/* Takes over what other processes have done to it. */
void xrc_qp_refresh(struct qp *qp);
/* Tells the other processes that it is entering the error state. */
void xrc_qp_failed(struct qp *qp);

/* The target's QP, brought up to date, or NULL if the domain has no such QP. */
struct qp *xrc_target_find(struct xrc_domain *domain, uint32_t qpn);
/* `srq` is NULL if the request names none of the domain's. */
void xrc_target_serve(struct qp *qp, struct srq *srq, const struct train *train,
		      const uint8_t *payload);
/* These are for when an SRQ goes, when a handle of the domain does, and when its last one does. */
void xrc_targets_forget_srq(struct xrc_domain *domain, const struct srq *srq);
void xrc_targets_choose_listeners(struct xrc_domain *domain);
void xrc_targets_destroy(struct xrc_domain *domain);
void xrc_targets_visit(struct hca *hca, void (*visit)(struct qp *qp));
