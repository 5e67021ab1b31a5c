/* Completion queues: order, size, overflow and the extended interface. */
#include "pair.h"

#include <endian.h>

/* Gives near a small send CQ. */
static struct ibv_cq *use_send_cq(struct ibv_cq *cq)
{
	assert_non_null(cq);
	assert_ok(ibv_destroy_cq(near->send_cq));
	near->send_cq = near->init.send_cq = cq;
	return cq;
}

/* Returns once that many completions have been added to near's send CQ, without polling it. */
static uint64_t add_completions(int count)
{
	uint64_t first = 0;

	for (int i = 0; i < count; i++) {
		struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 0);

		post(near, &write);
		first = first ? first : write.wr.wr_id;
	}
	/* Draining says when the last has completed. */
	near->attr.en_sqd_async_notify = 1;
	assert_ok(side_modify(near, IBV_QPS_SQD, IBV_QP_EN_SQD_ASYNC_NOTIFY));
	expect_event(near, IBV_EVENT_SQ_DRAINED, near->qp);
	assert_ok(side_modify(near, IBV_QPS_RTS, 0));
	return first;
}

/* The same by flushing, which needs no peer and no draining. */
static uint64_t add_flushed(int count)
{
	uint64_t first = 0;

	assert_ok(side_modify(near, IBV_QPS_ERR, 0));
	for (int i = 0; i < count; i++) {
		struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 0);

		post(near, &write);
		first = first ? first : write.wr.wr_id;
	}
	return first;
}

TEST(a_cq_describes_itself_and_refuses_nonsense)
{
	struct ibv_context *context = near->context;

	assert_ptr_equal(near->recv_cq->context, context);
	assert_ptr_equal(near->recv_cq->channel, near->channel);
	assert_ptr_equal(near->recv_cq->cq_context, near);
	assert_true(near->recv_cq->cqe >= CQ_DEPTH);
	assert_refused(ibv_create_cq(context, 0, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(context, -1, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(context, 1, NULL, NULL, -1), EINVAL);
}

TEST(a_cq_is_busy_while_a_qp_uses_it)
{
	connect_pair(IBV_QPT_RC);
	assert_int_equal(ibv_destroy_cq(near->send_cq), EBUSY);
	assert_int_equal(ibv_destroy_cq(near->recv_cq), EBUSY);
	transfer(near, IBV_WR_SEND, 0, 8);
	transfer(far, IBV_WR_SEND, 0, 8);
}

TEST(a_poll_takes_no_more_than_it_asks_for)
{
	struct ibv_wc wcs[8];

	connect_pair(IBV_QPT_RC);

	uint64_t first = add_flushed(5);

	assert_int_equal(ibv_poll_cq(near->send_cq, 0, wcs), 0);
	assert_int_equal(ibv_poll_cq(near->send_cq, 3, wcs), 3);
	assert_int_equal(ibv_poll_cq(near->send_cq, 5, &wcs[3]), 2);
	for (uint64_t i = 0; i < 5; i++)
		assert_int_equal(wcs[i].wr_id, first + i);
}

TEST(resetting_or_destroying_a_qp_takes_its_completions_away)
{
	connect_pair(IBV_QPT_RC);
	post_receive(near, 0, 0);
	add_flushed(2);
	assert_ok(side_modify(near, IBV_QPS_RESET, 0));
	expect_quiet(near, near->send_cq);
	expect_quiet(near, near->recv_cq);

	advance(near, IBV_QPS_RTS);
	uint64_t kept = add_flushed(2);

	side_set_qp_aside(near);
	side_create_qp(near);
	advance(near, IBV_QPS_RTS);
	add_flushed(3);
	side_destroy_qp(near);
	for (uint64_t i = 0; i < 2; i++) {
		struct ibv_wc wc;

		assert_int_equal(ibv_poll_cq(near->send_cq, 1, &wc), 1);
		assert_int_equal(wc.wr_id, kept + i);
	}
	expect_quiet(near, near->send_cq);
}

TEST(resizing_keeps_completions_in_order)
{
	struct ibv_cq *cq = use_send_cq(ibv_create_cq(near->context, 7, NULL, NULL, 0));

	connect_pair(IBV_QPT_RC);
	/* First move on from the start, so that the entries wrap around the end. */
	for (int i = 0; i < 5; i++)
		transfer(near, IBV_WR_RDMA_WRITE, 0, 8);

	uint64_t first = add_flushed(6);

	assert_int_equal(ibv_resize_cq(cq, 2), EINVAL);
	assert_int_equal(ibv_resize_cq(cq, 0), EINVAL);
	assert_ok(ibv_resize_cq(cq, 100));
	assert_true(cq->cqe >= 100);
	add_flushed(30);
	assert_ok(ibv_resize_cq(cq, 36));
	assert_true(cq->cqe >= 36);
	for (uint64_t i = 0; i < 36; i++)
		expect_completion(near, cq, first + i, IBV_WC_WR_FLUSH_ERR);
}

TEST(a_cq_holds_what_it_says_and_one_more_overflows_it)
{
	struct ibv_cq *cq = use_send_cq(ibv_create_cq(near->context, 4, NULL, NULL, 0));
	struct ibv_async_event event;

	connect_pair(IBV_QPT_RC);
	add_completions(cq->cqe);
	assert_false(side_take_event(near, 0, &event));

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 0);

	post(near, &write);
	expect_event(near, IBV_EVENT_CQ_ERR, cq);
	expect_event(near, IBV_EVENT_QP_FATAL, near->qp);
	expect_state(near, IBV_QPS_ERR);
	side_destroy_qp(near);
	use_send_cq(ibv_create_cq(near->context, 1, NULL, NULL, 0));
}

static struct ibv_cq_ex *create_extended(uint64_t fields)
{
	return ibv_create_cq_ex(near->context,
				&(struct ibv_cq_init_attr_ex){ .cqe = 16, .wc_flags = fields });
}

static void start_poll(struct ibv_cq_ex *cq)
{
	int error = ENOENT;

	AWAIT((error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 })) != ENOENT);
	assert_ok(error);
}

