/*
 * XRC. Far sends. Near, and a third side in a process of its own, share a domain and have an SRQ
 * each, in different PDs.
 */
#include "third.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#define DOMAIN_FILE "domain"

enum { LONG = 300000 };

static struct ibv_xrcd *xrcd; /* of this process */
static uint32_t near_srq, third_srq;

static struct ibv_xrcd *open_domain(struct ibv_context *context, const char *path, int flags)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
					   path ? open(path, O_RDONLY | O_CREAT, 0600) : -1,
					   flags };
	struct ibv_xrcd *opened = ibv_open_xrcd(context, &attr);

	if (path)
		close(attr.fd);
	return opened;
}

static struct ibv_srq *create_srq(struct side *side, struct ibv_xrcd *domain)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { QUEUE_DEPTH, MAX_SGE, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = side->pd,
		.xrcd = domain,
		.cq = side->recv_cq,
	};

	return ibv_create_srq_ex(side->context, &attr);
}

static int do_join(struct side *side, void *number)
{
	xrcd = open_domain(side->context, DOMAIN_FILE, O_CREAT);
	side->srq = xrcd ? create_srq(side, xrcd) : NULL;
	return side->srq ? ibv_get_srq_num(side->srq, number) : errno;
}

static struct ibv_qp *open_receiver(struct ibv_xrcd *domain, uint32_t qpn)
{
	struct ibv_qp_open_attr attr = { .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
						      IBV_QP_OPEN_ATTR_TYPE,
					 .qp_num = qpn,
					 .xrcd = domain,
					 .qp_type = IBV_QPT_XRC_RECV };

	return ibv_open_qp(domain->context, &attr);
}

/* Creates the receive QP if the side has no number for it. */
static int do_open_receiver(struct side *side, void *unused)
{
	struct ibv_qp_init_attr_ex attr = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					    .xrcd = xrcd };

	(void)unused;
	side->qp =
		side->qpn ? open_receiver(xrcd, side->qpn) : ibv_create_qp_ex(side->context, &attr);
	if (!side->qp)
		return errno;
	side->qpn = side->qp->qp_num;
	return 0;
}

static int do_post_to_srq(struct side *side, void *argument)
{
	struct receive *receive = argument;
	struct ibv_recv_wr wr = { .wr_id = receive->id,
				  .sg_list = receive->sge,
				  .num_sge = receive->sge_count },
			   *refused;

	return ibv_post_srq_recv(side->srq, &wr, &refused);
}

static uint64_t post_to_srq(struct side *side, size_t offset, size_t length)
{
	struct receive receive = receive_into(side, offset, length);

	assert_ok(side_call(side, do_post_to_srq, &receive, sizeof receive));
	return receive.id;
}

static int open_three(void **state)
{
	open_pair(state);
	start_third();
	return side_call(near, do_join, &near_srq, sizeof near_srq) ||
	       side_call(third, do_join, &third_srq, sizeof third_srq);
}

static int close_three(void **state)
{
	forget_third();
	side_destroy_qp(near);
	assert_ok(ibv_destroy_srq(near->srq));
	near->srq = NULL;
	assert_ok(ibv_close_xrcd(xrcd));
	/* The daemon may have yet to notice the third side's end. */
	unlink(DOMAIN_FILE);
	return close_pair(state);
}

#define XRC_TEST(test) cmocka_unit_test_setup_teardown(test, open_three, close_three)

static void connect_through(struct side *creator)
{
	far->init.qp_type = IBV_QPT_XRC_SEND;
	near->init.qp_type = third->init.qp_type = IBV_QPT_XRC_RECV;
	side_create_qp(far);
	assert_ok(side_call(creator, do_open_receiver, NULL, 0));
	far->attr.dest_qp_num = near->qpn = third->qpn = creator->qpn;
	near->attr.dest_qp_num = third->attr.dest_qp_num = far->qpn;
	advance(creator, IBV_QPS_RTS);
	advance(far, IBV_QPS_RTS);
}

static struct work work_for(struct side *side, enum ibv_wr_opcode opcode, size_t offset,
			    size_t length)
{
	struct work work = work_of(far, opcode, offset, length);

	aim(&work, side->address + offset, side->whole.rkey);
	work.wr.qp_type.xrc.remote_srqn = side == near ? near_srq : third_srq;
	return work;
}

static void expect_arrived(struct side *side, size_t offset, size_t length)
{
	assert_memory_equal(side->memory + offset, far->expected + offset, length);
	if (side == near)
		note_copy(near, offset, far, offset, length);
}

