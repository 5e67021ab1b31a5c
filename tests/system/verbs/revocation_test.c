/* Once a key or a QP has been taken away, a peer in the midst of its work touches no more memory.
 */
#include "pair.h"

#include <signal.h>

enum { STREAMED_BYTES = 1 << 20 };

/* Writes until a write fails, and returns its status. */
static int stream(struct side *side, void *work)
{
	struct ibv_wc wc;

	do
		if (post_works(side, side->qp, work, 1) ||
		    !poll_within(side->send_cq, patience_ms(), &wc))
			return -1;
	while (wc.status == IBV_WC_SUCCESS);
	return (int)wc.status;
}

/* Far streams writes into near's memory. Once `revoke` has returned, no byte may land. */
static void expect_revocation(void (*revoke)(void), enum ibv_wc_status status, bool stop_writer)
{
	const volatile uint8_t *first = near->memory;

	if (status == IBV_WC_RETRY_EXC_ERR) {
		far->attr.timeout = 12;
		far->attr.retry_cnt = 1;
	}
	for (int round = 0; round < 10; round++) {
		connect_pair(IBV_QPT_RC);
		side_register(near, near->pd, 0, STREAMED_BYTES, ALL_RIGHTS);

		struct work write = work_of(far, IBV_WR_RDMA_WRITE, 0, STREAMED_BYTES);

		aim(&write, near->address, near->extra.rkey);
		side_start(far, stream, &write, sizeof(write));
		AWAIT(*first == far->memory[0]);
		if (stop_writer)
			signal_far(SIGSTOP);
		revoke();
		refill(near, 0, STREAMED_BYTES);
		if (stop_writer)
			signal_far(SIGCONT);
		assert_int_equal(side_finish(far), status);
		for (size_t at = 0; at < STREAMED_BYTES; at++)
			if (near->memory[at] == far->memory[at])
				fail_msg("byte %zu landed after the revocation", at);
		if (status == IBV_WC_REM_ACCESS_ERR)
			expect_event(near, IBV_EVENT_QP_ACCESS_ERR, near->qp);
		side_destroy_qp(near);
		side_destroy_qp(far);
	}
}

static void deregister(void)
{
	assert_ok(side_deregister(near));
}

static void fail_qp(void)
{
	assert_ok(side_modify(near, IBV_QPS_ERR, 0));
}

static void destroy_qp(void)
{
	side_destroy_qp(near);
}

TEST(no_byte_lands_after_deregistration)
{
	expect_revocation(deregister, IBV_WC_REM_ACCESS_ERR, false);
}

TEST(a_stopped_writer_neither_delays_deregistration_nor_writes_after_it)
{
	expect_revocation(deregister, IBV_WC_REM_ACCESS_ERR, true);
}

TEST(no_byte_lands_after_the_qp_has_failed)
{
	expect_revocation(fail_qp, IBV_WC_RETRY_EXC_ERR, false);
}

TEST(no_byte_lands_after_the_qp_is_destroyed)
{
	expect_revocation(destroy_qp, IBV_WC_RETRY_EXC_ERR, false);
}

TEST(a_result_is_not_stored_once_its_buffer_is_deregistered)
{
	connect_pair(IBV_QPT_RC);
	side_register(near, near->pd, 0, 8, IBV_ACCESS_LOCAL_WRITE);

	struct work add = work_of(near, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);

	add.sge[0].lkey = near->extra.lkey;
	add.wr.wr.atomic.compare_add = 0;
	signal_far(SIGSTOP);
	post(near, &add);
	assert_ok(side_deregister(near));
	signal_far(SIGCONT);
	expect_failed(near, &add, IBV_WC_LOC_PROT_ERR);
}

TEST(no_byte_is_read_after_deregistration)
{
	enum { SECRET = 0 }; /* none of near's other bytes is */
	const volatile uint8_t *first = far->memory;

	create_pair(IBV_QPT_RC);
	for (int round = 0; round < 10; round++) {
		reconnect_pair();
		refill(near, 0, STREAMED_BYTES);
		memset(far->memory, 1, STREAMED_BYTES);
		side_register(near, near->pd, 0, STREAMED_BYTES, ALL_RIGHTS);

		struct work read = work_of(far, IBV_WR_RDMA_READ, 0, STREAMED_BYTES);

		aim(&read, near->address, near->extra.rkey);
		side_start(far, stream, &read, sizeof(read));
		AWAIT(*first != 1);
		deregister();
		memset(near->memory, SECRET, STREAMED_BYTES);
		assert_int_equal(side_finish(far), IBV_WC_REM_ACCESS_ERR);
		assert_null(memchr(far->memory, SECRET, STREAMED_BYTES));
		expect_event(near, IBV_EVENT_QP_ACCESS_ERR, near->qp);
	}
	note_any_change(near, 0, STREAMED_BYTES);
	note_any_change(far, 0, STREAMED_BYTES);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(no_byte_lands_after_deregistration),
		PAIR_TEST(a_stopped_writer_neither_delays_deregistration_nor_writes_after_it),
		PAIR_TEST(no_byte_lands_after_the_qp_has_failed),
		PAIR_TEST(no_byte_lands_after_the_qp_is_destroyed),
		PAIR_TEST(a_result_is_not_stored_once_its_buffer_is_deregistered),
		PAIR_TEST(no_byte_is_read_after_deregistration),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | EACH_TEST_APART, argc,
			      argv);
}
