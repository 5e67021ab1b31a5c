/* PSNs, acknowledgements and the two retry timers. Times are checked only as lower bounds. */
#include "pair.h"

enum { TIMEOUT_8_MS = 11, RNR_TIMER_10_MS = 20 };

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
					      IBV_WR_ATOMIC_FETCH_AND_ADD };

static void be_impatient(void)
{
	near->attr.timeout = TIMEOUT_8_MS;
	near->attr.retry_cnt = 2;
}

static void expect_no_answer(enum ibv_wr_opcode opcode)
{
	struct work work = work_of(near, opcode, 0, 8);

	post(near, &work);
	expect_failed(near, &work, IBV_WC_RETRY_EXC_ERR);
	expect_state(near, IBV_QPS_ERR);
}

TEST(psns_advance_by_one_for_each_packet)
{
	const uint32_t first = near->attr.sq_psn;

	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, 0);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 3 * PATH_MTU_BYTES + 1);
	transfer(near, IBV_WR_RDMA_READ, 0, 2 * PATH_MTU_BYTES);
	transfer(near, IBV_WR_SEND, 0, PATH_MTU_BYTES);
	assert_int_equal(side_query(near).sq_psn, first + 1 + 4 + 2 + 1);
	assert_int_equal(side_query(far).rq_psn, first + 1 + 4 + 2 + 1);
}

TEST(psns_wrap_inside_a_message_of_each_kind)
{
	create_pair(IBV_QPT_RC);
	for (size_t i = 0; opcodes[i] != IBV_WR_ATOMIC_FETCH_AND_ADD; i++) {
		assert_ok(side_modify(near, IBV_QPS_RESET, 0));
		assert_ok(side_modify(far, IBV_QPS_RESET, 0));
		near->attr.sq_psn = far->attr.rq_psn = PSN_MASK - 2;
		advance(near, IBV_QPS_RTS);
		advance(far, IBV_QPS_RTS);
		transfer(near, opcodes[i], 0, 10 * PATH_MTU_BYTES);
		transfer(near, IBV_WR_SEND, 0, 8);
	}
}

TEST(a_psn_ahead_of_the_expected_one_is_never_accepted)
{
	be_impatient();
	far->attr.rq_psn = near->attr.sq_psn - 100;
	connect_pair(IBV_QPT_RC);
	post_receive(far, 0, 8);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		expect_no_answer(opcodes[i]);
		assert_ok(side_modify(near, IBV_QPS_RESET, 0));
		advance(near, IBV_QPS_RTS);
	}
	expect_state(far, IBV_QPS_RTS);
}

TEST(a_repeated_send_is_acknowledged_and_not_delivered_again)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, 8);
	assert_ok(side_modify(near, IBV_QPS_RESET, 0));
	advance(near, IBV_QPS_RTS);

	struct work again = work_of(near, IBV_WR_SEND, 100, 8);

	post_receive(far, 100, 8);
	perform(near, &again);
	expect_quiet(far, far->recv_cq);
}

TEST(a_repeated_atomic_gives_its_first_result_and_does_not_act_again)
{
	connect_pair(IBV_QPT_RC);

	struct work add = work_of(near, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);

	perform(near, &add);
	note_copy(near, 0, far, 0, 8);
	note_any_change(far, 0, 8);
	assert_ok(side_modify(near, IBV_QPS_RESET, 0));
	advance(near, IBV_QPS_RTS);
	memset(near->memory, 0, 8);
	perform(near, &add);
}

TEST(uc_takes_up_any_psn_at_the_start_of_a_message)
{
	far->attr.rq_psn = near->attr.sq_psn - 100;
	connect_pair(IBV_QPT_UC);
	transfer(near, IBV_WR_SEND, 0, 5000);
}

TEST(retries_run_out_when_the_peer_is_not_ready)
{
	be_impatient();
	create_pair(IBV_QPT_RC);
	advance(far, IBV_QPS_INIT);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		advance(near, IBV_QPS_RTS);

		uint64_t start = clock_ms();

		expect_no_answer(opcodes[i]);
		assert_true(clock_ms() - start >= 3 * 8);
		assert_ok(side_modify(near, IBV_QPS_RESET, 0));
	}
}

TEST(retries_run_out_when_the_peer_has_failed)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_WRITE, 100, 8);
	be_impatient();
	reconnect_pair();
	assert_ok(side_modify(far, IBV_QPS_ERR, 0));
	expect_no_answer(IBV_WR_RDMA_WRITE);
}

TEST(retries_run_out_when_the_peer_is_destroyed)
{
	be_impatient();
	connect_pair(IBV_QPT_RC);
	side_destroy_qp(far);
	expect_no_answer(IBV_WR_RDMA_WRITE);
}

TEST(retries_run_out_when_the_peer_is_of_another_type)
{
	be_impatient();
	create_pair(IBV_QPT_RC);
	side_destroy_qp(far);
	far->init.qp_type = IBV_QPT_UC;
	side_create_qp(far);
	near->attr.dest_qp_num = far->qpn;
	advance(near, IBV_QPS_RTS);
	advance(far, IBV_QPS_RTS);
	expect_no_answer(IBV_WR_RDMA_WRITE);
}

TEST(a_retry_reaches_a_peer_that_became_ready)
{
	near->attr.timeout = 17; /* 0.54 s, eight times */
	create_pair(IBV_QPT_RC);
	advance(near, IBV_QPS_RTS);
	advance(far, IBV_QPS_INIT);

	struct work send = work_of(near, IBV_WR_SEND, 0, 5000);
	uint64_t id = post_receive(far, 0, 5000);

	post(near, &send);
	expect_quiet(near, near->send_cq);
	advance(far, IBV_QPS_RTR);
	expect_done(near, &send);
	expect_received(far, id, 5000);
	expect_event(far, IBV_EVENT_COMM_EST, far->qp);
	note_copy(far, 0, near, 0, 5000);
}

