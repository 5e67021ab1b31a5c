#include "transport/recv_queue.h"

#include <stdlib.h>

#include "transport/xrc.h"

static const struct object_type srq_type = { "SRQ", object_free_allocation };

int recv_queue_init(struct recv_queue *queue, uint32_t pd, uint32_t max_wr, uint32_t max_sge)
{
	*queue = (struct recv_queue){ .pd = pd, .max_wr = max_wr, .max_sge = max_sge };
	if (!max_wr)
		return 0;
	queue->wqes = reallocarray(NULL, max_wr, recv_wqe_size(max_sge));
	return queue->wqes ? 0 : -ENOMEM;
}

void recv_queue_finish(struct recv_queue *queue)
{
	if (!queue->borrowed)
		free(queue->wqes);
	*queue = (struct recv_queue){ 0 };
}

int srq_create(struct pd *pd, struct ibv_srq_attr *attr, struct listener *listener,
	       struct srq **created)
{
	struct hca *hca = pd->hca;
	const struct device_limits *limits = &hca->info.limits;
	struct srq *srq;

	if (!attr->max_wr)
		return refusal(-EINVAL, "max_wr is 0");
	if (EXCEEDS(attr, max_wr, limits, max_srq_wr) ||
	    EXCEEDS(attr, max_sge, limits, max_srq_sge))
		return -EINVAL;
	if (HCA_IS_OUT_OF(hca, srq) || !(srq = calloc(1, sizeof *srq)))
		return -ENOMEM;

	int error = recv_queue_init(&srq->queue, pd->object.number, attr->max_wr,
				    MAX_OF(attr->max_sge, 1));

	if (!error)
		error = object_attach(&srq->in_pd, &pd->object, &srq->object, "domain");
	if (error) {
		recv_queue_finish(&srq->queue);
		free(srq);
		return error;
	}
	object_init(&srq->object, &srq_type, &hca->objects, ++hca->last_number);
	srq->listener = listener;
	hca->count.srq++;
	attr->max_sge = srq->queue.max_sge;
	*created = srq;
	return 0;
}

static int resize(struct recv_queue *queue, uint32_t max_wr)
{
	struct recv_queue resized;
	int error = recv_queue_init(&resized, queue->pd, max_wr, queue->max_sge);

	if (error)
		return error;
	for (; resized.count < queue->count; resized.count++)
		memcpy(recv_queue_at(&resized, resized.count), recv_queue_at(queue, resized.count),
		       recv_wqe_size(queue->max_sge));
	recv_queue_finish(queue);
	*queue = resized;
	return 0;
}

int srq_modify(struct srq *srq, const struct ibv_srq_attr *attr, uint32_t mask)
{
	uint32_t max_wr = mask & IBV_SRQ_MAX_WR ? attr->max_wr : srq->queue.max_wr;
	uint32_t limit = mask & IBV_SRQ_LIMIT ? attr->srq_limit : srq->limit;

	if ((mask & IBV_SRQ_MAX_WR) && LACKS(&pd_of(&srq->in_pd)->hca->info, SRQ_RESIZE))
		return -EINVAL;
	if (srq->object.dying || (mask & ~(uint32_t)(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) || !max_wr ||
	    max_wr > pd_of(&srq->in_pd)->hca->info.limits.max_srq_wr || max_wr < srq->queue.count ||
	    limit > max_wr)
		return refusal(-EINVAL,
			       "max_wr (%u) must be within max_srq_wr, and hold both the limit "
			       "(%u) and the %u requests that are posted",
			       max_wr, limit, srq->queue.count);

	int error = max_wr == srq->queue.max_wr ? 0 : resize(&srq->queue, max_wr);

	if (!error)
		srq->limit = limit;
	return error;
}

int srq_destroy(struct srq *srq)
{
	if (object_has_children(&srq->object))
		return -EBUSY;
	if (srq->in_xrcd.target)
		xrc_srq_leave(srq);
	pd_of(&srq->in_pd)->hca->count.srq--;
	recv_queue_finish(&srq->queue);
	object_release(&srq->in_pd);
	object_destroy(&srq->object);
	return 0;
}
