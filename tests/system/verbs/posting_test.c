/* What posting refuses at once, and what it leaves posted when it does. */
#include "pair.h"

#include <stdlib.h>

static struct work empty_write(void)
{
	return work_of(near, IBV_WR_RDMA_WRITE, 0, 0);
}

TEST(a_send_queue_is_full_until_its_completions_are_polled)
{
	struct work write;
	uint64_t first = 0;

	connect_pair(IBV_QPT_RC);

	const uint32_t depth = side_query(near).cap.max_send_wr;

	for (uint32_t i = 0; i < depth; i++) {
		write = empty_write();
		post(near, &write);
		first = first ? first : write.wr.wr_id;
	}
	expect_quiet(near, near->recv_cq);
	write = empty_write();
	assert_int_equal(side_post(near, &write, 1), ENOMEM);
	expect_completion(near, near->send_cq, first, IBV_WC_SUCCESS);
	post(near, &write);
	for (uint32_t i = 1; i <= depth; i++)
		expect_completion(near, near->send_cq, first + i, IBV_WC_SUCCESS);
}

TEST(unsignalled_requests_alone_fill_the_queue)
{
	connect_pair(IBV_QPT_RC);

	struct work write = empty_write();

	write.wr.send_flags = 0;
	for (uint32_t i = side_query(near).cap.max_send_wr; i; i--)
		post(near, &write);
	expect_quiet(near, near->send_cq);
	assert_int_equal(side_post(near, &write, 1), ENOMEM);
}

TEST(a_full_receive_queue_takes_a_list_up_to_the_first_too_many)
{
	connect_pair(IBV_QPT_RC);
	for (uint32_t i = side_query(near).cap.max_recv_wr; i > 1; i--)
		post_receive(near, 0, 0);

	struct ibv_recv_wr second = { 0 }, first = { .next = &second }, *refused = NULL;

	assert_int_equal(ibv_post_recv(near->qp, &first, &refused), ENOMEM);
	assert_ptr_equal(refused, &second);
}

TEST(a_list_is_posted_up_to_the_request_with_too_many_pieces)
{
	connect_pair(IBV_QPT_RC);

	const struct ibv_qp_cap cap = side_query(near).cap;
	struct ibv_sge pieces[256] = { 0 };
	struct work good = empty_write(), bad = empty_write(), after = empty_write();
	struct ibv_recv_wr receive = { .sg_list = pieces, .num_sge = (int)cap.max_recv_sge + 1 };
	struct ibv_send_wr *refused_send = NULL;
	struct ibv_recv_wr *refused_receive = NULL;

	good.wr.next = &bad.wr;
	bad.wr.next = &after.wr;
	bad.wr.sg_list = pieces;
	bad.wr.num_sge = (int)cap.max_send_sge + 1;
	assert_int_equal(ibv_post_send(near->qp, &good.wr, &refused_send), EINVAL);
	assert_ptr_equal(refused_send, &bad.wr);
	expect_done(near, &good);
	expect_quiet(near, near->send_cq);
	assert_int_equal(ibv_post_recv(near->qp, &receive, &refused_receive), EINVAL);
	assert_ptr_equal(refused_receive, &receive);
}

TEST(too_much_inline_data_is_refused)
{
	connect_pair(IBV_QPT_RC);

	struct work write =
		work_of(near, IBV_WR_RDMA_WRITE, 0, side_query(near).cap.max_inline_data + 1);

	write.wr.send_flags |= IBV_SEND_INLINE;
	assert_int_not_equal(side_post(near, &write, 1), 0);
	transfer(near, IBV_WR_SEND, 8192, 8);
}