TEST(a_timeout_of_zero_waits_for_ever)
{
	near->attr.timeout = near->attr.retry_cnt = 0;
	create_pair(IBV_QPT_RC);
	advance(near, IBV_QPS_RTS);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	post(near, &send);
	expect_quiet(near, near->send_cq);
	assert_ok(side_modify(near, IBV_QPS_ERR, 0));
	expect_failed(near, &send, IBV_WC_WR_FLUSH_ERR);
}

TEST(rnr_retries_run_out_at_the_receivers_pace)
{
	far->attr.min_rnr_timer = RNR_TIMER_10_MS;
	create_pair(IBV_QPT_RC);
	for (unsigned retries = 0; retries <= 6; retries += 3) {
		struct work send = work_of(near, IBV_WR_SEND, 0, 5000);

		near->attr.rnr_retry = retries;
		reconnect_pair();

		uint64_t start = clock_ms();

		expect_local_failure(&send, IBV_WC_RNR_RETRY_EXC_ERR);
		assert_true(clock_ms() - start >= retries * UINT64_C(10));
	}
}

TEST(a_write_with_immediate_needs_a_receive)
{
	near->attr.rnr_retry = 1;
	connect_pair(IBV_QPT_RC);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE_WITH_IMM, 0, 8);

	expect_local_failure(&write, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(seven_rnr_retries_never_run_out_and_keep_order)
{
	struct work sends[8];

	far->attr.min_rnr_timer = 1; /* 10 us */
	connect_pair(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
		sends[i] = work_of(near, IBV_WR_SEND, i * 70000, i * 10000);
	assert_ok(side_post(near, sends, ARRAY_SIZE(sends)));
	expect_quiet(near, near->send_cq);
	for (size_t i = 0; i < ARRAY_SIZE(sends); i++) {
		expect_received(far, post_receive(far, i * 70000, 70000), i * 10000);
		expect_done(near, &sends[i]);
		note_copy(far, i * 70000, near, i * 70000, i * 10000);
	}
}

/* QPs may share a ring, where one that waits for a receive must not stand in the others' way. */
TEST(a_qp_that_is_not_ready_holds_up_no_other)
{
	connect_pair(IBV_QPT_RC);

	struct work stuck = work_of(near, IBV_WR_SEND, 0, MEMORY_BYTES);

	post(near, &stuck);
	side_set_qp_aside(near);
	side_set_qp_aside(far);
	connect_pair(IBV_QPT_RC);
	for (size_t i = 0; i < 20; i++)
		transfer(near, IBV_WR_SEND, i, 100000);
}

/*
 * With no ACK timer, the NAK for the second request brings the first one again. On a wire a probe
 * may do so at any moment from RTR on, so far stays there: it then has its event either way.
 */
TEST(a_gap_in_the_psns_brings_a_retry_at_once)
{
	near->attr.timeout = 0;
	create_pair(IBV_QPT_RC);
	advance(near, IBV_QPS_RTS);
	advance(far, IBV_QPS_INIT);

	struct work lost = work_of(near, IBV_WR_RDMA_READ, 0, 5000);
	struct work next = work_of(near, IBV_WR_RDMA_WRITE, 8192, 5000);

	post(near, &lost);
	expect_quiet(far, far->recv_cq);
	advance(far, IBV_QPS_RTR);
	post(near, &next);
	expect_done(near, &lost);
	expect_done(near, &next);
	expect_event(far, IBV_EVENT_COMM_EST, far->qp);
	note_copy(near, 0, far, 0, 5000);
	note_copy(far, 8192, near, 8192, 5000);
}

TEST(a_repeated_read_is_carried_out_again)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_READ, 0, 5000);
	transfer(near, IBV_WR_SEND, 8192, 8);
	assert_ok(side_modify(near, IBV_QPS_RESET, 0));
	advance(near, IBV_QPS_RTS);
	transfer(near, IBV_WR_RDMA_READ, 0, 5000);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(psns_advance_by_one_for_each_packet),
		PAIR_TEST(psns_wrap_inside_a_message_of_each_kind),
		PAIR_TEST(a_psn_ahead_of_the_expected_one_is_never_accepted),
		PAIR_TEST(a_repeated_send_is_acknowledged_and_not_delivered_again),
		PAIR_TEST(a_repeated_atomic_gives_its_first_result_and_does_not_act_again),
		PAIR_TEST(uc_takes_up_any_psn_at_the_start_of_a_message),
		PAIR_TEST(retries_run_out_when_the_peer_is_not_ready),
		PAIR_TEST(retries_run_out_when_the_peer_has_failed),
		PAIR_TEST(retries_run_out_when_the_peer_is_destroyed),
		PAIR_TEST(retries_run_out_when_the_peer_is_of_another_type),
		PAIR_TEST(a_retry_reaches_a_peer_that_became_ready),
		PAIR_TEST(a_timeout_of_zero_waits_for_ever),
		PAIR_TEST(rnr_retries_run_out_at_the_receivers_pace),
		PAIR_TEST(a_write_with_immediate_needs_a_receive),
		PAIR_TEST(seven_rnr_retries_never_run_out_and_keep_order),
		PAIR_TEST(a_qp_that_is_not_ready_holds_up_no_other),
		PAIR_TEST(a_gap_in_the_psns_brings_a_retry_at_once),
		PAIR_TEST(a_repeated_read_is_carried_out_again),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE, argc, argv);
}
