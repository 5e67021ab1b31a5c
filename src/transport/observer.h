/* What the transport shows to `--check`. No callback changes anything in it. */
#pragma once

#include "transport/published.h"

struct cq;
struct qp;
struct recv_wqe;
struct send_wqe;
struct terminate;

struct observer {
	/* `place` is the request's counter in the send queue. */
	void (*posted)(struct qp *qp, uint32_t place);
	/* Under --lazy, its buffers are about to be read. */
	void (*released)(struct qp *qp, uint32_t place);
	void (*completed)(struct qp *qp, uint32_t place, enum ibv_wc_status status);
	void (*receive_failed)(struct qp *qp, const struct recv_wqe *wqe,
			       enum ibv_wc_status status);
	void (*found_no_receive)(struct qp *qp);
	/* The peer has asked for `access` to `range`, and gate_admit() has said no. */
	void (*denied)(const struct qp *qp, struct remote_range range, uint32_t access);
	void (*terminated)(struct qp *qp, const struct terminate *terminate, bool by_peer);
	void (*send_queue_full)(struct qp *qp);
	void (*overflowed)(struct cq *cq);
};

#define OBSERVE(hca, what, ...)                                                                    \
	do {                                                                                       \
		if (unlikely((hca)->observer))                                                     \
			(hca)->observer->what(__VA_ARGS__);                                        \
	} while (0)
