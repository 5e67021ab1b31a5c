/*
 * A QP's send queue. Five counters run through it, and none overtakes the next:
 *
 *   reclaimed <= oldest <= started <= released <= posted
 *
 * Requests before `oldest` are done, and those before `started` have their PSNs. Only lazy.c holds
 * `released` back. As on a card, the slot of a finished request comes back only when its
 * completion, or a later one, has been polled.
 */
#pragma once

#include "transport/address.h"
#include "transport/window.h"

struct remote_operands {
	uint64_t address;
	uint64_t operand, compare; /* atomics */
	uint32_t rkey;
};

/* Among a request's flags: its status is a fault rule's. */
enum { SEND_WQE_DOOMED = 0x80 };

struct send_wqe {
	uint64_t wr_id;
	uint8_t opcode; /* enum ibv_wr_opcode */
	uint8_t flags;	/* enum ibv_send_flags; once done, SIGNALED says that it has a completion */
	uint8_t status; /* enum ibv_wc_status, for a fault seen while posting */
	uint8_t sge_count;
	uint32_t length;
	uint32_t first_psn, packets;
	uint32_t immediate;  /* as posted; or the key to invalidate */
	uint32_t srq_number; /* 0 but on an XRC QP */
	union {
		struct remote_operands remote;
		struct {
			struct address address;
			uint32_t qpn, qkey;
		} datagram;
		struct window_bind bind;
		uint64_t cq_position; /* once done: its completion's place in the CQ */
	};
	struct ibv_sge sges[]; /* or, with IBV_SEND_INLINE, the data */
};

struct send_queue {
	uint8_t *wqes;
	uint32_t wqe_size, index_mask;
	uint32_t reclaimed, oldest, started, released, posted;
	uint32_t max_wr, max_sge, max_inline;
	bool signals_all;
	bool borrowed; /* `wqes` is not ours to free */
};

MUST_USE int send_queue_init(struct send_queue *queue, const struct ibv_qp_cap *cap,
			     bool signals_all);
void send_queue_finish(struct send_queue *queue);

static inline struct send_wqe *send_queue_at(const struct send_queue *queue, uint32_t counter)
{
	return (struct send_wqe *)(queue->wqes +
				   (size_t)(counter & queue->index_mask) * queue->wqe_size);
}

/* The bytes of it that are in use. */
static inline size_t send_wqe_size(const struct send_wqe *wqe)
{
	return sizeof *wqe +
	       (wqe->flags & IBV_SEND_INLINE ? wqe->length : wqe->sge_count * sizeof *wqe->sges);
}

/* A bit for each enum ibv_wr_opcode that such a QP can do. */
uint32_t send_opcodes_of(const struct qp *qp);

static inline bool send_wqe_is_atomic(const struct send_wqe *wqe)
{
	return wqe->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	       wqe->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Whether data comes back for it. */
static inline bool send_wqe_fetches(const struct send_wqe *wqe)
{
	return wqe->opcode == IBV_WR_RDMA_READ || send_wqe_is_atomic(wqe);
}

static inline bool send_wqe_is_local(const struct send_wqe *wqe)
{
	return wqe->opcode == IBV_WR_BIND_MW || wqe->opcode == IBV_WR_LOCAL_INV;
}

static inline struct send_wqe *send_queue_next(const struct send_queue *queue)
{
	return send_queue_at(queue, queue->posted);
}

/* Appends part of a request's own memory to `span`. Returns false if a key does not allow it. */
MUST_USE bool send_wqe_map(const struct qp *qp, const struct send_wqe *wqe, uint32_t offset,
			   uint32_t length, struct span *span);

/* Carries out a request that acts only on local keys. */
enum ibv_wc_status send_wqe_run_local(struct qp *qp, const struct send_wqe *wqe);

/* Finishes the oldest request, with a completion if it is signalled or has failed. */
void send_queue_complete(struct qp *qp, enum ibv_wc_status status);
void send_queue_flush(struct qp *qp);
/* Forgets every request, without completions. */
void send_queue_clear(struct send_queue *queue);
