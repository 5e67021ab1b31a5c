/*
 * Completion queues. One that overflows is broken for good: it keeps what it has, takes no more,
 * and its QPs fail.
 */
#pragma once

#include "transport/hca.h"

enum cq_arming { CQ_UNARMED, CQ_ARMED_SOLICITED, CQ_ARMED };

struct cq {
	struct object object;
	struct ibv_wc *entries;
	uint32_t capacity;
	uint32_t first, count;
	uint64_t polled; /* entries taken so far, by which a send queue learns what it may reuse */
	enum cq_arming arming;
	bool seen_empty;    /* by the last poll, and there has been no event since */
	bool has_solicited; /* since then */
	bool overflowed;
	bool has_detour; /* it has overflowed or has stamps, so cq_add() needs one test for both */
	bool borrowed;	 /* `entries` is not ours to free */
	bool ignores_overrun; /* loses what does not fit, and carries on */
	struct hca *hca;
	uint64_t *stamps_ns; /* when each entry was added, or NULL */
	struct listener *listener;
	struct timer overflow_timer;
	struct ibv_wc lost; /* where an entry goes that does not fit */
};

MUST_USE int cq_create(struct hca *hca, uint32_t capacity, struct listener *listener,
		       struct cq **cq);
MUST_USE int cq_resize(struct cq *cq, uint32_t capacity);
/* Fails with -EBUSY while a QP uses it. */
MUST_USE int cq_destroy(struct cq *cq);

/*
 * The next completion raises one event, and so does one that has come since the program saw the
 * queue empty. Arming for all completions wins over solicited ones.
 */
void cq_arm(struct cq *cq, bool solicited_only);

/* Takes away the entries of a QP that is reset or destroyed. */
void cq_purge(struct cq *cq, uint32_t qpn);

/* Makes a new queue note the time of each entry. */
MUST_USE int cq_keep_stamps(struct cq *cq);

struct ibv_wc *cq_add_by_detour(struct cq *cq);

/* Adds an entry, which the caller fills in before it calls cq_notify(). */
static inline struct ibv_wc *cq_add(struct cq *cq)
{
	if (unlikely(cq->count == cq->capacity || cq->has_detour))
		return cq_add_by_detour(cq);

	uint32_t index = cq->first + cq->count++;

	return &cq->entries[index < cq->capacity ? index : index - cq->capacity];
}

/* An error counts as solicited. */
static inline void cq_notify(struct cq *cq, bool solicited)
{
	cq->has_solicited |= solicited;
	if (unlikely(cq->arming) && (solicited || cq->arming == CQ_ARMED)) {
		cq->arming = CQ_UNARMED;
		cq->seen_empty = false;
		cq->listener->completion_event(cq->listener);
	}
}

static inline uint32_t cq_poll(struct cq *cq, uint32_t most, struct ibv_wc *out)
{
	if (unlikely(cq->hca->lazy))
		lazy_before_poll(cq, most);

	uint32_t taken = MIN_OF(most, cq->count);

	for (uint32_t i = 0; i < taken; i++) {
		out[i] = cq->entries[cq->first];
		/* Starting over when empty keeps a large, lightly used queue out of the cache. */
		if (--cq->count == 0 || ++cq->first == cq->capacity)
			cq->first = 0;
	}
	cq->polled += taken;
	cq->seen_empty = !cq->count;
	cq->has_solicited = false;
	return taken;
}
