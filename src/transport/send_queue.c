#include "transport/send_queue.h"

#include <stdlib.h>

#include "transport/posting.h"

enum {
	ON_IWARP = 1, /* no QP type has the number 0 */
	ON_RC = 1 << IBV_QPT_RC,
	ON_CONNECTED = ON_RC | 1 << IBV_QPT_UC,
	ON_ALL = ON_CONNECTED | 1 << IBV_QPT_UD,
};

static const struct {
	uint8_t qp_types;
	uint8_t completion; /* enum ibv_wc_opcode */
} opcodes[] = {
	[IBV_WR_SEND] = { ON_ALL | ON_IWARP, IBV_WC_SEND },
	[IBV_WR_SEND_WITH_IMM] = { ON_ALL, IBV_WC_SEND },
	[IBV_WR_SEND_WITH_INV] = { ON_CONNECTED | ON_IWARP, IBV_WC_SEND },
	[IBV_WR_RDMA_WRITE] = { ON_CONNECTED | ON_IWARP, IBV_WC_RDMA_WRITE },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { ON_CONNECTED, IBV_WC_RDMA_WRITE },
	[IBV_WR_RDMA_READ] = { ON_RC | ON_IWARP, IBV_WC_RDMA_READ },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { ON_RC, IBV_WC_COMP_SWAP },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { ON_RC, IBV_WC_FETCH_ADD },
	[IBV_WR_LOCAL_INV] = { ON_CONNECTED | ON_IWARP, IBV_WC_LOCAL_INV },
	[IBV_WR_BIND_MW] = { ON_CONNECTED | ON_IWARP, IBV_WC_BIND_MW },
};

int send_queue_init(struct send_queue *queue, const struct ibv_qp_cap *cap, bool signals_all)
{
	uint32_t slots = round_up_to_power_of_two(cap->max_send_wr);
	size_t data_size = MAX_OF(cap->max_send_sge * sizeof(struct ibv_sge), cap->max_inline_data);

	*queue = (struct send_queue){
		.wqe_size = (uint32_t)align_up(sizeof(struct send_wqe) + data_size,
					       _Alignof(struct send_wqe)),
		.index_mask = slots - 1,
		.max_wr = cap->max_send_wr,
		.max_sge = cap->max_send_sge,
		.max_inline = cap->max_inline_data,
		.signals_all = signals_all,
	};
	queue->wqes = reallocarray(NULL, slots, queue->wqe_size);
	return queue->wqes ? 0 : -ENOMEM;
}

void send_queue_finish(struct send_queue *queue)
{
	if (!queue->borrowed)
		free(queue->wqes);
	*queue = (struct send_queue){ 0 };
}

uint32_t send_opcodes_of(const struct qp *qp)
{
	uint32_t kind = qp_is_iwarp(qp) ? ON_IWARP : 1U << qp->type, valid = 0;

	for (size_t opcode = 0; opcode < ARRAY_SIZE(opcodes); opcode++)
		if (opcodes[opcode].qp_types & kind)
			valid |= 1U << opcode;
	if (!device_has(&qp->hca->info, FEATURE_ATOMICS))
		valid &= ~(1U << IBV_WR_ATOMIC_CMP_AND_SWP | 1U << IBV_WR_ATOMIC_FETCH_AND_ADD);
	if (!device_has(&qp->hca->info, FEATURE_WINDOWS))
		valid &= ~(1U << IBV_WR_BIND_MW);
	return valid;
}

static void reclaim(struct send_queue *queue, const struct cq *cq)
{
	for (uint32_t i = queue->reclaimed; i != queue->oldest; i++) {
		const struct send_wqe *wqe = send_queue_at(queue, i);

		if (!(wqe->flags & IBV_SEND_SIGNALED))
			continue;
		if (wqe->cq_position > cq->polled)
			break;
		queue->reclaimed = i + 1;
	}
}

int send_queue_make_room(struct qp *qp, uint32_t count)
{
	struct send_queue *queue = &qp->sq;

	if (unlikely(qp->state < IBV_QPS_RTS))
		return refusal(-EINVAL, "the QP is in %s, and sends only from RTS on",
			       qp_state_name(qp->state));
	reclaim(queue, qp->send_cq);
	if (send_queue_has_room(queue, count))
		return 0;
	OBSERVE(qp->hca, send_queue_full, qp);
	return refusal(-ENOMEM,
		       "the send queue's %u places come back only as completions are polled",
		       queue->max_wr);
}

