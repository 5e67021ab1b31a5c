/* A child that is forked while its parent has a connection. */
#include "pair.h"

#include <sys/wait.h>

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

static void expect_unharmed_by(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_ok(status);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		transfer(near, opcodes[i], 0, 100000);
		transfer(far, opcodes[i], 0, 100000);
	}
}

/* Far itself is a child forked before the device was opened. This one is forked after. */
TEST(a_child_opens_the_device_anew_and_its_exit_harms_nothing)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, 8);

	pid_t child = fork();

	if (child == 0) {
		struct ibv_context *context = open_device();

		_exit(context && ibv_alloc_pd(context) && ibv_close_device(context) == 0 ? 0 : 1);
	}
	expect_unharmed_by(child);
}

TEST(a_child_that_destroys_what_it_inherited_harms_nothing)
{
	connect_pair(IBV_QPT_RC);
	transfer(far, IBV_WR_RDMA_WRITE, 0, 8);

	pid_t child = fork();

	if (child == 0) {
		ibv_destroy_qp(near->qp);
		ibv_dereg_mr(near->whole.mr);
		ibv_close_device(near->context);
		_exit(0);
	}
	expect_unharmed_by(child);
}

TEST(a_child_cannot_connect_a_qp_that_it_inherited)
{
	connect_pair(IBV_QPT_RC);

	pid_t child = fork();

	if (child == 0) {
		side_modify(near, IBV_QPS_RESET, 0);
		_exit(bring_up(near->qp, near->attr, far->qpn) == EIO ? 0 : 1);
	}
	expect_unharmed_by(child);
}

/* Gives the step that failed, or 0. The child has no queue or region of its parent's to use. */
static int send_to_self_in_the_parents_pd(void)
{
	struct ibv_qp_init_attr init = { .send_cq = near->send_cq,
					 .recv_cq = near->recv_cq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct work send = work_of(near, IBV_WR_SEND, 0, 8);
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_receive;
	struct ibv_wc wc;

	if (ibv_create_qp(near->pd, &init) || errno != EINVAL)
		return 1;
	init.send_cq = init.recv_cq = ibv_create_cq(near->context, 2, NULL, NULL, 0);

	struct ibv_qp *qp = init.send_cq ? ibv_create_qp(near->pd, &init) : NULL;
	struct ibv_mr *mr = ibv_reg_mr(near->pd, near->memory, 16, IBV_ACCESS_LOCAL_WRITE);

	if (!qp || !mr || connect_to_itself(near, qp))
		return 2;

	struct ibv_sge room = { (uintptr_t)near->memory + 8, 8, mr->lkey };

	send.sge[0].lkey = mr->lkey;
	send.wr.sg_list = send.sge;
	if (ibv_post_recv(qp, &(struct ibv_recv_wr){ .sg_list = &room, .num_sge = 1 },
			  &bad_receive) ||
	    ibv_post_send(qp, &send.wr, &bad_send))
		return 3;
	for (int i = 0; i < 2; i++)
		if (!poll_within(init.send_cq, patience_ms(), &wc) || wc.status != IBV_WC_SUCCESS)
			return 4;
	if (memcmp(near->memory, near->memory + 8, 8) != 0)
		return 5;
	return ibv_destroy_qp(near->qp) || ibv_close_device(near->context) ? 6 : 0;
}

TEST(a_child_creates_its_own_queues_in_the_context_and_pd_that_it_inherited)
{
	connect_pair(IBV_QPT_RC);

	pid_t child = fork();

	if (child == 0)
		_exit(send_to_self_in_the_parents_pd());
	expect_unharmed_by(child);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_child_opens_the_device_anew_and_its_exit_harms_nothing),
		PAIR_TEST(a_child_that_destroys_what_it_inherited_harms_nothing),
		PAIR_TEST(a_child_cannot_connect_a_qp_that_it_inherited),
		PAIR_TEST(a_child_creates_its_own_queues_in_the_context_and_pd_that_it_inherited),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | EACH_TEST_APART, argc,
			      argv);
}
