/* Completion timestamps. The adapter's clock is the machine's monotonic one, in nanoseconds. */
#include <sched.h>
#include <time.h>

#include "base/os.h"
#include "preload/verbs/face.h"

static struct face_cq *face_of(struct ibv_cq_ex *cq)
{
	return face_cq_of(ibv_cq_ex_to_cq(cq));
}

static bool take_stamped(struct face_cq *face, bool *should_yield)
{
	struct adapter *adapter = face->handle.adapter;
	struct cq *cq = face->cq;

	adapter_enter_fast(adapter);
	*should_yield = adapter_poll(adapter, cq->count);
	if (cq->count)
		face->current_ns = cq->stamps_ns[cq->first];

	bool taken = cq_poll(cq, MIN_OF(cq->count, 1), &face->current);

	adapter_leave_fast(adapter);
	return taken;
}

/* As in ibv_poll_cq(), the last look comes after yielding. */
static int next_poll(struct ibv_cq_ex *extended)
{
	struct face_cq *face = face_of(extended);
	bool should_yield;

	if (verb_fault(face->handle.adapter, ibv_poll_cq))
		return errno;

	bool taken = take_stamped(face, &should_yield);

	if (!taken && should_yield) {
		sched_yield();
		taken = take_stamped(face, &should_yield);
	}
	if (!taken)
		return ENOENT;
	if (hca_is_tapped(&face->handle.adapter->hca, TAP_BIT(TAP_AT_RECEIVE)))
		receives_face_rules(face, &face->current, 1);
	extended->wr_id = face->current.wr_id;
	extended->status = face->current.status;
	return 0;
}

static uint64_t read_completion_ts(struct ibv_cq_ex *cq)
{
	return face_of(cq)->current_ns;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *cq)
{
	uint64_t age_ns = os_now_ns() - face_of(cq)->current_ns;
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	return (uint64_t)wall.tv_sec * NS_PER_S + (uint64_t)wall.tv_nsec - age_ns;
}

void cq_set_timestamp_ops(struct ibv_cq_ex *cq)
{
	cq->next_poll = next_poll;
	cq->read_completion_ts = read_completion_ts;
	cq->read_completion_wallclock_ns = read_completion_wallclock_ns;
}

int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	if (LACKS(device_info_of(context->device), TIMESTAMPS))
		return verb_result(-EOPNOTSUPP);
	if (values->comp_mask & ~(uint32_t)IBV_VALUES_MASK_RAW_CLOCK)
		return verb_result(refusal(-EINVAL, "comp_mask asks for more than the raw clock"));
	/* Cards put all their ticks in tv_nsec, and programs read only that. */
	if (values->comp_mask)
		values->raw_clock = (struct timespec){ .tv_nsec = (long)os_now_ns() };
	return 0;
}
