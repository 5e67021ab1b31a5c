/* Cases that stop or kill the daemon. orphan_test.sh runs them, each on a fabric of its own. */
#include "pair.h"

#include <signal.h>

TEST(a_stopped_daemon_stalls_no_traffic)
{
	const pid_t daemon = daemon_pid();

	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, 8);
	assert_ok(kill(daemon, SIGSTOP));
	transfer(far, IBV_WR_SEND, 0, 100000);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 100000);
	transfer(near, IBV_WR_RDMA_READ, 0, 100000);
	assert_ok(kill(daemon, SIGCONT));
}

/* As when a card fails: the program is told, its work is flushed, and it can still clean up. */
TEST(a_killed_daemon_is_a_fatal_device_error)
{
	struct side *sides[] = { near, far };

	connect_pair(IBV_QPT_RC);

	uint64_t ids[] = { post_receive(near, 0, 8), post_receive(far, 0, 8) };

	assert_ok(kill(daemon_pid(), SIGKILL));
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		struct ibv_async_event event;

		assert_true(side_take_event(sides[i], patience_ms(), &event));
		assert_int_equal(event.event_type, IBV_EVENT_DEVICE_FATAL);
		expect_completion(sides[i], sides[i]->recv_cq, ids[i], IBV_WC_WR_FLUSH_ERR);
	}
	assert_refused(ibv_alloc_pd(near->context), EIO);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_stopped_daemon_stalls_no_traffic),
		PAIR_TEST(a_killed_daemon_is_a_fatal_device_error),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES, argc, argv);
}
