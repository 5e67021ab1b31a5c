#include "traffic.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

/* In the id of a work request, beside its number on its queue. */
#define RECEIVE_WORK (UINT64_C(1) << 32)

#define expect(traffic, wc, condition)                                                             \
	((condition) ? (void)0 : fail_completion(traffic, wc, "not " #condition))

_Noreturn static void fail_completion(const struct traffic *traffic, const struct ibv_wc *wc,
				      const char *why)
{
	fail("%016" PRIx64 ": %s: id %" PRIx64
	     ", %s, opcode %d, %u bytes, after %u of %u sends and "
	     "%u of %u receives",
	     traffic->script.name, why, wc->wr_id, ibv_wc_status_str(wc->status), wc->opcode,
	     wc->byte_len, traffic->sends_done, traffic->sends_posted, traffic->receives_done,
	     traffic->receives_posted);
}

static enum side peer_side(const struct traffic *traffic)
{
	return traffic->side == DIALLER ? ACCEPTOR : DIALLER;
}

static size_t both_targets(const struct traffic *traffic)
{
	return 2 * (size_t)traffic->script.target_size;
}

static size_t target_of_round(const struct traffic *traffic, uint32_t round)
{
	return round % 2 * (size_t)traffic->script.target_size;
}

static size_t slot(const struct traffic *traffic, uint32_t index)
{
	return index * ((size_t)traffic->script.largest + PARCEL_OVERHEAD);
}

static struct parcel parcel_at(struct traffic *traffic, uint8_t *memory, uint32_t length,
			       bool whole)
{
	const bool cut = !whole && one_in(traffic->rng, 2);

	return (struct parcel){ memory, length, cut ? rng_below(traffic->rng, length + 1) : 0 };
}

static void expect_round(struct traffic *traffic)
{
	const uint32_t round = traffic->rounds_expected++;

	for (uint32_t i = 0; i < script_steps(&traffic->script, peer_side(traffic), round); i++) {
		const struct step step =
			script_step(&traffic->script, peer_side(traffic), round, i);

		if (!step_takes_receive(&step))
			continue;

		const uint32_t number = traffic->receives_posted++, index = number % RECEIVE_DEPTH;
		struct request *receive = &traffic->receives[index];
		struct ibv_sge entries[2];
		struct ibv_recv_wr *bad,
			wr = { .wr_id = RECEIVE_WORK | number, .sg_list = entries };

		receive->step = step;
		if (traffic->pool)
			continue;
		receive->parcel = parcel_at(traffic, traffic->inbox + slot(traffic, index),
					    step_is_send(&step) ? step.length : 0, false);
		wr.num_sge = parcel_prepare(&receive->parcel, traffic->buffers_mr->lkey, entries);
		must(!ibv_post_recv(traffic->qp, &wr, &bad));
	}
}

void traffic_open(struct traffic *traffic)
{
	const size_t targets = both_targets(traffic);
	const size_t buffers = slot(traffic, MOST_STEPS + RECEIVE_DEPTH);
	struct ibv_pd *pd = traffic->qp->pd;

	traffic->size = 4 * targets + buffers + slot(traffic, MOST_STEPS + 1);
	traffic->memory = mmap(NULL, traffic->size, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	must(traffic->memory != MAP_FAILED);
	traffic->targets = traffic->memory;
	traffic->own_model = traffic->targets + targets;
	traffic->peer_model = traffic->own_model + targets;
	traffic->revoked_targets = traffic->peer_model + targets;
	traffic->outbox = traffic->revoked_targets + targets;
	traffic->inbox = traffic->outbox + slot(traffic, MOST_STEPS);
	traffic->answers = traffic->outbox + buffers;
	traffic->scratch = traffic->answers + slot(traffic, MOST_STEPS);
	script_fill_targets(&traffic->script, traffic->side, traffic->own_model);
	script_fill_targets(&traffic->script, peer_side(traffic), traffic->peer_model);
	memcpy(traffic->targets, traffic->own_model, targets);
	must(traffic->buffers_mr =
		     ibv_reg_mr(pd, traffic->outbox, buffers, IBV_ACCESS_LOCAL_WRITE));
	must(traffic->targets_mr = ibv_reg_mr(
		     pd, traffic->targets, targets,
		     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
			     (board->plan.iwarp ? 0 : IBV_ACCESS_REMOTE_ATOMIC)));
	expect_round(traffic);
}

void traffic_revoke(struct traffic *traffic)
{
	must(!ibv_dereg_mr(traffic->targets_mr));
	traffic->targets_mr = NULL;
	memcpy(traffic->revoked_targets, traffic->targets, both_targets(traffic));
}

void traffic_close(struct traffic *traffic)
{
	if (traffic->targets_mr)
		must(!ibv_dereg_mr(traffic->targets_mr));
	else
		expect_bytes(traffic->targets, traffic->revoked_targets, both_targets(traffic),
			     traffic->script.name, "a deregistered region");
	must(!ibv_dereg_mr(traffic->buffers_mr));
	must(!munmap(traffic->memory, traffic->size));
}

struct remote_targets traffic_own_targets(const struct traffic *traffic)
{
	return (struct remote_targets){ (uintptr_t)traffic->targets, traffic->targets_mr->rkey };
}

/* Without a fence, a request may change what an earlier read or atomic has yet to fetch. */
static bool needs_fence(const struct traffic *traffic, uint32_t index)
{
	const struct step *step = &traffic->sends[index].step;

	if (!step_is_write(step) && !step_is_atomic(step))
		return false;
	for (uint32_t i = 0; i < index; i++) {
		const struct step *earlier = &traffic->sends[i].step;

		if (step_fetches(earlier) && earlier->offset < step->offset + step->length &&
		    step->offset < earlier->offset + earlier->length)
			return true;
	}
	return false;
}

/* Also notes the answer that the step must get, and brings the model of the peer up to date. */
static void aim(struct traffic *traffic, uint32_t index, struct ibv_send_wr *wr)
{
	const struct step *step = &traffic->sends[index].step;
	const size_t target = target_of_round(traffic, traffic->rounds_begun);
	const uint64_t address = traffic->peer.address + target + step->offset;
	uint8_t *answer = traffic->answers + slot(traffic, index);
	uint64_t word;

	if (step_fetches(step))
		memcpy(answer, traffic->peer_model + target + step->offset, step->length);
	step_apply(step, traffic->peer_model + target);
	if (!step_is_atomic(step)) {
		wr->wr.rdma.remote_addr = address;
		wr->wr.rdma.rkey = traffic->peer.rkey;
		return;
	}
	memcpy(&word, answer, sizeof word);
	wr->wr.atomic.remote_addr = address;
	wr->wr.atomic.rkey = traffic->peer.rkey;
	wr->wr.atomic.swap = step->value;
	wr->wr.atomic.compare_add = step->opcode == IBV_WR_ATOMIC_CMP_AND_SWP
					    ? step_comparand(step, word)
					    : step->value;
}

static struct ibv_send_wr prepare_send(struct traffic *traffic, uint32_t index,
				       struct ibv_sge entries[2])
{
	const struct step step =
		script_step(&traffic->script, traffic->side, traffic->rounds_begun, index);
	const bool one_piece = step_is_atomic(&step) || (step_fetches(&step) && board->plan.iwarp);
	struct request *send = &traffic->sends[index];
	struct ibv_send_wr wr = { .wr_id = traffic->sends_posted++,
				  .sg_list = entries,
				  .opcode = step.opcode,
				  .imm_data = (uint32_t)step.value };

	send->step = step;
	send->signalled = step.is_mark || one_in(traffic->rng, 2);
	send->parcel =
		parcel_at(traffic, traffic->outbox + slot(traffic, index), step.length, one_piece);
	wr.num_sge = parcel_prepare(&send->parcel, traffic->buffers_mr->lkey, entries);
	if (!step_fetches(&step)) {
		fill_bytes(traffic->scratch, step.length, step.value);
		parcel_store(&send->parcel, traffic->scratch);
		if (step.length <= MOST_INLINE && one_in(traffic->rng, 2))
			wr.send_flags |= IBV_SEND_INLINE;
	}
	if (send->signalled)
		wr.send_flags |= IBV_SEND_SIGNALED;
	if (needs_fence(traffic, index))
		wr.send_flags |= IBV_SEND_FENCE;
	if (!step_is_send(&step))
		aim(traffic, index, &wr);
	return wr;
}

/* In chains of random length. */
static void begin_round(struct traffic *traffic)
{
	const uint32_t count = script_steps(&traffic->script, traffic->side, traffic->rounds_begun);
	struct ibv_send_wr wrs[MOST_STEPS], *chain = wrs, *bad;
	struct ibv_sge entries[MOST_STEPS][2];

	traffic->round_start = traffic->sends_posted;
	for (uint32_t i = 0; i < count; i++) {
		wrs[i] = prepare_send(traffic, i, entries[i]);
		if (i + 1 < count && one_in(traffic->rng, 2)) {
			wrs[i].next = &wrs[i + 1];
			continue;
		}
		must(!ibv_post_send(traffic->qp, chain, &bad));
		chain = &wrs[i + 1];
	}
	traffic->rounds_begun++;
}

void traffic_advance(struct traffic *traffic)
{
	const uint32_t next = traffic->rounds_begun;

	if (traffic->sends_done != traffic->sends_posted || next == traffic->script.rounds)
		return;
	if (traffic->rounds_expected == next)
		expect_round(traffic);
	if (traffic->marks < next)
		return;
	if (!traffic->tardy && next + 1 < traffic->script.rounds)
		expect_round(traffic);
	begin_round(traffic);
}

static enum ibv_wc_opcode completion_opcode(const struct step *step)
{
	switch (step->opcode) {
	case IBV_WR_RDMA_READ:
		return IBV_WC_RDMA_READ;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return IBV_WC_FETCH_ADD;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return IBV_WC_COMP_SWAP;
	default:
		return step_is_send(step) ? IBV_WC_SEND : IBV_WC_RDMA_WRITE;
	}
}

static void send_succeeded(struct traffic *traffic)
{
	const uint32_t index = traffic->sends_done - traffic->round_start;
	const struct request *send = &traffic->sends[index];

	if (step_fetches(&send->step))
		parcel_expect(&send->parcel, traffic->answers + slot(traffic, index),
			      send->step.length, traffic->script.name, "what was fetched");
	traffic->sends_good++;
}

/* Unsignalled requests are passed over when they succeed, and never otherwise. */
static void complete_send(struct traffic *traffic, const struct ibv_wc *wc)
{
	if (wc->wr_id < traffic->sends_done || wc->wr_id >= traffic->sends_posted)
		fail_completion(traffic, wc, "doubled completion");
	for (; traffic->sends_done < wc->wr_id; traffic->sends_done++) {
		if (traffic->sends_failed ||
		    traffic->sends[traffic->sends_done - traffic->round_start].signalled)
			fail_completion(traffic, wc, "lost completion");
		send_succeeded(traffic);
	}

	const struct request *send = &traffic->sends[traffic->sends_done - traffic->round_start];

	expect(traffic, wc, !traffic->sends_failed || wc->status == IBV_WC_WR_FLUSH_ERR);
	if (wc->status == IBV_WC_SUCCESS) {
		expect(traffic, wc, send->signalled);
		expect(traffic, wc, wc->opcode == completion_opcode(&send->step));
		expect(traffic, wc,
		       !step_fetches(&send->step) || wc->byte_len == send->step.length);
		send_succeeded(traffic);
	} else {
		expect(traffic, wc,
		       wc->status == IBV_WC_WR_FLUSH_ERR || wc->status == IBV_WC_RETRY_EXC_ERR ||
			       wc->status == IBV_WC_REM_ACCESS_ERR);
		traffic->sends_failed = true;
	}
	traffic->sends_done++;
}

/* Everything that the peer posted before its mark must be in place. */
static void take_mark(struct traffic *traffic)
{
	const uint32_t round = traffic->marks++;
	const size_t target = target_of_round(traffic, round);

	for (uint32_t i = 0; i < script_steps(&traffic->script, peer_side(traffic), round); i++) {
		const struct step step =
			script_step(&traffic->script, peer_side(traffic), round, i);

		step_apply(&step, traffic->own_model + target);
	}
	expect_bytes(traffic->targets + target, traffic->own_model + target,
		     traffic->script.target_size, traffic->script.name, "a target");
}

static void check_arrival(struct traffic *traffic, const struct ibv_wc *wc, const struct step *step,
			  const struct parcel *parcel)
{
	const uint32_t length = step_is_send(step) ? step->length : 0;

	expect(traffic, wc, !traffic->receives_failed);
	expect(traffic, wc,
	       wc->opcode == (step_is_send(step) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM));
	expect(traffic, wc, wc->byte_len == step->length);
	expect(traffic, wc, !!(wc->wc_flags & IBV_WC_WITH_IMM) == step_has_immediate(step));
	expect(traffic, wc, !step_has_immediate(step) || wc->imm_data == (uint32_t)step->value);
	fill_bytes(traffic->scratch, length, step->value);
	parcel_expect(parcel, traffic->scratch, length, traffic->script.name, "a message");
	if (step->is_mark)
		take_mark(traffic);
}

static void complete_receive(struct traffic *traffic, const struct ibv_wc *wc)
{
	struct request *receive = &traffic->receives[traffic->receives_done % RECEIVE_DEPTH];
	const uint64_t due = RECEIVE_WORK | traffic->receives_done;

	if (traffic->receives_done == traffic->receives_posted || wc->wr_id < due)
		fail_completion(traffic, wc, "doubled completion");
	if (traffic->pool)
		receive->parcel = pool_parcel(traffic->pool, wc->wr_id);
	else if (wc->wr_id != due)
		fail_completion(traffic, wc, "lost completion");
	if (wc->status == IBV_WC_SUCCESS) {
		check_arrival(traffic, wc, &receive->step, &receive->parcel);
	} else {
		expect(traffic, wc,
		       wc->status == IBV_WC_WR_FLUSH_ERR ||
			       (wc->status == IBV_WC_LOC_ACCESS_ERR && !traffic->targets_mr));
		traffic->receives_failed = true;
	}
	if (traffic->pool)
		pool_give_back(traffic->pool, wc->wr_id);
	traffic->receives_done++;
}

void traffic_complete(struct traffic *traffic, const struct ibv_wc *wc)
{
	board_count(TOTAL_COMPLETIONS, 1);
	if (wc->wr_id & (POOL_WORK | RECEIVE_WORK))
		complete_receive(traffic, wc);
	else
		complete_send(traffic, wc);
	if (traffic->error == IBV_WC_SUCCESS)
		traffic->error = wc->status;
}

/* The peer may hang up as soon as it has our last mark, and before we have its acknowledgement. */
bool traffic_is_whole(const struct traffic *traffic)
{
	return traffic->rounds_begun == traffic->script.rounds &&
	       traffic->sends_good + 1 >= traffic->sends_posted &&
	       traffic->marks == traffic->script.rounds;
}

bool traffic_is_drained(const struct traffic *traffic)
{
	return traffic->sends_done == traffic->sends_posted &&
	       (traffic->pool || traffic->receives_done == traffic->receives_posted);
}
