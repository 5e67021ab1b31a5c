/* The QP state machine and its attributes. */
#include "pair.h"

static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

static void for_each_type(void (*check)(enum ibv_qp_type))
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		create_pair(types[i]);
		check(types[i]);
		side_destroy_qp(near);
		side_destroy_qp(far);
	}
}

#define TYPES_TEST(name)                                                                           \
	static void check_##name(enum ibv_qp_type);                                                \
	TEST(name)                                                                                 \
	{                                                                                          \
		for_each_type(check_##name);                                                       \
	}                                                                                          \
	static void check_##name(enum ibv_qp_type type)

static void expect_invalid(enum ibv_qp_state to, int mask)
{
	const enum ibv_qp_state from = side_query(near).qp_state;
	int error = side_modify(near, to, mask);

	if (error != EINVAL)
		fail_msg("type %d, state %d to %d with mask %#x: error %d", near->init.qp_type,
			 from, to, mask, error);
	expect_state(near, from);
}

static void go_to(enum ibv_qp_state state)
{
	assert_ok(side_modify(near, IBV_QPS_RESET, 0));
	advance(near, MIN_OF(state, IBV_QPS_RTS));
	if (state > IBV_QPS_RTS)
		assert_ok(side_modify(near, state, 0));
}

TYPES_TEST(a_new_qp_describes_itself)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_ptr_equal(near->qp->context, near->context);
	assert_ptr_equal(near->qp->pd, near->pd);
	assert_ptr_equal(near->qp->send_cq, near->send_cq);
	assert_ptr_equal(near->qp->recv_cq, near->recv_cq);
	assert_int_equal(near->qp->qp_type, type);
	assert_int_equal(near->qp->state, IBV_QPS_RESET);
	assert_in_range(near->qpn, 2, 0xfffffe);
	assert_int_not_equal(near->qpn, far->qpn);
	assert_ok(ibv_query_qp(near->qp, &attr, IBV_QP_CAP, &init));
	assert_int_equal(init.qp_type, type);
	assert_ptr_equal(init.recv_cq, near->recv_cq);
	assert_true(attr.cap.max_send_wr >= QUEUE_DEPTH && attr.cap.max_recv_wr >= QUEUE_DEPTH);
	assert_true(attr.cap.max_send_sge >= MAX_SGE && attr.cap.max_recv_sge >= MAX_SGE);
	assert_true(attr.cap.max_inline_data >= MAX_INLINE);
}

TYPES_TEST(only_the_specified_transitions_are_allowed)
{
	/* To RESET, INIT, RTR, RTS, SQD, SQE and ERR. No verb leads to SQE. */
	static const char *const allowed[] = {
		[IBV_QPS_RESET] = "yy....?", [IBV_QPS_INIT] = "yyy...y", [IBV_QPS_RTR] = "y..y..y",
		[IBV_QPS_RTS] = "y..yy.y",   [IBV_QPS_SQD] = "y..yy.y",	 [IBV_QPS_SQE] = "???????",
		[IBV_QPS_ERR] = "y.....y",
	};

	for (enum ibv_qp_state from = IBV_QPS_RESET; from <= IBV_QPS_ERR; from++) {
		for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++) {
			int mask = to > from ? required_attributes(type, to) : 0;

			if (allowed[from][to] == '?')
				continue;
			go_to(from);
			if (allowed[from][to] == '.') {
				expect_invalid(to, mask);
				expect_invalid(to, required_attributes(type, to));
				continue;
			}
			assert_ok(side_modify(near, to, mask));
			assert_int_equal(near->qp->state, to);
			expect_state(near, to);
		}
	}
}

TYPES_TEST(each_required_attribute_is_required)
{
	for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
		const int required = required_attributes(type, to);

		for (int bit = 1; bit <= required; bit <<= 1)
			if (required & bit)
				expect_invalid(to, required & ~bit);
		advance(near, to);
	}
}

