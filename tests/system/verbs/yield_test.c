/*
 * A poll that keeps finding nothing gives up the CPU. On a card an empty poll says that nothing had
 * come a moment ago, and programs rely on it: libfabric goes on to take a disconnection, and drops
 * whatever the peer sent before that. So what comes while the caller is away must be in the answer.
 */
#include "pair.h"

#include <sched.h>
#include <sys/syscall.h>

static _Thread_local bool send_at_next_yield;
static struct work send_of_far;

EXPORT int sched_yield(void)
{
	if (send_at_next_yield) {
		send_at_next_yield = false;
		post(far, &send_of_far);
	}
	return (int)syscall(SYS_sched_yield);
}

static void prepare_send(void)
{

	connect_pair(IBV_QPT_RC);
	transfer(far, IBV_WR_SEND, 0, 8);
	post_receive(near, 8, 8);
	send_of_far = work_of(far, IBV_WR_SEND, 8, 8);
	send_at_next_yield = true;
}

static void expect_sent(void)
{
	expect_done(far, &send_of_far);
	note_copy(near, 8, far, 8, 8);
}

TEST(what_arrives_while_a_poll_yields_is_in_its_answer)
{
	uint64_t deadline = clock_ms() + patience_ms();
	struct ibv_wc wc = { .status = IBV_WC_GENERAL_ERR };
	int found = 0;

	for (prepare_send(); send_at_next_yield && clock_ms() < deadline;)
		found = ibv_poll_cq(near->recv_cq, 1, &wc);
	assert_int_equal(found, 1);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	expect_sent();
}

TEST(and_so_it_is_on_a_cq_with_timestamps)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 4,
					    .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
	struct ibv_cq_ex *cq = ibv_create_cq_ex(near->context, &attr);
	uint64_t deadline = clock_ms() + patience_ms();
	int error = ENOENT;

	assert_non_null(cq);
	assert_ok(ibv_destroy_cq(near->recv_cq));
	near->recv_cq = near->init.recv_cq = ibv_cq_ex_to_cq(cq);
	for (prepare_send(); send_at_next_yield && clock_ms() < deadline;)
		error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });
	assert_ok(error);
	assert_int_equal(cq->status, IBV_WC_SUCCESS);
	ibv_end_poll(cq);
	expect_sent();
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(what_arrives_while_a_poll_yields_is_in_its_answer),
		PAIR_TEST(and_so_it_is_on_a_cq_with_timestamps),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | DIRECT_OR_RING, argc,
			      argv);
}
