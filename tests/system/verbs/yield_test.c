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

TEST(what_arrives_while_a_poll_yields_is_in_its_answer)
{
	uint64_t deadline = clock_ms() + patience_ms();
	struct ibv_wc wc = { .status = IBV_WC_GENERAL_ERR };
	int found = 0;

	connect_pair(IBV_QPT_RC);
	transfer(far, IBV_WR_SEND, 0, 8);
	post_receive(near, 8, 8);
	send_of_far = work_of(far, IBV_WR_SEND, 8, 8);
	for (send_at_next_yield = true; send_at_next_yield && clock_ms() < deadline;)
		found = ibv_poll_cq(near->recv_cq, 1, &wc);
	assert_int_equal(found, 1);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	expect_done(far, &send_of_far);
	note_copy(near, 8, far, 8, 8);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(what_arrives_while_a_poll_yields_is_in_its_answer),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | DIRECT_OR_RING, argc,
			      argv);
}