TYPES_TEST(attributes_of_another_step_or_type_are_refused)
{
	const int foreign = type == IBV_QPT_UD ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY;

	for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
		const int required = required_attributes(type, to);

		expect_invalid(to, required | foreign);
		expect_invalid(to, required | (to == IBV_QPS_RTS ? IBV_QP_RQ_PSN : IBV_QP_SQ_PSN));
		advance(near, to);
	}
	expect_invalid(IBV_QPS_RTS, IBV_QP_SQ_PSN);
	expect_invalid(IBV_QPS_ERR, IBV_QP_PORT);
}

#define EXPECT_BAD_VALUE(to, field, value)                                                         \
	do {                                                                                       \
		const struct ibv_qp_attr good = near->attr;                                        \
		go_to((to)-1);                                                                     \
		near->attr.field = (value);                                                        \
		expect_invalid(to, required_attributes(IBV_QPT_RC, to));                           \
		near->attr = good;                                                                 \
	} while (0)

static uint16_t pkey_table_length(void)
{
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(near->context, PORT, &port));
	return port.pkey_tbl_len;
}

TEST(values_out_of_range_are_refused)
{
	create_pair(IBV_QPT_RC);
	EXPECT_BAD_VALUE(IBV_QPS_INIT, port_num, 0);
	EXPECT_BAD_VALUE(IBV_QPS_INIT, port_num, PORT + 1);
	EXPECT_BAD_VALUE(IBV_QPS_INIT, pkey_index, pkey_table_length());
	EXPECT_BAD_VALUE(IBV_QPS_RTR, path_mtu, IBV_MTU_4096 + 1);
	EXPECT_BAD_VALUE(IBV_QPS_RTR, ah_attr.port_num, PORT + 1);
	if (!near->lid)
		EXPECT_BAD_VALUE(IBV_QPS_RTR, ah_attr.is_global, 0);
	EXPECT_BAD_VALUE(IBV_QPS_RTS, timeout, 32);
}

TEST(a_query_returns_what_was_set)
{
	near->attr.retry_cnt = 5;
	near->attr.rnr_retry = 6;
	near->attr.max_rd_atomic = 2;
	connect_pair(IBV_QPT_RC);
	near->attr.min_rnr_timer = 3;
	assert_ok(ibv_modify_qp(near->qp, &near->attr, IBV_QP_MIN_RNR_TIMER));

	const struct ibv_qp_attr set = near->attr, got = side_query(near);

	assert_int_equal(got.qp_state, IBV_QPS_RTS);
	assert_int_equal(got.path_mtu, set.path_mtu);
	assert_int_equal(got.dest_qp_num, set.dest_qp_num);
	assert_int_equal(got.sq_psn, set.sq_psn);
	assert_int_equal(got.rq_psn, set.rq_psn);
	assert_int_equal(got.qp_access_flags, set.qp_access_flags);
	assert_int_equal(got.port_num, set.port_num);
	assert_int_equal(got.timeout, set.timeout);
	assert_int_equal(got.retry_cnt, set.retry_cnt);
	assert_int_equal(got.rnr_retry, set.rnr_retry);
	assert_int_equal(got.min_rnr_timer, set.min_rnr_timer);
	assert_int_equal(got.max_rd_atomic, set.max_rd_atomic);
	assert_int_equal(got.max_dest_rd_atomic, set.max_dest_rd_atomic);
	assert_int_equal(got.ah_attr.grh.sgid_index, near->lid ? 0 : GID_INDEX);
	assert_memory_equal(&got.ah_attr.grh.dgid, &far->gid, sizeof(far->gid));
}

TYPES_TEST(receives_may_be_posted_from_init_and_sends_from_rts)
{
	struct work send = work_of(near, IBV_WR_SEND, 0, 0);

	(void)type;
	assert_int_equal(side_post_receive(near, receive_into(near, 0, 0)), EINVAL);
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
		assert_int_equal(side_post(near, &send, 1), EINVAL);
		advance(near, next);
		post_receive(near, 0, 0);
	}
}

TYPES_TEST(error_flushes_receives_in_order_and_reset_discards_them)
{
	(void)type;
	advance(near, IBV_QPS_INIT);
	post_receive(near, 0, 0);
	go_to(IBV_QPS_RTS);

	uint64_t first = post_receive(near, 0, 0), second = post_receive(near, 0, 0);

	assert_ok(side_modify(near, IBV_QPS_ERR, 0));
	expect_completion(near, near->recv_cq, first, IBV_WC_WR_FLUSH_ERR);
	expect_completion(near, near->recv_cq, second, IBV_WC_WR_FLUSH_ERR);
}