static void send_to(struct side *side, size_t offset, size_t length)
{
	struct work send = work_for(side, IBV_WR_SEND, offset, length);
	uint64_t id = post_to_srq(side, offset, length);

	perform(far, &send);
	assert_int_equal(expect_received(side, id, length).qp_num, side->qpn);
	expect_arrived(side, offset, length);
}

TEST(one_list_of_requests_reaches_two_processes_in_order)
{
	struct side *const order[] = { near, third, third, near, third, near, near, third };
	struct work sends[ARRAY_SIZE(order)];
	uint64_t ids[ARRAY_SIZE(order)];

	connect_through(near);
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		sends[i] = work_for(order[i], IBV_WR_SEND, i * LONG / 2, i % 3 ? LONG / 2 : 8);
		ids[i] = post_to_srq(order[i], i * LONG / 2, LONG / 2);
	}
	assert_ok(side_post(far, sends, ARRAY_SIZE(sends)));
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		expect_done(far, &sends[i]);
		expect_received(order[i], ids[i], sends[i].sge->length);
		expect_arrived(order[i], i * LONG / 2, sends[i].sge->length);
	}
}

TEST(writes_reads_and_atomics_use_the_memory_of_the_srqs_process)
{
	connect_through(near);

	struct work works[] = { work_for(third, IBV_WR_RDMA_WRITE, 8, LONG),
				work_for(near, IBV_WR_RDMA_READ, MEMORY_BYTES - LONG, LONG),
				work_for(third, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8) };
	uint64_t *counter = (uint64_t *)third->memory;

	*counter = 41;
	assert_ok(side_post(far, works, ARRAY_SIZE(works)));
	for (size_t i = 0; i < ARRAY_SIZE(works); i++)
		expect_done(far, &works[i]);
	expect_arrived(third, 8, LONG);
	note_copy(far, MEMORY_BYTES - LONG, near, MEMORY_BYTES - LONG, LONG);
	assert_int_equal(*counter, 42);
	assert_int_equal(*(uint64_t *)far->memory, 41);
	note_any_change(far, 0, 8);
}

TEST(a_key_counts_only_in_the_pd_of_the_srq_that_is_named)
{
	struct ibv_pd *pd = near->pd;
	struct ibv_srq *other;

	connect_through(near);
	near->pd = near->other_pd;
	assert_non_null(other = create_srq(near, xrcd));
	near->pd = pd;

	/* The read is still being answered when the next request brings another PD. */
	struct work works[] = { work_for(near, IBV_WR_RDMA_READ, 0, MEMORY_BYTES),
				work_for(near, IBV_WR_RDMA_WRITE, 0, 8) };

	assert_ok(ibv_get_srq_num(other, &works[1].wr.qp_type.xrc.remote_srqn));
	assert_ok(side_post(far, works, ARRAY_SIZE(works)));
	expect_done(far, &works[0]);
	note_copy(far, 0, near, 0, MEMORY_BYTES);
	expect_failed(far, &works[1], IBV_WC_REM_ACCESS_ERR);
	expect_event(near, IBV_EVENT_QP_ACCESS_ERR, near->qp);
	assert_ok(ibv_destroy_srq(other));
}

TEST(an_empty_srq_holds_back_what_follows)
{
	connect_through(near);

	struct work sends[] = { work_for(third, IBV_WR_SEND, 0, 8),
				work_for(near, IBV_WR_SEND, 0, 0) };
	uint64_t second = post_to_srq(near, 0, 0);

	assert_ok(side_post(far, sends, ARRAY_SIZE(sends)));
	expect_quiet(near, near->recv_cq);
	expect_received(third, post_to_srq(third, 0, 8), 8);
	expect_received(near, second, 0);
	expect_done(far, &sends[0]);
	expect_done(far, &sends[1]);
}

TEST(an_srq_of_another_domain_is_an_invalid_request)
{
	struct ibv_xrcd *stranger = open_domain(near->context, NULL, O_CREAT);
	struct ibv_srq *srq = create_srq(near, stranger);

	connect_through(near);

	struct work send = work_for(near, IBV_WR_SEND, 0, 8);

	assert_ok(ibv_get_srq_num(srq, &send.wr.qp_type.xrc.remote_srqn));
	post(far, &send);
	expect_failed(far, &send, IBV_WC_REM_INV_REQ_ERR);
	expect_event(near, IBV_EVENT_QP_REQ_ERR, near->qp);
	assert_refused(open_receiver(stranger, near->qpn), EINVAL);
	assert_int_equal(ibv_close_xrcd(stranger), EBUSY);
	assert_ok(ibv_destroy_srq(srq));
	assert_ok(ibv_close_xrcd(stranger));
}

