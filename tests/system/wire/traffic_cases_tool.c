/* Traffic between two hosts that the verbs tests do not have, for a bad cable and for a capture. */
#include "system/verbs/pair.h"

enum { SUM = 0, RESULTS = 4096, WORD = sizeof(uint64_t), ROUNDS = 30 };

/* An addition that was carried out twice, or not at all, shows in every later result. */
TEST(atomics_in_flight_add_up_across_the_psn_wrap)
{
	struct work works[QUEUE_DEPTH];
	uint64_t *sum = (uint64_t *)(far->expected + SUM);

	near->attr.sq_psn = far->attr.rq_psn = PSN_MASK - ROUNDS * QUEUE_DEPTH / 2;
	near->attr.max_rd_atomic = far->attr.max_dest_rd_atomic = 16;
	connect_pair(IBV_QPT_RC);
	for (int round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < QUEUE_DEPTH; i++) {
			works[i] = work_of(near, IBV_WR_ATOMIC_FETCH_AND_ADD, RESULTS + i * WORD,
					   WORD);
			aim(&works[i], far->address + SUM, far->whole.rkey);
			works[i].wr.wr.atomic.compare_add = works[i].wr.wr_id;
			note_copy(near, RESULTS + i * WORD, far, SUM, WORD);
			*sum += works[i].wr.wr_id;
			post(near, &works[i]);
		}
		for (size_t i = 0; i < QUEUE_DEPTH; i++)
			expect_done(near, &works[i]);
		check_memory();
	}
}

TEST(long_messages_of_each_kind)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 1, MEMORY_BYTES - 1);
	transfer(far, IBV_WR_RDMA_WRITE, 2, MEMORY_BYTES - 2);
	transfer(near, IBV_WR_RDMA_READ, 3, MEMORY_BYTES - 3);
}

static void send_with_invalidate(size_t length)
{
	struct work bind = work_of(far, IBV_WR_BIND_MW, 0, 0);
	struct work send = work_of(near, IBV_WR_SEND_WITH_INV, 0, length);
	uint64_t id = post_receive(far, 0, length);

	side_create_window(far, IBV_MW_TYPE_2);
	bind.wr.bind_mw.mw = far->window.mw;
	bind.wr.bind_mw.rkey = send.wr.invalidate_rkey = ibv_inc_rkey(far->window.rkey);
	bind.wr.bind_mw.bind_info = (struct ibv_mw_bind_info){ far->whole.mr, far->address, WORD,
							       IBV_ACCESS_REMOTE_READ };
	perform(far, &bind);
	perform(near, &send);
	assert_int_equal(expect_received(far, id, length).invalidated_rkey, bind.wr.bind_mw.rkey);
	note_copy(far, 0, near, 0, length);
	side_destroy_window(far);
}

enum { ONE_PACKET = 101, THREE_PACKETS = 2 * PATH_MTU_BYTES + 102 };

static void sends_and_writes(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_SEND_WITH_IMM,
						      IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_WRITE_WITH_IMM };

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		transfer(near, opcodes[i], 0, ONE_PACKET);
		transfer(near, opcodes[i], 0, THREE_PACKETS);
	}
}

TEST(every_opcode_of_rc)
{
	connect_pair(IBV_QPT_RC);
	sends_and_writes();
	transfer(near, IBV_WR_RDMA_READ, 0, ONE_PACKET);
	transfer(near, IBV_WR_RDMA_READ, 0, THREE_PACKETS);
	send_with_invalidate(ONE_PACKET);
	send_with_invalidate(THREE_PACKETS);
}

TEST(every_opcode_of_uc)
{
	connect_pair(IBV_QPT_UC);
	sends_and_writes();
}

TEST(every_opcode_of_ud)
{
	connect_pair(IBV_QPT_UD);
	transfer(near, IBV_WR_SEND, 0, ONE_PACKET);
	transfer(near, IBV_WR_SEND_WITH_IMM, 0, ONE_PACKET);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(atomics_in_flight_add_up_across_the_psn_wrap),
		PAIR_TEST(long_messages_of_each_kind),
		PAIR_TEST(every_opcode_of_rc),
		PAIR_TEST(every_opcode_of_uc),
		PAIR_TEST(every_opcode_of_ud),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES, argc, argv);
}