COLD static void ask_about_failure(struct qp *qp, struct send_wqe *wqe)
{
	if (!qp_can_send(qp) || wqe->status != IBV_WC_SUCCESS)
		return;
	wqe->status = (uint8_t)hca_failure_at(qp->hca, TAP_AT_COMPLETION);
	if (wqe->status != IBV_WC_SUCCESS)
		wqe->flags |= SEND_WQE_DOOMED;
}

void send_queue_commit_with_care(struct qp *qp)
{
	if (hca_is_tapped(qp->hca, TAP_BIT(TAP_AT_COMPLETION)))
		ask_about_failure(qp, send_queue_next(&qp->sq));
	qp->sq.posted++;
	OBSERVE(qp->hca, posted, qp, qp->sq.posted - 1);
	if (unlikely(qp->state == IBV_QPS_SQE || qp->state == IBV_QPS_ERR))
		send_queue_flush(qp);
	else if (unlikely(qp->hca->lazy))
		lazy_hold_request(qp);
	else
		qp->sq.released++;
}

bool send_wqe_map(const struct qp *qp, const struct send_wqe *wqe, uint32_t offset, uint32_t length,
		  struct span *span)
{
	if (wqe->flags & IBV_SEND_INLINE) {
		span_append(span, (const uint8_t *)wqe->sges + offset, length);
		return true;
	}
	return keys_map(qp->hca, qp->pd, wqe->sges, offset, length,
			send_wqe_fetches(wqe) ? IBV_ACCESS_LOCAL_WRITE : 0, span);
}

enum ibv_wc_status send_wqe_run_local(struct qp *qp, const struct send_wqe *wqe)
{
	if (wqe->opcode == IBV_WR_BIND_MW)
		return mw_bind(qp, &wqe->bind) ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR;
	if (!mw_may_invalidate(qp, wqe->immediate, false))
		return IBV_WC_MW_BIND_ERR;
	mw_invalidate(qp->hca, wqe->immediate);
	return IBV_WC_SUCCESS;
}

static void count_completion(struct published *tables, const struct send_wqe *wqe,
			     enum ibv_wc_status status)
{
	struct transport_counters *counters = &tables->counters;

	if (unlikely(status != IBV_WC_SUCCESS)) {
		count_failure(tables, status);
	} else if (likely(opcodes[wqe->opcode].completion == IBV_WC_SEND)) {
		counters->sent_messages++;
		counters->sent_bytes += wqe->length;
	} else if (opcodes[wqe->opcode].completion == IBV_WC_RDMA_WRITE) {
		counters->sent_messages++;
		counters->sent_bytes += wqe->length;
		counters->writes++;
		counters->written_bytes += wqe->length;
	} else if (send_wqe_fetches(wqe)) {
		counters->sent_messages++;
		counters->read_bytes += wqe->length;
		++*(send_wqe_is_atomic(wqe) ? &counters->atomics : &counters->reads);
	}
}

void send_queue_complete(struct qp *qp, enum ibv_wc_status status)
{
	struct send_queue *queue = &qp->sq;
	struct send_wqe *wqe = send_queue_at(queue, queue->oldest);
	bool failed = status != IBV_WC_SUCCESS;
	struct cq *cq = qp->send_cq;

	OBSERVE(qp->hca, completed, qp, queue->oldest, status);
	if (queue->started == queue->oldest++)
		queue->started++;
	count_completion(qp->hca->tables, wqe, status);
	if (!failed && !(wqe->flags & IBV_SEND_SIGNALED))
		return;

	*cq_add(cq) = (struct ibv_wc){ .wr_id = wqe->wr_id,
				       .status = status,
				       .opcode = opcodes[wqe->opcode].completion,
				       .byte_len = failed ? 0 : wqe->length,
				       .qp_num = qp->qpn };
	wqe->flags |= IBV_SEND_SIGNALED;
	wqe->cq_position = cq->polled + cq->count;
	cq_notify(cq, failed);
}

void send_queue_flush(struct qp *qp)
{
	qp->sq.released = qp->sq.posted;
	while (qp->sq.oldest != qp->sq.posted)
		send_queue_complete(qp, IBV_WC_WR_FLUSH_ERR);
}

void send_queue_clear(struct send_queue *queue)
{
	queue->reclaimed = queue->oldest = queue->started = queue->released = queue->posted = 0;
}
