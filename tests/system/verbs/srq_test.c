/* Shared receive queues. */
#include "blocked.h"
#include "pair.h"

static void connect_with_srq(enum ibv_qp_type type)
{
	near->has_srq = true;
	connect_pair(type);
}

static struct ibv_srq_attr query_srq(void)
{
	struct ibv_srq_attr attr;

	assert_ok(ibv_query_srq(near->srq, &attr));
	return attr;
}

static int set_limit(uint32_t limit)
{
	return ibv_modify_srq(near->srq, &(struct ibv_srq_attr){ .srq_limit = limit },
			      IBV_SRQ_LIMIT);
}

static int resize(uint32_t depth)
{
	return ibv_modify_srq(near->srq, &(struct ibv_srq_attr){ .max_wr = depth }, IBV_SRQ_MAX_WR);
}

static uint64_t post_receives(uint32_t count)
{
	uint64_t first = post_receive(near, 0, 0);

	while (--count)
		post_receive(near, 0, 0);
	return first;
}

static void consume(uint64_t id)
{
	struct work send = work_of(far, IBV_WR_SEND, 0, 0);

	perform(far, &send);
	expect_received(near, id, 0);
}

TEST(rc_receives_from_an_srq_which_it_keeps_busy)
{
	connect_with_srq(IBV_QPT_RC);
	assert_int_equal(ibv_destroy_srq(near->srq), EBUSY);
	transfer(far, IBV_WR_SEND, 0, 100000);
	transfer(far, IBV_WR_RDMA_WRITE_WITH_IMM, 0, 100);
}

TEST(ud_receives_from_an_srq)
{
	connect_with_srq(IBV_QPT_UD);
	transfer(far, IBV_WR_SEND, 0, 100);
}

TEST(a_qp_with_an_srq_has_no_receive_queue_of_its_own)
{
	struct ibv_recv_wr wr = { 0 }, *refused = NULL;

	connect_with_srq(IBV_QPT_RC);
	assert_int_equal(ibv_post_recv(near->qp, &wr, &refused), EINVAL);
	assert_ptr_equal(refused, &wr);
}

TEST(qps_take_receives_in_turn_and_a_failed_one_flushes_none)
{
	connect_with_srq(IBV_QPT_RC);

	struct ibv_qp *second = create_qp_like(near);
	struct work send = work_of(near, IBV_WR_SEND, 0, 0);
	uint64_t first = post_receives(3);
	struct ibv_wc wc;

	assert_ok(connect_to_itself(near, second));
	consume(first);
	assert_ok(side_modify(near, IBV_QPS_ERR, 0));
	expect_event(near, IBV_EVENT_QP_LAST_WQE_REACHED, near->qp);
	assert_ok(post_works(near, second, &send, 1));
	assert_true(poll_within(near->send_cq, patience_ms(), &wc));
	assert_true(poll_within(near->recv_cq, patience_ms(), &wc));
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.wr_id, first + 1);
	assert_int_equal(wc.qp_num, second->qp_num);
	assert_ok(ibv_destroy_qp(second));
}

TEST(an_empty_srq_is_not_ready)
{
	far->has_srq = true;
	near->attr.rnr_retry = 1;
	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	expect_local_failure(&send, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(the_limit_fires_once_when_fewer_remain)
{
	struct ibv_async_event event;

	connect_with_srq(IBV_QPT_RC);

	uint64_t first = post_receives(4);

	assert_int_equal(set_limit(query_srq().max_wr + 1), EINVAL);
	assert_ok(set_limit(3));
	assert_int_equal(query_srq().srq_limit, 3);
	consume(first);
	assert_false(side_take_event(near, QUIET_MS, &event));
	consume(first + 1);
	expect_event(near, IBV_EVENT_SRQ_LIMIT_REACHED, near->srq);
	assert_int_equal(query_srq().srq_limit, 0);
	consume(first + 2);
}

static int destroy_srq(void *srq)
{
	return ibv_destroy_srq(srq);
}

TEST(destroying_an_srq_waits_until_its_events_are_acknowledged)
{
	struct ibv_async_event event;
	struct blocked_call call;

	connect_with_srq(IBV_QPT_RC);

	uint64_t id = post_receives(1);

	assert_ok(set_limit(1));
	consume(id);
	assert_true(is_readable(near->context->async_fd, patience_ms()));
	assert_ok(ibv_get_async_event(near->context, &event));
	side_destroy_qp(near);
	start_blocked(&call, destroy_srq, near->srq);
	ibv_ack_async_event(&event);
	assert_ok(finish_blocked(&call));
	near->srq = NULL;
}

TEST(a_full_srq_refuses_until_it_is_enlarged)
{
	connect_with_srq(IBV_QPT_RC);
	consume(post_receives(1));

	const uint32_t depth = query_srq().max_wr;
	uint64_t first = post_receives(depth);
	struct receive last = receive_into(near, 0, 0);

	assert_int_equal(side_post_receive(near, last), ENOMEM);
	assert_int_equal(resize(depth / 4), EINVAL);
	assert_ok(resize(2 * depth));
	assert_true(query_srq().max_wr >= 2 * depth);
	assert_ok(side_post_receive(near, last));
	for (uint32_t i = 0; i <= depth; i++)
		consume(first + i);
}

TEST(an_extended_srq_describes_itself)
{
	struct ibv_srq_init_attr_ex init = {
		.srq_context = near,
		.attr = { .max_wr = 5, .max_sge = 2 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_BASIC,
		.pd = near->pd,
	};

	assert_non_null(near->srq = ibv_create_srq_ex(near->context, &init));
	assert_ptr_equal(near->srq->context, near->context);
	assert_ptr_equal(near->srq->srq_context, near);
	assert_ptr_equal(near->srq->pd, near->pd);
	assert_true(init.attr.max_wr >= 5 && init.attr.max_sge >= 2);
	assert_int_equal(query_srq().max_wr, init.attr.max_wr);
	assert_int_equal(query_srq().max_sge, init.attr.max_sge);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(rc_receives_from_an_srq_which_it_keeps_busy),
		PAIR_TEST(ud_receives_from_an_srq),
		PAIR_TEST(a_qp_with_an_srq_has_no_receive_queue_of_its_own),
		PAIR_TEST(qps_take_receives_in_turn_and_a_failed_one_flushes_none),
		PAIR_TEST(an_empty_srq_is_not_ready),
		PAIR_TEST(the_limit_fires_once_when_fewer_remain),
		PAIR_TEST(destroying_an_srq_waits_until_its_events_are_acknowledged),
		PAIR_TEST(a_full_srq_refuses_until_it_is_enlarged),
		PAIR_TEST(an_extended_srq_describes_itself),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | DIRECT_OR_RING, argc, argv);
}
