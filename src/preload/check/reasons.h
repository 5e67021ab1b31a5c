/* Why a key, a request or a receive fails, in words. */
#pragma once

#include "transport/qp.h"

struct reason {
	char text[REFUSAL_SIZE + 128];
};

/* "send", "write", "read" ... */
const char *reason_noun(const struct send_wqe *wqe);
/* The same for what needs that right at its target. */
const char *reason_noun_of_access(uint32_t access);

/* Why the responder behind `gate` refuses. Returns false if it would not. */
bool reason_for_denial(struct reason *reason, const struct published *tables,
		       const struct gate *gate, struct remote_range range, uint32_t access);

void reason_for_send(struct reason *reason, const struct qp *qp, const struct send_wqe *wqe,
		     enum ibv_wc_status status);
void reason_for_receive(struct reason *reason, const struct qp *qp, const struct recv_wqe *wqe,
			enum ibv_wc_status status);
