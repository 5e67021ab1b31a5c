/*
 * What RC needs on a link that can lose packets, and does not push back: a window, so that a fast
 * sender does not overrun its peer, and retransmission long before the ACK timer would ask for it.
 * But for the first two, these are called only for a QP that is paced.
 */
#pragma once

#include "transport/qp.h"

static inline bool qp_is_paced(const struct qp *qp)
{
	return qp->link && qp->link->window && qp->type == IBV_QPT_RC;
}

void pacing_init(struct qp *qp);
/* Gives back the QP's share of the window, and stops its timer. */
void pacing_stop(struct qp *qp);

/* If not, an ACK or the QP's turn on the link will run the requester again. */
bool pacing_may_send(struct qp *qp);

/* A request of this many PSNs has left. */
void pacing_sent(struct qp *qp, uint32_t psn, uint32_t packets);
/* The first unacknowledged PSN has moved on from `before`. */
void pacing_acknowledged(struct qp *qp, uint32_t before);
/* The requester has gone back to the first unacknowledged PSN. */
void pacing_went_back(struct qp *qp);
