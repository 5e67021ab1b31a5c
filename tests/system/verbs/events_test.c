/* Completion channels and asynchronous events, on the near side. */
#include "blocked.h"
#include "pair.h"

#include <fcntl.h>
#include <unistd.h>

static uint64_t send_to_near(unsigned flags)
{
	struct work send = work_of(far, IBV_WR_SEND, 0, 0);
	uint64_t id = post_receive(near, 0, 0);

	send.wr.send_flags |= flags;
	perform(far, &send);
	return id;
}

static void connect_and_arm(bool solicited_only)
{
	connect_pair(IBV_QPT_RC);
	assert_ok(ibv_req_notify_cq(near->recv_cq, solicited_only));
}

static int get_cq_event(void *unused)
{
	struct ibv_cq *cq;
	void *context;

	(void)unused;
	if (ibv_get_cq_event(near->channel, &cq, &context))
		return -1;
	return cq == near->recv_cq && context == near ? 0 : 1;
}

static int get_async_event(void *event)
{
	return ibv_get_async_event(near->context, event);
}

static void expect_cq_event(void)
{
	assert_true(is_readable(near->channel->fd, patience_ms()));
	assert_ok(get_cq_event(NULL));
	ibv_ack_cq_events(near->recv_cq, 1);
}

static void expect_no_cq_event(void)
{
	assert_false(is_readable(near->channel->fd, QUIET_MS));
}

TEST(arming_gives_one_event_for_the_next_completion)
{
	connect_pair(IBV_QPT_RC);
	expect_received(near, send_to_near(0), 0);
	assert_ok(ibv_req_notify_cq(near->recv_cq, false));
	assert_ok(ibv_req_notify_cq(near->recv_cq, false));
	expect_no_cq_event();
	expect_received(near, send_to_near(0), 0);
	expect_cq_event();
	expect_received(near, send_to_near(0), 0);
	expect_no_cq_event();
}

/* UCX polls until it finds nothing, arms, and sleeps without another poll. */
TEST(a_completion_between_the_last_poll_and_arming_raises_the_event)
{
	connect_pair(IBV_QPT_RC);
	expect_quiet(near, near->recv_cq);

	uint64_t id = send_to_near(0);

	assert_ok(ibv_req_notify_cq(near->recv_cq, true));
	expect_no_cq_event();
	assert_ok(ibv_req_notify_cq(near->recv_cq, false));
	expect_cq_event();
	assert_ok(ibv_req_notify_cq(near->recv_cq, true));
	expect_received(near, id, 0);
	expect_no_cq_event();
	expect_received(near, send_to_near(IBV_SEND_SOLICITED), 0);
	expect_cq_event();

	id = send_to_near(IBV_SEND_SOLICITED);
	assert_ok(ibv_req_notify_cq(near->recv_cq, true));
	expect_cq_event();
	assert_ok(ibv_req_notify_cq(near->recv_cq, false));
	expect_no_cq_event();
	expect_received(near, id, 0);
}

TEST(a_program_that_only_polls_the_descriptor_is_woken)
{
	connect_pair(IBV_QPT_RC);
	for (int i = 0; i < 200; i++) {
		struct work send = work_of(far, IBV_WR_SEND, 0, 0);
		uint64_t id = post_receive(near, 0, 0);

		assert_ok(ibv_req_notify_cq(near->recv_cq, false));
		post(far, &send);
		expect_cq_event();
		expect_received(near, id, 0);
		expect_done(far, &send);
	}
}

TEST(the_descriptor_is_readable_exactly_while_events_wait)
{
	connect_pair(IBV_QPT_RC);
	for (int i = 0; i < 3; i++) {
		assert_ok(ibv_req_notify_cq(near->recv_cq, false));
		expect_received(near, send_to_near(0), 0);
	}
	for (int i = 0; i < 3; i++)
		expect_cq_event();
	expect_no_cq_event();
}

TEST(a_program_that_reads_the_descriptor_itself_hangs_nothing)
{
	uint64_t bytes[2];

	connect_and_arm(false);
	expect_received(near, send_to_near(0), 0);
	assert_true(read(near->channel->fd, bytes, sizeof bytes) > 0);
	/* The teardown destroys the CQ, with whatever is left of its event. */
}

TEST(solicited_only_ignores_ordinary_messages)
{
	connect_and_arm(true);
	expect_received(near, send_to_near(0), 0);
	expect_no_cq_event();
	expect_received(near, send_to_near(IBV_SEND_SOLICITED), 0);
	expect_cq_event();
}

TEST(solicited_only_reports_errors)
{
	connect_and_arm(true);

	uint64_t id = post_receive(near, 0, 0);

	assert_ok(side_modify(near, IBV_QPS_ERR, 0));
	expect_cq_event();
	expect_completion(near, near->recv_cq, id, IBV_WC_WR_FLUSH_ERR);
}

TEST(solicited_only_does_not_narrow_an_earlier_request)
{
	connect_and_arm(false);
	assert_ok(ibv_req_notify_cq(near->recv_cq, true));
	expect_received(near, send_to_near(0), 0);
	expect_cq_event();
}

TEST(a_sleeper_is_woken_by_a_completion)
{
	struct blocked_call call;

	connect_and_arm(false);
	start_blocked(&call, get_cq_event, NULL);

	uint64_t id = send_to_near(0);

	assert_ok(finish_blocked(&call));
	ibv_ack_cq_events(near->recv_cq, 1);
	expect_received(near, id, 0);
	expect_no_cq_event();
}

