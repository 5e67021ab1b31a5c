/* A peer that does not run: what waits for it, what is dropped, and what it may not hold up. */
#include "third.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

TEST(a_stopped_peer_is_waited_for)
{
	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */

	enum { RETRIES_LAST_MS = 2 * 135, LENGTH = 1000000 };
	struct ibv_wc wc;

	near->attr.timeout = 15;
	near->attr.retry_cnt = 1;
	connect_pair(IBV_QPT_RC);

	struct work works[] = { work_of(near, IBV_WR_SEND, 0, 8),
				work_of(near, IBV_WR_RDMA_WRITE, 8, LENGTH) };
	uint64_t id = post_receive(far, 0, 8);

	signal_far(SIGSTOP);
	assert_ok(side_post(near, works, ARRAY_SIZE(works)));
	assert_false(side_poll(near, near->send_cq, 4 * RETRIES_LAST_MS, &wc));
	signal_far(SIGCONT);
	expect_done(near, &works[0]);
	expect_done(near, &works[1]);
	expect_received(far, id, 8);
	note_copy(far, 0, near, 0, 8 + LENGTH);
}

/* Far more than a link can hold. As on a wire, what the receiver cannot take is lost. */
TEST(datagrams_to_a_stopped_peer_complete)
{
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(near, IBV_WR_SEND, 0, PATH_MTU_BYTES);

	signal_far(SIGSTOP);
	for (int i = 0; i < 20000; i++)
		perform(near, &send);
	signal_far(SIGCONT);
	transfer(far, IBV_WR_SEND, 0, 8);
}

/* A datagram's completion is made by the call that posts it, unless it has to wait. */
static void expect_sent_at_once(const struct work *work, int count)
{
	struct ibv_wc wc;

	for (int i = 0; i < count; i++) {
		assert_true(side_poll(near, near->send_cq, 0, &wc));
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id, work->wr.wr_id);
	}
}

TEST(datagrams_to_a_stopped_peer_hold_up_none_to_another)
{
	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */

	enum { MORE_THAN_A_RING = 400, MORE_THAN_IS_KEPT = 4000 };

	near->init.cap.max_send_wr = MORE_THAN_A_RING + 1;
	connect_pair(IBV_QPT_UD);

	struct work to_far = work_of(near, IBV_WR_SEND, 0, PATH_MTU_BYTES);
	struct work to_near = work_of(near, IBV_WR_SEND, 0, 0);
	uint64_t id = post_receive(near, 0, GRH_BYTES);

	to_near.wr.wr.ud.remote_qpn = near->qpn;
	signal_far(SIGSTOP);
	for (int i = 0; i < MORE_THAN_A_RING; i++)
		post(near, &to_far);
	post(near, &to_near);
	expect_sent_at_once(&to_far, MORE_THAN_A_RING);
	expect_sent_at_once(&to_near, 1);
	expect_received(near, id, GRH_BYTES);
	note_any_change(near, 0, GRH_BYTES);

	for (int i = 0; i < MORE_THAN_IS_KEPT; i++) {
		post(near, &to_far);
		expect_sent_at_once(&to_far, 1);
	}
	signal_far(SIGCONT);
	transfer(far, IBV_WR_SEND, 0, 8);
}

/* Those that wait in its sockets. Before Linux 5.6 none is shown. */
static long descriptors_on_the_way_to(pid_t pid)
{
	static const char label[] = "scm_fds:";
	char text[256];
	glob_t files;
	long count = 0;

	snprintf(text, sizeof text, "/proc/%d/fdinfo/*", pid);
	assert_ok(glob(text, 0, NULL, &files));
	for (size_t i = 0; i < files.gl_pathc; i++) {
		FILE *file = fopen(files.gl_pathv[i], "re");

		assert_non_null(file);
		while (fgets(text, sizeof text, file))
			if (strncmp(text, label, strlen(label)) == 0)
				count += strtol(text + strlen(label), NULL, 10);
		fclose(file);
	}
	globfree(&files);
	return count;
}

/* Returns the request, for sending it again. */
static struct work send_to_far_from_a_newcomer(size_t length)
{
	struct work send = work_of(near, IBV_WR_SEND, 0, length);

