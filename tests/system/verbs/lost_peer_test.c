/* A peer that is killed, exits, closes its device or cannot be reached. */
#include "pair.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

static int become_another_program(struct side *side, void *unused)
{
	(void)side;
	(void)unused;
	return execlp("sh", "sh", "-c", "kill -STOP $$", NULL);
}

TEST(a_peer_that_executes_another_program_is_gone)
{
	int status;

	near->attr.timeout = 12;
	connect_pair(IBV_QPT_RC);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 8);

	side_start(far, become_another_program, NULL, 0);
	assert_int_equal(waitpid(far->pid, &status, WUNTRACED), far->pid);
	assert_true(WIFSTOPPED(status));
	post(near, &write);
	expect_failed(near, &write, IBV_WC_RETRY_EXC_ERR);
	signal_far(SIGKILL);
}

TEST(work_that_waits_for_a_peer_fails_when_it_is_killed)
{
	near->attr.timeout = 12;
	connect_pair(IBV_QPT_RC);

	struct work works[] = { work_of(near, IBV_WR_SEND, 0, 8),
				work_of(near, IBV_WR_SEND, 0, MEMORY_BYTES) };

	signal_far(SIGSTOP);
	assert_ok(side_post(near, works, ARRAY_SIZE(works)));
	expect_quiet(near, near->send_cq);
	signal_far(SIGKILL);
	expect_failed(near, &works[0], IBV_WC_RETRY_EXC_ERR);
	expect_failed(near, &works[1], IBV_WC_WR_FLUSH_ERR);
}

TEST(a_sleeper_learns_that_its_peer_was_killed)
{
	struct ibv_cq *cq;
	void *context;

	near->attr.timeout = 12;
	near->init.send_cq = near->recv_cq;
	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	signal_far(SIGSTOP);
	assert_ok(ibv_req_notify_cq(near->recv_cq, false));
	post(near, &send);
	assert_false(is_readable(near->channel->fd, QUIET_MS));
	signal_far(SIGKILL);
	assert_true(is_readable(near->channel->fd, patience_ms()));
	assert_ok(ibv_get_cq_event(near->channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	expect_completion(near, cq, send.wr.wr_id, IBV_WC_RETRY_EXC_ERR);
}

TEST(work_for_a_killed_peer_fails)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 8);
	near->attr.timeout = 10;
	reconnect_pair();
	signal_far(SIGKILL);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		struct work work = work_of(near, opcodes[i], 100, 8);

		post(near, &work);
		expect_failed(near, &work, IBV_WC_RETRY_EXC_ERR);
		assert_ok(side_modify(near, IBV_QPS_RESET, 0));
		advance(near, IBV_QPS_RTS);
	}
}

static int receive_and_exit(struct side *side, void *unused)
{
	struct ibv_wc wc;
	int status = poll_within(side->recv_cq, patience_ms(), &wc) ? (int)wc.status : 1;

	(void)unused;
	/* On a wire the ACK that is still owed needs the exit handlers. */
	if (are_on_two_hosts())
		exit(status);
	_exit(status);
}

TEST(a_send_succeeds_though_its_receiver_exits_at_once)
{
	int status;

	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	post_receive(far, 0, 8);
	side_start(far, receive_and_exit, NULL, 0);
	expect_quiet(near, near->send_cq);
	post(near, &send);
	assert_int_equal(waitpid(far->pid, &status, 0), far->pid);
	far->has_ended = true;
	assert_ok(status);
	expect_done(near, &send);
	note_copy(far, 0, near, 0, 8);
}

/* A program that has just polled is not driven for a while, so the ACK still waits for it. */
TEST(a_send_that_was_acknowledged_is_counted_though_both_qps_end_at_once)
{
	enum { ROUNDS = 20, POLLING_MS = 3 };
	struct ibv_wc wc;

	if (are_on_two_hosts())
		skip(); /* there the ACK may be on its way */

	static const char sent[] = "[.nodes[].counters.sent_messages] | add";
	long before = status_figure(sent);

	for (int round = 0; round < ROUNDS; round++) {
		connect_pair(IBV_QPT_RC);

		struct work send = work_of(near, IBV_WR_SEND, 0, 0);
		uint64_t id = post_receive(far, 0, 0);

		for (uint64_t end = clock_ms() + POLLING_MS; clock_ms() < end;)
			assert_int_equal(ibv_poll_cq(near->send_cq, 1, &wc), 0);
		post(near, &send);
		expect_received(far, id, 0);
		assert_ok(side_modify(far, IBV_QPS_RESET, 0));
		side_destroy_qp(near);
		side_destroy_qp(far);
	}
	assert_int_equal(status_figure(sent) - before, ROUNDS);
}

static int close_with_everything_in_use(struct side *side, void *unused)
{
	(void)unused;
	return ibv_close_device(side->context);
}

/* Linux releases the objects with their context, so a careless program is no longer a target. */
TEST(closing_the_device_ends_its_qps)
{
	near->attr.timeout = 12;
	connect_pair(IBV_QPT_RC);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 8);

	assert_ok(side_call(far, close_with_everything_in_use, NULL, 0));
	post(near, &write);
	expect_failed(near, &write, IBV_WC_RETRY_EXC_ERR);
	side_open(far);
}

static int swap_descriptor_limit(struct side *side, void *argument)
{
	rlim_t *wanted = argument;
	struct rlimit before;

	(void)side;
	if (getrlimit(RLIMIT_NOFILE, &before) ||
	    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ *wanted, before.rlim_max }))
		return errno;
	*wanted = before.rlim_cur;
	return 0;
}

TEST(a_peer_without_descriptors_is_out_of_reach_until_it_has_some)
{
	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */

	rlim_t limit = STDERR_FILENO + 1;

	near->attr.timeout = 12;
	create_pair(IBV_QPT_RC);
	assert_ok(side_call(far, swap_descriptor_limit, &limit, sizeof limit));
	advance(near, IBV_QPS_RTS);
	advance(far, IBV_QPS_INIT);
	assert_int_equal(
		side_modify(far, IBV_QPS_RTR, required_attributes(IBV_QPT_RC, IBV_QPS_RTR)),
		EMFILE);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	post(near, &send);
	expect_failed(near, &send, IBV_WC_RETRY_EXC_ERR);

	assert_ok(side_call(far, swap_descriptor_limit, &limit, sizeof limit));
	advance(far, IBV_QPS_RTS);
	assert_ok(side_modify(near, IBV_QPS_RESET, 0));
	near->attr.timeout = 16;
	advance(near, IBV_QPS_RTS);
	transfer(near, IBV_WR_SEND, 0, 8);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_peer_that_executes_another_program_is_gone),
		PAIR_TEST(work_that_waits_for_a_peer_fails_when_it_is_killed),
		PAIR_TEST(a_sleeper_learns_that_its_peer_was_killed),
		PAIR_TEST(work_for_a_killed_peer_fails),
		PAIR_TEST(a_send_succeeds_though_its_receiver_exits_at_once),
		PAIR_TEST(a_send_that_was_acknowledged_is_counted_though_both_qps_end_at_once),
		PAIR_TEST(closing_the_device_ends_its_qps),
		PAIR_TEST(a_peer_without_descriptors_is_out_of_reach_until_it_has_some),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | EACH_TEST_APART, argc,
			      argv);
}