TEST(nonblocking_descriptors_give_eagain)
{
	struct ibv_async_event event;

	connect_and_arm(false);
	assert_ok(fcntl(near->channel->fd, F_SETFL, O_NONBLOCK));
	assert_ok(fcntl(near->context->async_fd, F_SETFL, O_NONBLOCK));
	assert_int_equal(get_cq_event(NULL), -1);
	assert_int_equal(errno, EAGAIN);
	errno = 0;
	assert_int_equal(get_async_event(&event), -1);
	assert_int_equal(errno, EAGAIN);
	expect_received(near, send_to_near(0), 0);
	expect_cq_event();
}

static int (*const getters[])(void *) = { get_cq_event, get_async_event };

TEST(a_signal_interrupts_a_sleeper)
{
	struct ibv_async_event event;
	struct blocked_call call;

	connect_and_arm(false);
	for (size_t i = 0; i < ARRAY_SIZE(getters); i++) {
		start_blocked(&call, getters[i], &event);
		assert_int_equal(interrupt_blocked(&call), -1);
		assert_int_equal(call.error, EINTR);
	}
	expect_received(near, send_to_near(0), 0);
	expect_cq_event();
}

TEST(a_sleeper_can_be_cancelled_and_the_device_goes_on)
{
	struct ibv_async_event event;
	struct blocked_call call;

	connect_and_arm(false);
	for (size_t i = 0; i < ARRAY_SIZE(getters); i++) {
		start_blocked(&call, getters[i], &event);
		assert_ok(pthread_cancel(call.thread));
		finish_blocked(&call);
		assert_false(call.has_returned);
	}

	uint64_t id = send_to_near(0);

	expect_cq_event();
	expect_received(near, id, 0);
}

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(cq);
}

static void replace_destroyed_cq(void)
{
	assert_non_null(near->recv_cq = ibv_create_cq(near->context, 1, NULL, NULL, 0));
}

TEST(destroying_a_cq_waits_until_its_events_are_acknowledged)
{
	struct blocked_call call;

	connect_and_arm(false);
	expect_received(near, send_to_near(0), 0);
	assert_ok(get_cq_event(NULL));
	side_destroy_qp(near);
	start_blocked(&call, destroy_cq, near->recv_cq);
	ibv_ack_cq_events(near->recv_cq, 1);
	assert_ok(finish_blocked(&call));
	replace_destroyed_cq();
}

TEST(unread_events_vanish_with_their_cq_which_keeps_the_channel_busy)
{
	connect_and_arm(false);
	send_to_near(0);
	assert_true(is_readable(near->channel->fd, patience_ms()));
	assert_int_equal(ibv_destroy_comp_channel(near->channel), EBUSY);
	side_destroy_qp(near);
	assert_ok(ibv_destroy_cq(near->recv_cq));
	expect_no_cq_event();
	replace_destroyed_cq();
}

/* Leaves an IBV_EVENT_QP_LAST_WQE_REACHED waiting. */
static void cause_qp_event(void)
{
	near->has_srq = true;
	connect_pair(IBV_QPT_RC);
	assert_ok(side_modify(near, IBV_QPS_ERR, 0));
	assert_true(is_readable(near->context->async_fd, patience_ms()));
}

static int destroy_qp(void *qp)
{
	return ibv_destroy_qp(qp);
}

TEST(destroying_a_qp_waits_until_its_events_are_acknowledged)
{
	struct ibv_async_event event;
	struct blocked_call call;

	cause_qp_event();
	assert_ok(get_async_event(&event));
	start_blocked(&call, destroy_qp, near->qp);
	ibv_ack_async_event(&event);
	assert_ok(finish_blocked(&call));
	near->qp = NULL;
}

TEST(unread_events_vanish_with_their_qp)
{
	cause_qp_event();
	side_destroy_qp(near);
	assert_false(is_readable(near->context->async_fd, 0));
}

TEST(a_thread_that_comes_too_late_to_a_channel_is_turned_away)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(near->context);
	struct ibv_cq *cq;
	void *context;

	assert_ok(ibv_destroy_comp_channel(channel));
	assert_int_equal(ibv_get_cq_event(channel, &cq, &context), -1);
	assert_int_equal(errno, EBADF);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(arming_gives_one_event_for_the_next_completion),
		PAIR_TEST(a_completion_between_the_last_poll_and_arming_raises_the_event),
		PAIR_TEST(a_program_that_only_polls_the_descriptor_is_woken),
		PAIR_TEST(the_descriptor_is_readable_exactly_while_events_wait),
		PAIR_TEST(a_program_that_reads_the_descriptor_itself_hangs_nothing),
		PAIR_TEST(solicited_only_ignores_ordinary_messages),
		PAIR_TEST(solicited_only_reports_errors),
		PAIR_TEST(solicited_only_does_not_narrow_an_earlier_request),
		PAIR_TEST(a_sleeper_is_woken_by_a_completion),
		PAIR_TEST(nonblocking_descriptors_give_eagain),
		PAIR_TEST(a_signal_interrupts_a_sleeper),
		PAIR_TEST(a_sleeper_can_be_cancelled_and_the_device_goes_on),
		PAIR_TEST(destroying_a_cq_waits_until_its_events_are_acknowledged),
		PAIR_TEST(unread_events_vanish_with_their_cq_which_keeps_the_channel_busy),
		PAIR_TEST(destroying_a_qp_waits_until_its_events_are_acknowledged),
		PAIR_TEST(unread_events_vanish_with_their_qp),
		PAIR_TEST(a_thread_that_comes_too_late_to_a_channel_is_turned_away),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | DIRECT_OR_RING, argc, argv);
}
