/* Receive queues: a QP's own, and shared ones. */
#pragma once

#include "transport/memory.h"

struct recv_wqe {
	uint64_t wr_id;
	uint32_t length; /* of all its entries, up to UINT32_MAX */
	uint32_t sge_count;
	struct ibv_sge sges[];
};

struct recv_queue {
	uint8_t *wqes;
	uint32_t max_wr, max_sge;
	uint32_t first, count;
	uint32_t pd;
	bool borrowed; /* `wqes` is not ours to free */
};

static inline size_t recv_wqe_size(uint32_t sge_count)
{
	return sizeof(struct recv_wqe) + sge_count * sizeof(struct ibv_sge);
}

MUST_USE int recv_queue_init(struct recv_queue *queue, uint32_t pd, uint32_t max_wr,
			     uint32_t max_sge);
void recv_queue_finish(struct recv_queue *queue);

static inline struct recv_wqe *recv_queue_at(const struct recv_queue *queue, uint32_t position)
{
	uint32_t index = queue->first + position;

	if (index >= queue->max_wr)
		index -= queue->max_wr;
	return (struct recv_wqe *)(queue->wqes + index * recv_wqe_size(queue->max_sge));
}

/* Posts one request, not its chain. */
MUST_USE static inline int recv_queue_post(struct recv_queue *queue, const struct ibv_recv_wr *wr)
{
	uint64_t length = 0;

	if (unlikely((uint32_t)wr->num_sge > queue->max_sge))
		return refusal(-EINVAL, "num_sge is %d, and the queue was created for %u",
			       wr->num_sge, queue->max_sge);
	if (unlikely(queue->count == queue->max_wr))
		return refusal(-ENOMEM, "the receive queue is full, with %u requests",
			       queue->count);

	struct recv_wqe *wqe = recv_queue_at(queue, queue->count++);

	wqe->wr_id = wr->wr_id;
	wqe->sge_count = (uint32_t)wr->num_sge;
	for (uint32_t i = 0; i < wqe->sge_count; i++) {
		wqe->sges[i] = wr->sg_list[i];
		length += wr->sg_list[i].length;
	}
	wqe->length = (uint32_t)MIN_OF(length, UINT32_MAX);
	return 0;
}

/* The oldest request, which stays readable until the next post. */
static inline struct recv_wqe *recv_queue_take(struct recv_queue *queue)
{
	struct recv_wqe *wqe = recv_queue_at(queue, 0);

	if (--queue->count == 0 || ++queue->first == queue->max_wr)
		queue->first = 0;
	return wqe;
}

struct srq {
	struct object object;
	struct recv_queue queue;
	uint32_t limit; /* an event comes, once, when fewer requests remain; 0 is unarmed */
	struct ref in_pd;
	struct listener *listener;
	/* Of an XRC one. */
	uint32_t number;
	struct cq *cq;
	struct ref in_xrcd, on_cq;
};

/* Writes back what was granted. */
MUST_USE int srq_create(struct pd *pd, struct ibv_srq_attr *attr, struct listener *listener,
			struct srq **srq);
MUST_USE int srq_modify(struct srq *srq, const struct ibv_srq_attr *attr, uint32_t mask);
/* Fails with -EBUSY while a QP uses it. */
MUST_USE int srq_destroy(struct srq *srq);

/* To be called when a request has been taken. */
static inline void srq_check_limit(struct srq *srq)
{
	if (unlikely(srq->queue.count < srq->limit)) {
		srq->limit = 0;
		srq->listener->async_event(srq->listener, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
}