TEST(a_failure_in_one_process_shows_in_the_other_which_can_mend_it)
{
	connect_through(near);

	struct work send = work_for(third, IBV_WR_SEND, 0, 9);
	uint64_t id = post_to_srq(third, 0, 8);

	post(far, &send);
	expect_failed(far, &send, IBV_WC_REM_INV_REQ_ERR);
	expect_completion(third, third->recv_cq, id, IBV_WC_LOC_LEN_ERR);
	expect_state(near, IBV_QPS_ERR);
	reconnect_pair();
	send_to(third, 0, LONG);
	send_to(near, 0, LONG);
}

static bool receiver_has_gone(void)
{
	struct ibv_qp *qp = open_receiver(xrcd, near->qpn);

	if (qp)
		assert_ok(ibv_destroy_qp(qp));
	return !qp && errno == EINVAL;
}

TEST(a_receive_qp_outlives_its_creator_while_it_is_open)
{
	connect_through(third);
	assert_ok(side_call(near, do_open_receiver, NULL, 0));
	assert_int_equal(side_query(near).dest_qp_num, far->qpn);
	send_to(third, 0, 100);
	kill_third();
	send_to(near, 0, LONG);
	side_destroy_qp(near);
	AWAIT(receiver_has_gone());
}

TEST(a_receive_qp_goes_with_the_last_process_that_has_it_open)
{
	far->attr.timeout = 8;
	far->attr.retry_cnt = 1;
	connect_through(third);
	assert_false(receiver_has_gone());
	kill_third();
	AWAIT(receiver_has_gone());

	struct work send = work_for(near, IBV_WR_SEND, 0, 8);

	post_to_srq(near, 0, 8);
	post(far, &send);
	expect_failed(far, &send, IBV_WC_RETRY_EXC_ERR);
}

TEST(a_file_names_one_domain)
{
	struct ibv_xrcd *again = open_domain(near->context, DOMAIN_FILE, 0);
	struct ibv_qp *second;

	assert_refused(open_domain(near->context, DOMAIN_FILE, O_CREAT | O_EXCL), EINVAL);
	assert_refused(open_domain(near->context, "unused", 0), EAGAIN);
	assert_refused(open_domain(near->context, NULL, 0), EINVAL);
	connect_through(near);
	assert_non_null(second = open_receiver(again, near->qpn));
	side_destroy_qp(near);
	send_to(near, 0, 100);
	assert_int_equal(ibv_close_xrcd(again), EBUSY);
	assert_ok(ibv_destroy_qp(second));
	assert_ok(ibv_close_xrcd(again));
	assert_true(receiver_has_gone());
}

TEST(each_half_refuses_the_others_work)
{
	struct ibv_recv_wr receive = { 0 }, *bad_receive;
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND }, *bad_send;

	connect_through(near);
	assert_int_equal(ibv_post_recv(near->qp, &receive, &bad_receive), EINVAL);
	assert_int_equal(ibv_post_send(near->qp, &send, &bad_send), EINVAL);
	assert_int_equal(side_post_receive(far, receive_into(far, 0, 8)), EINVAL);
	assert_int_equal(ibv_destroy_cq(near->recv_cq), EBUSY);
	near->init.qp_type = IBV_QPT_RC;
	near->init.srq = near->srq;
	assert_refused(create_qp_like(near), EINVAL);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		XRC_TEST(one_list_of_requests_reaches_two_processes_in_order),
		XRC_TEST(writes_reads_and_atomics_use_the_memory_of_the_srqs_process),
		XRC_TEST(a_key_counts_only_in_the_pd_of_the_srq_that_is_named),
		XRC_TEST(an_empty_srq_holds_back_what_follows),
		XRC_TEST(an_srq_of_another_domain_is_an_invalid_request),
		XRC_TEST(a_failure_in_one_process_shows_in_the_other_which_can_mend_it),
		XRC_TEST(a_receive_qp_outlives_its_creator_while_it_is_open),
		XRC_TEST(a_receive_qp_goes_with_the_last_process_that_has_it_open),
		XRC_TEST(a_file_names_one_domain),
		XRC_TEST(each_half_refuses_the_others_work),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests),
			      EVERYWHERE | DIRECT_OR_RING | THROUGH_BOTH_APIS, argc, argv);
}
