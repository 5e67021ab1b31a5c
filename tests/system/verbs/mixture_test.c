/*
 * Lists of random requests on overlapping memory, against a model that applies them in order.
 * Receives come late at times, so that what follows a send is retried. SEED picks other lists.
 */
#include "pair.h"

#include "base/rng.h"

#include <stdlib.h>

enum { LISTS = 300, LIST_LENGTH = 8, LONGEST = 1 << 17 };
/* Near's memory: what it sends from, then a place for the result of each request of a list. */
enum { SPREAD = 4096, RESULTS = LONGEST + SPREAD };

static struct rng rng;

static size_t below(uint32_t bound)
{
	return rng_below(&rng, bound);
}

struct step {
	size_t local, remote, length;
	struct receive receive; /* its id is 0 if it needs none */
};

static struct work invent(struct step *step, size_t index)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	const enum ibv_wr_opcode opcode = opcodes[below(ARRAY_SIZE(opcodes))];
	const bool is_atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	const bool fetches = is_atomic || opcode == IBV_WR_RDMA_READ;

	*step = (struct step){
		.local = fetches ? RESULTS + index * LONGEST : below(SPREAD),
		.remote = is_atomic ? below(SPREAD / 8) * 8 : below(SPREAD),
		.length = is_atomic ? 8 : below(LONGEST >> below(17)),
	};

	struct work work = work_of(near, opcode, step->local, step->length);

	aim(&work, far->address + step->remote, far->whole.rkey);
	if (opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		step->receive = receive_into(far, step->remote, step->length);
	if (!fetches && step->length <= MAX_INLINE && below(2))
		work.wr.send_flags |= IBV_SEND_INLINE;
	if (index + 1 < LIST_LENGTH && below(2))
		work.wr.send_flags &= ~IBV_SEND_SIGNALED;
	return work;
}

static bool is_fetch(const struct step *step)
{
	return step->local >= RESULTS;
}

static void apply_to_model(const struct step *step, enum ibv_wr_opcode opcode)
{
	if (is_fetch(step))
		note_copy(near, step->local, far, step->remote, step->length);
	else
		note_copy(far, step->remote, near, step->local, step->length);
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		++*(uint64_t *)(far->expected + step->remote);
}

static void post_receives(const struct step *steps, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++)
		if (steps[i].receive.id)
			assert_ok(side_post_receive(far, steps[i].receive));
}

static void run_list(void)
{
	const size_t posted_early = below(2 * LIST_LENGTH),
		     early = MIN_OF(posted_early, LIST_LENGTH);
	struct work works[LIST_LENGTH];
	struct step steps[LIST_LENGTH];
	bool unfenced_fetch = false;

	for (size_t i = 0; i < LIST_LENGTH; i++) {
		works[i] = invent(&steps[i], i);
		/* Without a fence a read may see what later requests change. */
		if (unfenced_fetch && works[i].wr.opcode != IBV_WR_RDMA_READ)
			works[i].wr.send_flags |= IBV_SEND_FENCE;
		unfenced_fetch = is_fetch(&steps[i]);
		apply_to_model(&steps[i], works[i].wr.opcode);
	}
	post_receives(steps, 0, early);
	assert_ok(side_post(near, works, LIST_LENGTH));
	post_receives(steps, early, LIST_LENGTH);
	for (size_t i = 0; i < LIST_LENGTH; i++) {
		if (works[i].wr.send_flags & IBV_SEND_SIGNALED)
			expect_done(near, &works[i]);
		if (steps[i].receive.id)
			expect_received(far, steps[i].receive.id, steps[i].length);
	}
	check_memory();
}

TEST(random_lists_across_the_psn_wrap)
{
	const char *seed = getenv("SEED");

	rng = (struct rng){ seed ? strtoull(seed, NULL, 0) : 1 };
	near->attr.sq_psn = far->attr.rq_psn = PSN_MASK - 5000;
	far->attr.min_rnr_timer = 4;
	connect_pair(IBV_QPT_RC);
	for (int i = 0; i < LISTS; i++)
		run_list();
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(random_lists_across_the_psn_wrap),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | THROUGH_BOTH_APIS, argc, argv);
}