TEST(reset_discards_sends_in_flight)
{
	connect_pair(IBV_QPT_RC);

	struct work unwanted = work_of(near, IBV_WR_SEND, 0, 100000);

	post(near, &unwanted);
	reconnect_pair();
	transfer(near, IBV_WR_SEND, 200000, 8);
}

TEST(the_first_message_in_rtr_establishes_communication)
{
	create_pair(IBV_QPT_RC);
	advance(near, IBV_QPS_RTS);
	advance(far, IBV_QPS_RTR);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 8);
	expect_event(far, IBV_EVENT_COMM_EST, far->qp);
	transfer(near, IBV_WR_SEND, 0, 8);
}

TEST(sqd_finishes_what_has_begun_and_holds_the_rest)
{
	struct ibv_async_event event;

	connect_pair(IBV_QPT_RC);

	struct work begun = work_of(near, IBV_WR_SEND, 0, 8);
	struct work held = work_of(near, IBV_WR_RDMA_WRITE, 8, 8);

	post(near, &begun);
	expect_quiet(near, near->send_cq);
	near->attr.en_sqd_async_notify = 1;
	assert_ok(side_modify(near, IBV_QPS_SQD, IBV_QP_EN_SQD_ASYNC_NOTIFY));
	post(near, &held);
	assert_false(side_take_event(near, QUIET_MS, &event));
	assert_true(side_query(near).sq_draining);

	expect_received(far, post_receive(far, 0, 8), 8);
	note_copy(far, 0, near, 0, 8);
	expect_done(near, &begun);
	expect_event(near, IBV_EVENT_SQ_DRAINED, near->qp);
	assert_false(side_query(near).sq_draining);
	transfer(far, IBV_WR_SEND, 100, 8);
	expect_quiet(near, near->send_cq);
	check_memory();

	near->attr.retry_cnt = 6;
	assert_ok(side_modify(near, IBV_QPS_SQD, IBV_QP_RETRY_CNT));
	assert_ok(side_modify(near, IBV_QPS_RTS, 0));
	expect_done(near, &held);
	note_copy(far, 8, near, 8, 8);
}

TYPES_TEST(a_send_error_stops_only_the_send_queue_of_an_unreliable_qp)
{
	if (type == IBV_QPT_RC)
		return;
	advance(near, IBV_QPS_RTS);
	advance(far, IBV_QPS_RTS);

	struct work bad = work_of(near, IBV_WR_SEND, 0, 8), next = work_of(near, IBV_WR_SEND, 0, 8);

	bad.sge[0].lkey = ~near->whole.lkey;
	post(near, &bad);
	expect_failed(near, &bad, IBV_WC_LOC_PROT_ERR);
	expect_state(near, IBV_QPS_SQE);
	post(near, &next);
	expect_failed(near, &next, IBV_WC_WR_FLUSH_ERR);
	transfer(far, IBV_WR_SEND, 0, 8);
	assert_ok(side_modify(near, IBV_QPS_RTS, 0));
	transfer(near, IBV_WR_SEND, 0, 8);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_new_qp_describes_itself),
		PAIR_TEST(only_the_specified_transitions_are_allowed),
		PAIR_TEST(each_required_attribute_is_required),
		PAIR_TEST(attributes_of_another_step_or_type_are_refused),
		PAIR_TEST(values_out_of_range_are_refused),
		PAIR_TEST(a_query_returns_what_was_set),
		PAIR_TEST(receives_may_be_posted_from_init_and_sends_from_rts),
		PAIR_TEST(error_flushes_receives_in_order_and_reset_discards_them),
		PAIR_TEST(reset_discards_sends_in_flight),
		PAIR_TEST(the_first_message_in_rtr_establishes_communication),
		PAIR_TEST(sqd_finishes_what_has_begun_and_holds_the_rest),
		PAIR_TEST(a_send_error_stops_only_the_send_queue_of_an_unreliable_qp),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | DIRECT_OR_RING, argc, argv);
}
