/* Work on the memory of a process that takes no part, placed directly or by the link. */
#include "pair.h"

#include "system/harness/refuse_cma.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/uio.h>

TEST(a_target_that_never_calls_the_library_is_written_read_and_updated)
{
	enum { ADDS = 100 };
	uint64_t *counter = (uint64_t *)far->expected;

	connect_pair(IBV_QPT_RC);
	for (size_t length = 1; length <= MEMORY_BYTES; length *= 8) {
		transfer(near, IBV_WR_RDMA_WRITE, 0, length);
		transfer(near, IBV_WR_RDMA_READ, 0, length);
	}
	for (int i = 0; i < ADDS; i++) {
		struct work add = work_of(near, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);

		perform(near, &add);
		note_copy(near, 0, far, 0, 8);
		++*counter;
	}
}

enum { WATCHED_BYTES = 100000, WATCHED_ROUNDS = 200 };

/* Spins on the last byte, as ib_write_lat does, and counts the messages that were not whole. */
static int watch_last_byte(struct side *side, void *unused)
{
	volatile uint8_t *bytes = (uint8_t *)side->address;
	int torn = 0;

	(void)unused;
	for (int round = 1; round <= WATCHED_ROUNDS; round++) {
		while (bytes[WATCHED_BYTES - 1] != round) {
		}
		atomic_thread_fence(memory_order_acquire);
		for (size_t at = WATCHED_BYTES - 1; at-- > 0;)
			torn += bytes[at] != round;
		bytes[WATCHED_BYTES] = round;
	}
	return torn;
}

TEST(the_last_byte_of_a_write_lands_last)
{
	const volatile uint8_t *seen = &far->memory[WATCHED_BYTES];

	connect_pair(IBV_QPT_RC);
	memset(far->memory, 0, WATCHED_BYTES + 1);
	side_start(far, watch_last_byte, NULL, 0);
	for (int round = 1; round <= WATCHED_ROUNDS; round++) {
		struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, WATCHED_BYTES);

		memset(near->memory, round, WATCHED_BYTES);
		perform(near, &write);
		AWAIT(*seen == round);
	}
	assert_ok(side_finish(far));
	note_any_change(near, 0, WATCHED_BYTES);
	note_any_change(far, 0, WATCHED_BYTES + 1);
}

enum { STREAM_PIECE = MEMORY_BYTES / 16, STREAM_ROUNDS = 3 };

/* Each round fills the send queue, and the last pieces to be written or read must prevail. */
static void stream(enum ibv_wr_opcode opcode)
{
	struct side *from = opcode == IBV_WR_RDMA_READ ? far : near;
	struct work works[QUEUE_DEPTH];

	for (int round = 0; round < STREAM_ROUNDS; round++) {
		refill(from, 0, MEMORY_BYTES);
		for (size_t i = 0; i < QUEUE_DEPTH; i++) {
			size_t there = i * STREAM_PIECE % MEMORY_BYTES;
			size_t here = (there + i / 16 * STREAM_PIECE) % MEMORY_BYTES;

			works[i] = work_of(near, opcode, here, STREAM_PIECE);
			aim(&works[i], far->address + there, far->whole.rkey);
			post(near, &works[i]);
			if (from == near)
				note_copy(far, there, near, here, STREAM_PIECE);
			else
				note_copy(near, here, far, there, STREAM_PIECE);
		}
		for (size_t i = 0; i < QUEUE_DEPTH; i++)
			expect_done(near, &works[i]);
		check_memory();
	}
}

TEST(a_stream_keeps_its_order_as_it_changes_between_placement_and_the_link)
{
	connect_pair(IBV_QPT_RC);
	stream(IBV_WR_RDMA_WRITE);
	stream(IBV_WR_RDMA_READ);
}

/* In one list, so that they are back to back. Each write goes over part of the one before. */
TEST(so_does_a_stream_of_small_requests)
{
	enum { COUNT = 1000, LENGTH = 24, STEP = 8, READ_AT = COUNT * LENGTH };
	static struct work works[COUNT];

	near->init.cap.max_send_wr = COUNT;
	connect_pair(IBV_QPT_RC);
	for (int round = 0; round < STREAM_ROUNDS; round++) {
		refill(near, 0, READ_AT);
		for (size_t i = 0; i < COUNT; i++) {
			bool reads = i % 5 == 4;
			size_t here = i * LENGTH + (reads ? READ_AT : 0), there = i * STEP;

			works[i] = work_of(near, reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, here,
					   reads ? STEP : LENGTH);
			aim(&works[i], far->address + there, far->whole.rkey);
			if (reads)
				note_copy(near, here, far, there, STEP);
			else
				note_copy(far, there, near, here, LENGTH);
		}
		assert_ok(post_works(near, near->qp, works, COUNT));
		for (size_t i = 0; i < COUNT; i++)
			expect_done(near, &works[i]);
		check_memory();
	}
}

TEST(a_stream_to_a_stopped_peer_is_placed_to_its_end)
{
	uint8_t byte;
	struct iovec to = { &byte, 1 }, from = { (void *)far->address, 1 };

	if (are_on_two_hosts() || process_vm_readv(far->pid, &to, 1, &from, 1, 0) != 1)
		skip(); /* nothing is placed directly */
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 8);
	signal_far(SIGSTOP);
	stream(IBV_WR_RDMA_WRITE);
	signal_far(SIGCONT);
	transfer(near, IBV_WR_SEND, 0, 8);
}

TEST(data_still_arrives_when_direct_placement_is_taken_away)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 100000);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 100000);
	assert_true(refuse_cma());
	transfer(near, IBV_WR_RDMA_WRITE, 0, 100000);
	transfer(near, IBV_WR_RDMA_READ, 0, 100000);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_target_that_never_calls_the_library_is_written_read_and_updated),
		PAIR_TEST(the_last_byte_of_a_write_lands_last),
		PAIR_TEST(a_stream_keeps_its_order_as_it_changes_between_placement_and_the_link),
		PAIR_TEST(so_does_a_stream_of_small_requests),
		PAIR_TEST(a_stream_to_a_stopped_peer_is_placed_to_its_end),
		PAIR_TEST(data_still_arrives_when_direct_placement_is_taken_away),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | EACH_TEST_APART, argc,
			      argv);
}