TEST(the_extended_interface_walks_completions)
{
	struct ibv_cq_ex *cq = create_extended(IBV_WC_EX_WITH_QP_NUM);

	use_send_cq(ibv_cq_ex_to_cq(cq));
	connect_pair(IBV_QPT_RC);
	assert_int_equal(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), ENOENT);

	uint64_t first = add_flushed(3);

	/* Ending early leaves the rest for later. */
	start_poll(cq);
	assert_int_equal(cq->wr_id, first);
	ibv_end_poll(cq);
	start_poll(cq);
	for (uint64_t i = 1; i < 3; i++) {
		assert_int_equal(cq->wr_id, first + i);
		assert_int_equal(cq->status, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(ibv_wc_read_qp_num(cq), near->qpn);
		assert_int_equal(ibv_next_poll(cq), i < 2 ? 0 : ENOENT);
	}
	ibv_end_poll(cq);
}

TEST(the_extended_interface_reads_each_field_and_allows_posting_meanwhile)
{
	struct ibv_cq_ex *cq = create_extended(IBV_WC_STANDARD_FLAGS);

	near->init.recv_cq = use_send_cq(ibv_cq_ex_to_cq(cq));
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(far, IBV_WR_SEND_WITH_IMM, 0, 100);
	uint64_t id = post_receive(near, 0, 200);

	perform(far, &send);
	start_poll(cq);
	assert_int_equal(cq->wr_id, id);
	assert_int_equal(cq->status, IBV_WC_SUCCESS);
	post_receive(near, 0, 200);
	assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	assert_int_equal(ibv_wc_read_vendor_err(cq), 0);
	assert_int_equal(ibv_wc_read_byte_len(cq), GRH_BYTES + 100);
	assert_int_equal(ibv_wc_read_wc_flags(cq), IBV_WC_GRH | IBV_WC_WITH_IMM);
	assert_int_equal(be32toh(ibv_wc_read_imm_data(cq)), IMMEDIATE);
	assert_int_equal(ibv_wc_read_qp_num(cq), near->qpn);
	assert_int_equal(ibv_wc_read_src_qp(cq), far->qpn);
	assert_int_equal(ibv_wc_read_slid(cq), far->lid);
	assert_int_equal(ibv_wc_read_dlid_path_bits(cq), 0);
	ibv_end_poll(cq);
	note_any_change(near, 0, GRH_BYTES);
	note_copy(near, GRH_BYTES, far, 0, 100);
}

TEST(an_extended_field_that_is_not_built_is_unsupported)
{
	assert_refused(create_extended(IBV_WC_EX_WITH_TM_INFO), EOPNOTSUPP);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_cq_describes_itself_and_refuses_nonsense),
		PAIR_TEST(a_cq_is_busy_while_a_qp_uses_it),
		PAIR_TEST(a_poll_takes_no_more_than_it_asks_for),
		PAIR_TEST(resetting_or_destroying_a_qp_takes_its_completions_away),
		PAIR_TEST(resizing_keeps_completions_in_order),
		PAIR_TEST(a_cq_holds_what_it_says_and_one_more_overflows_it),
		PAIR_TEST(the_extended_interface_walks_completions),
		PAIR_TEST(the_extended_interface_reads_each_field_and_allows_posting_meanwhile),
		PAIR_TEST(an_extended_field_that_is_not_built_is_unsupported),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_ONE_PROCESS, argc, argv);
}
