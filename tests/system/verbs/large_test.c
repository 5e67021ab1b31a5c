/* Messages of 1 GiB, between private memory on each side. */
#include "pair.h"

#include <sys/mman.h>

enum { BYTES = 1 << 30, WORDS = BYTES / 8 };

static int map_buffer(struct side *side, void *address)
{
	void *buffer =
		mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (buffer == MAP_FAILED)
		return errno;
	madvise(buffer, BYTES, MADV_HUGEPAGE);

	struct ibv_mr *mr = ibv_reg_mr(side->pd, buffer, BYTES, ALL_RIGHTS);

	if (!mr)
		return errno;
	side->extra = (struct region){ mr, mr->lkey, mr->rkey };
	*(uint64_t *)address = (uintptr_t)buffer;
	return 0;
}

/* Word i is i times the step, so each step gives another pattern. */
static int fill(struct side *side, void *argument)
{
	uint64_t *words = side->extra.mr->addr, step = *(uint64_t *)argument;

	for (size_t i = 0; i < WORDS; i++)
		words[i] = (i + 1) * step;
	return 0;
}

static int count_differences(struct side *side, void *argument)
{
	const uint64_t *words = side->extra.mr->addr, step = *(uint64_t *)argument;
	int count = 0;

	for (size_t i = 0; i < WORDS; i++)
		count += words[i] != (i + 1) * step;
	return count;
}

TEST(send_write_and_read)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	uint64_t near_address = 0, far_address = 0, step = UINT64_C(0x9e3779b97f4a7c15);

	connect_pair(IBV_QPT_RC);
	assert_ok(side_call(near, map_buffer, &near_address, sizeof(near_address)));
	assert_ok(side_call(far, map_buffer, &far_address, sizeof(far_address)));

	struct receive receive = { 1, 1, { { far_address, BYTES, far->extra.lkey } } };

	assert_ok(side_post_receive(far, receive));
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++, step += 2) {
		struct side *source = opcodes[i] == IBV_WR_RDMA_READ ? far : near;
		struct work work = work_of(near, opcodes[i], 0, BYTES);

		work.sge[0] = (struct ibv_sge){ near_address, BYTES, near->extra.lkey };
		aim(&work, far_address, far->extra.rkey);
		side_call(source, fill, &step, sizeof(step));
		perform(near, &work);
		assert_ok(side_call(peer_of(source), count_differences, &step, sizeof(step)));
	}
	expect_received(far, receive.id, BYTES);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(send_write_and_read),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | DIRECT_OR_RING, argc, argv);
}