TEST(a_transport_refuses_operations_that_it_lacks)
{
	static const struct {
		enum ibv_qp_type type;
		enum ibv_wr_opcode opcode;
	} cases[] = {
		{ IBV_QPT_UC, IBV_WR_RDMA_READ },  { IBV_QPT_UC, IBV_WR_ATOMIC_FETCH_AND_ADD },
		{ IBV_QPT_UD, IBV_WR_RDMA_WRITE }, { IBV_QPT_UD, IBV_WR_RDMA_READ },
		{ IBV_QPT_RC, IBV_WR_TSO },	   { IBV_QPT_RC, 1000 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		connect_pair(cases[i].type);

		struct work work = work_of(near, cases[i].opcode, 0, 8);
		struct ibv_send_wr *refused = NULL;

		work.wr.sg_list = work.sge;
		assert_int_equal(ibv_post_send(near->qp, &work.wr, &refused), EINVAL);
		assert_ptr_equal(refused, &work.wr);
		side_destroy_qp(near);
		side_destroy_qp(far);
	}
}

TEST(a_message_over_the_maximum_is_a_length_error)
{
	struct ibv_port_attr port;

	connect_pair(IBV_QPT_RC);
	assert_ok(ibv_query_port(near->context, PORT, &port));

	/* Address space is enough: nothing may be read from it. */
	const size_t half = port.max_msg_sz / 2 + 1;
	char *space = calloc(1, half);
	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 0);

	assert_non_null(near->extra.mr = ibv_reg_mr(near->pd, space, half, 0));
	write.wr.num_sge = 2;
	write.sge[0] = write.sge[1] =
		(struct ibv_sge){ (uintptr_t)space, half, near->extra.mr->lkey };
	expect_local_failure(&write, IBV_WC_LOC_LEN_ERR);
	assert_ok(side_deregister(near));
	free(space);
}

static struct ibv_qp_ex *connect_extended(void)
{
	bool usual = near->uses_wr_api;

	near->uses_wr_api = true;
	connect_pair(IBV_QPT_RC);
	near->uses_wr_api = usual;
	return ibv_qp_to_qp_ex(near->qp);
}

static void add_write(struct ibv_qp_ex *qp, size_t length)
{
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, far->whole.rkey, far->address);
	ibv_wr_set_inline_data(qp, near->memory, length);
}

TEST(an_aborted_batch_posts_nothing)
{
	struct ibv_qp_ex *qp = connect_extended();

	ibv_wr_start(qp);
	add_write(qp, 8);
	ibv_wr_abort(qp);
	transfer(near, IBV_WR_RDMA_WRITE, 100, 8);
}

TEST(a_batch_with_a_bad_request_posts_nothing)
{
	struct ibv_qp_ex *qp = connect_extended();
	const uint32_t most = side_query(near).cap.max_inline_data;

	ibv_wr_start(qp);
	add_write(qp, 8);
	add_write(qp, most + 1);
	assert_int_not_equal(ibv_wr_complete(qp), 0);
	transfer(near, IBV_WR_RDMA_WRITE, 8192, 8);
}

TEST(a_batch_that_does_not_fit_posts_nothing)
{
	struct ibv_qp_ex *qp = connect_extended();
	const uint32_t depth = side_query(near).cap.max_send_wr;

	ibv_wr_start(qp);
	for (uint32_t i = 0; i <= depth; i++)
		add_write(qp, 8);
	assert_int_not_equal(ibv_wr_complete(qp), 0);
	transfer(near, IBV_WR_RDMA_WRITE, 100, 8);
}

TEST(only_a_qp_made_for_it_has_the_extended_interface)
{
	create_pair(IBV_QPT_RC);
	assert_true((ibv_qp_to_qp_ex(near->qp) != NULL) == near->uses_wr_api);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_send_queue_is_full_until_its_completions_are_polled),
		PAIR_TEST(unsignalled_requests_alone_fill_the_queue),
		PAIR_TEST(a_full_receive_queue_takes_a_list_up_to_the_first_too_many),
		PAIR_TEST(a_list_is_posted_up_to_the_request_with_too_many_pieces),
		PAIR_TEST(too_much_inline_data_is_refused),
		PAIR_TEST(a_transport_refuses_operations_that_it_lacks),
		PAIR_TEST(a_message_over_the_maximum_is_a_length_error),
		PAIR_TEST(an_aborted_batch_posts_nothing),
		PAIR_TEST(a_batch_with_a_bad_request_posts_nothing),
		PAIR_TEST(a_batch_that_does_not_fit_posts_nothing),
		PAIR_TEST(only_a_qp_made_for_it_has_the_extended_interface),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_ONE_PROCESS | THROUGH_BOTH_APIS, argc,
			      argv);
}