	start_third();
	third->init.qp_type = IBV_QPT_UD;
	third->init.cap = near->init.cap;
	side_create_qp(third);
	side_create_ah(third);
	advance(third, IBV_QPS_RTS);
	send.sge[0] = piece(third, 0, length);
	send.wr.wr.ud.ah = third->ah;
	perform(third, &send);
	return send;
}

static int exit_now(struct side *side, void *unused)
{
	(void)side;
	(void)unused;
	_exit(0);
}

/* Each datagram must arrive or be counted. Gives how many were counted. */
static long exit_with_kept_datagrams(void)
{
	enum { MORE_THAN_A_RING = 400 };
	static const char dropped[] = "[.nodes[].counters.dropped_undeliverable] | add";
	long before = status_figure(dropped);

	far->init.cap.max_recv_wr = MORE_THAN_A_RING;
	connect_pair(IBV_QPT_UD);

	uint64_t id = post_receive(far, 0, GRH_BYTES);

	for (int i = 1; i < MORE_THAN_A_RING; i++)
		post_receive(far, 0, GRH_BYTES);
	signal_far(SIGSTOP);

	struct work to_far = send_to_far_from_a_newcomer(0), to_near = to_far;

	to_near.wr.wr.ud.remote_qpn = near->qpn;
	perform(third, &to_near);
	for (int i = 1; i < MORE_THAN_A_RING; i++)
		perform(third, &to_far);
	side_start(third, exit_now, NULL, 0);
	expect_quiet(near, near->send_cq);
	signal_far(SIGCONT);
	assert_int_equal(waitpid(third->pid, NULL, 0), third->pid);
	third->has_ended = true;
	forget_third();

	long lost = status_figure(dropped) - before;

	for (long i = lost; i < MORE_THAN_A_RING; i++)
		expect_received(far, id++, GRH_BYTES);
	side_destroy_qp(near);
	side_destroy_qp(far);
	note_any_change(far, 0, GRH_BYTES);
	return lost;
}

/* They are rightly lost if far gets no CPU for half a second, which proves nothing either way. */
TEST(datagrams_kept_for_a_slow_peer_arrive_when_their_sender_exits)
{
	enum { TRIES = 10 };

	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */
	for (int tries = 1; exit_with_kept_datagrams(); tries++)
		assert_true(tries < TRIES);
}

/* With about a thousand on the way, no process of the user could pass another. */
TEST(a_stopped_peer_ties_up_few_descriptors_however_many_come_and_go)
{
	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */

	enum { VISITORS = 24, TOLD = 16, DESCRIPTORS_OF_A_LINK = 4, LAST_LENGTH = 8 };
	struct ibv_wc wc;

	connect_pair(IBV_QPT_UD);
	for (int i = 0; i <= VISITORS; i++)
		post_receive(far, 0, GRH_BYTES + LAST_LENGTH);
	signal_far(SIGSTOP);
	for (int i = 0; i < VISITORS; i++) {
		send_to_far_from_a_newcomer(0);
		forget_third();
	}
	send_to_far_from_a_newcomer(LAST_LENGTH);
	assert_in_range(descriptors_on_the_way_to(far->pid), 0, TOLD * DESCRIPTORS_OF_A_LINK);

	signal_far(SIGCONT);
	do
		assert_true(side_poll(far, far->recv_cq, patience_ms(), &wc));
	while (wc.byte_len != GRH_BYTES + LAST_LENGTH);
	forget_third();
	side_destroy_qp(far);
	note_any_change(far, 0, GRH_BYTES + LAST_LENGTH);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_stopped_peer_is_waited_for),
		PAIR_TEST(datagrams_to_a_stopped_peer_complete),
		PAIR_TEST(datagrams_to_a_stopped_peer_hold_up_none_to_another),
		PAIR_TEST(datagrams_kept_for_a_slow_peer_arrive_when_their_sender_exits),
		PAIR_TEST(a_stopped_peer_ties_up_few_descriptors_however_many_come_and_go),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | EACH_TEST_APART, argc,
			      argv);
}
