/*
 * Memory windows. A bound window is a child of its region. One of type 2 is a type 2B window: it
 * serves only the QP that bound it, and comes loose when that QP is destroyed.
 */
#pragma once

#include "transport/memory.h"

struct mw {
	struct object object;
	struct hca *hca;
	struct ref in_pd, on_region, through_qp;
	enum ibv_mw_type type;
	uint32_t key;
};

/* A bind request names its objects by key, so it is safe to destroy them while it is queued. */
struct window_bind {
	uint32_t window_key; /* any tag */
	uint32_t region_key;
	uint64_t iova, length;
	uint32_t access;
	uint8_t new_tag;
	uint8_t type; /* the enum ibv_mw_type that this way of binding is for */
};

MUST_USE int mw_create(struct pd *pd, enum ibv_mw_type type, struct mw **mw);
void mw_destroy(struct mw *mw);

/* These return whether the request was legal. If not, nothing has changed. */
MUST_USE bool mw_bind(struct qp *qp, const struct window_bind *bind);
MUST_USE bool mw_may_invalidate(const struct qp *qp, uint32_t key, bool by_peer);

/* mw_may_invalidate() has allowed it. */
void mw_invalidate(struct hca *hca, uint32_t key);

/* Invalidates the windows that were bound through a QP. */
void mw_unbind_all(struct qp *qp);
