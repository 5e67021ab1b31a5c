#include "transport/cq.h"

#include <stdlib.h>

#include "transport/qp.h"

static const struct object_type cq_type = { "CQ", object_free_allocation };

/* Runs from a timer because an overflow is found in the midst of some QP's work. */
static void fail_users(struct timer *timer)
{
	struct cq *cq = container_of(timer, struct cq, overflow_timer);

	list_for_each(ref, &cq->object.children, struct ref, link) {
		struct qp *qp = qp_of_object(ref->holder);

		if (qp && qp->state != IBV_QPS_ERR && qp->state != IBV_QPS_RESET) {
			qp_raise(qp, IBV_EVENT_QP_FATAL);
			qp_enter_error(qp);
		}
	}
}

int cq_create(struct hca *hca, uint32_t capacity, struct listener *listener, struct cq **created)
{
	struct cq *cq;

	if (HCA_IS_OUT_OF(hca, cq) || !(cq = calloc(1, sizeof *cq)))
		return -ENOMEM;
	cq->hca = hca;

	int error = cq_resize(cq, capacity);

	if (error) {
		free(cq);
		return error;
	}
	object_init(&cq->object, &cq_type, &hca->objects, ++hca->last_number);
	timer_init(&cq->overflow_timer, fail_users);
	cq->listener = listener;
	hca->count.cq++;
	*created = cq;
	return 0;
}

static void free_entries(struct cq *cq)
{
	if (!cq->borrowed)
		free(cq->entries);
	cq->borrowed = false;
	free(cq->stamps_ns);
}

int cq_resize(struct cq *cq, uint32_t capacity)
{
	if (cq->object.dying || !capacity || capacity > cq->hca->info.limits.max_cqe ||
	    capacity < cq->count)
		return refusal(-EINVAL,
			       "cqe is %u, and must be from %u to the adapter's max_cqe, %u",
			       capacity, MAX_OF(cq->count, 1), cq->hca->info.limits.max_cqe);

	struct ibv_wc *entries = reallocarray(NULL, capacity, sizeof *entries);
	uint64_t *stamps_ns =
		cq->stamps_ns ? reallocarray(NULL, capacity, sizeof *stamps_ns) : NULL;

	if (!entries || (cq->stamps_ns && !stamps_ns)) {
		free(entries);
		free(stamps_ns);
		return -ENOMEM;
	}
	for (uint32_t i = 0; i < cq->count; i++) {
		entries[i] = cq->entries[(cq->first + i) % cq->capacity];
		if (stamps_ns)
			stamps_ns[i] = cq->stamps_ns[(cq->first + i) % cq->capacity];
	}
	free_entries(cq);
	cq->entries = entries;
	cq->stamps_ns = stamps_ns;
	cq->capacity = capacity;
	cq->first = 0;
	return 0;
}

int cq_destroy(struct cq *cq)
{
	if (object_has_children(&cq->object))
		return -EBUSY;
	cq->hca->host->stop_timer(cq->hca, &cq->overflow_timer);
	cq->hca->count.cq--;
	free_entries(cq);
	cq->count = 0;
	object_destroy(&cq->object);
	return 0;
}

/* Older entries close the gaps, so that no place that a send queue has noted comes too late. */
void cq_purge(struct cq *cq, uint32_t qpn)
{
	uint32_t gone = 0;

	for (uint32_t i = cq->count; i-- > 0;) {
		uint32_t from = (cq->first + i) % cq->capacity, to = (from + gone) % cq->capacity;

		if (cq->entries[from].qp_num == qpn) {
			gone++;
		} else if (gone) {
			cq->entries[to] = cq->entries[from];
			if (cq->stamps_ns)
				cq->stamps_ns[to] = cq->stamps_ns[from];
		}
	}
	cq->first = (cq->first + gone) % cq->capacity;
	cq->count -= gone;
	cq->polled += gone;
}

void cq_arm(struct cq *cq, bool solicited_only)
{
	if (cq->arming != CQ_ARMED)
		cq->arming = solicited_only ? CQ_ARMED_SOLICITED : CQ_ARMED;
	if (cq->seen_empty && cq->count)
		cq_notify(cq, cq->has_solicited);
}

static void overflow(struct cq *cq)
{
	if (cq->ignores_overrun)
		return;
	if (!cq->overflowed) {
		OBSERVE(cq->hca, overflowed, cq);
		cq->listener->async_event(cq->listener, IBV_EVENT_CQ_ERR);
	}
	cq->overflowed = cq->has_detour = true;
	cq->hca->host->start_timer(cq->hca, &cq->overflow_timer, 0);
}

int cq_keep_stamps(struct cq *cq)
{
	cq->stamps_ns = reallocarray(NULL, cq->capacity, sizeof *cq->stamps_ns);
	cq->has_detour = true;
	return cq->stamps_ns ? 0 : -ENOMEM;
}

COLD struct ibv_wc *cq_add_by_detour(struct cq *cq)
{
	if (cq->count == cq->capacity || cq->overflowed) {
		overflow(cq);
		return &cq->lost;
	}

	uint32_t index = (cq->first + cq->count++) % cq->capacity;

	cq->stamps_ns[index] = cq->hca->host->now_ns(cq->hca);
	return &cq->entries[index];
}
