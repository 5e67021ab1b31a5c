/* The window and the early timer of a link that can lose packets. */
#include "wire.h"

/* Two trains of four packets fill it. */
enum { WINDOW = 20 * 1024, PIECES = 10, LENGTH = PIECES * WIRE_MAX_PAYLOAD };

static int set_up(void **state)
{
	struct wire *wire = *state = wire_create_paced(1, PSN_MASK - 5, WINDOW);

	wire->now_ns = 1;
	return 0;
}

static int tear_down(void **state)
{
	wire_destroy(*state);
	return 0;
}

static void measure_round_trip(struct wire *wire, uint64_t ns)
{
	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, 8);
	wire->now_ns += ns;
	wire_run(wire);
	expect_completion(&wire->a, IBV_WC_SUCCESS);
	while (wire_next_timer(wire))
		;
}

static void a_sender_stays_within_the_window(void **state)
{
	struct wire *wire = *state;

	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, LENGTH);
	for (int left = PIECES; left; left--) {
		assert_int_equal(wire->a.in_flight, MIN_OF(left, 2));
		wire_pass(&wire->a);
		wire_pass(&wire->b);
	}
	expect_completion(&wire->a, IBV_WC_SUCCESS);
}

static void a_long_read_is_asked_for_in_pieces(void **state)
{
	struct wire *wire = *state;

	memset(wire->b.memory, 7, LENGTH);
	post_send(&wire->a, IBV_WR_RDMA_READ, 0, 0, LENGTH);
	for (int piece = 0; piece < PIECES; piece++) {
		assert_int_equal(wire->a.in_flight, MIN_OF(PIECES - piece, 2));

		struct remote_range asked = wire_pass(&wire->a).train.remote.range;

		assert_int_equal(asked.address, piece * WIRE_MAX_PAYLOAD);
		assert_int_equal(asked.length, WIRE_MAX_PAYLOAD);
		assert_int_equal(wire->a.cq->count, 0);
		wire_pass(&wire->b);
	}
	assert_int_equal(expect_completion(&wire->a, IBV_WC_SUCCESS).byte_len, LENGTH);
	assert_memory_equal(wire->a.memory, wire->b.memory, LENGTH);
}

static void a_loss_is_repaired_after_a_few_round_trips(void **state)
{
	struct wire *wire = *state;

	measure_round_trip(wire, NS_PER_MS);

	uint64_t start = wire->now_ns;

	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, WIRE_MAX_PAYLOAD);
	wire_take(&wire->a);
	assert_true(wire_next_timer(wire));
	assert_int_equal(wire->now_ns - start, 3 * NS_PER_MS);
	/* One packet probes, and its ACK lets the rest go. */
	assert_int_equal(wire_pass(&wire->a).train.length, 1024);
	assert_int_equal(wire->a.in_flight, 0);
	wire_run(wire);
	expect_completion(&wire->a, IBV_WC_SUCCESS);
}

static void early_retransmissions_use_up_no_retries(void **state)
{
	struct wire *wire = *state;

	measure_round_trip(wire, 10 * NS_PER_US);

	uint64_t start = wire->now_ns;

	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, 8);
	while (!wire->a.cq->count)
		assert_true(wire_next_timer(wire));
	expect_completion(&wire->a, IBV_WC_RETRY_EXC_ERR);
	assert_int_equal(wire->now_ns - start, 8 * TIMEOUT_NS);
	assert_in_range(hca_counters(&wire->a.hca)->early_retransmissions, 8, 12);
}

static void a_silent_peer_gives_the_window_back(void **state)
{
	struct wire *wire = *state;

	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, LENGTH);
	assert_false(link_window_is_open(&wire->a.link));
	assert_true(wire_next_timer(wire));
	assert_int_equal(wire->a.link.in_flight, 0);
}

/* All that it had is still in its socket, so each train that it takes makes room for just one. */
static void a_peer_that_was_only_slow_is_not_sent_a_second_window(void **state)
{
	struct wire *wire = *state;

	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, LENGTH);
	assert_true(wire_next_timer(wire));
	while (!wire->a.cq->count) {
		/* Two trains and the probe. */
		assert_in_range(wire->a.in_flight, 1, 3);
		wire_pass(&wire->a);
		wire_pass(&wire->b);
	}
	expect_completion(&wire->a, IBV_WC_SUCCESS);
	assert_int_equal(wire->a.link.doubted, 0);
}

static void an_owed_ack_follows_the_reply_at_once(void **state)
{
	struct wire *wire = *state;

	post_recv(&wire->b, 0, 8);
	post_send(&wire->a, IBV_WR_SEND, 0, 0, 8);
	wire_pass(&wire->a);
	assert_int_equal(wire->b.in_flight, 0);
	post_send(&wire->b, IBV_WR_SEND, 0, 0, 8);
	assert_int_equal(wire->b.in_flight, 2);
	assert_int_equal(wire->b.sent[1].train.op, TRAIN_ACK);
	assert_int_equal(wire->b.sent[1].train.msn, 1);
}

int main(void)
{
#define ON_A_WIRE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		ON_A_WIRE(a_sender_stays_within_the_window),
		ON_A_WIRE(a_long_read_is_asked_for_in_pieces),
		ON_A_WIRE(a_loss_is_repaired_after_a_few_round_trips),
		ON_A_WIRE(early_retransmissions_use_up_no_retries),
		ON_A_WIRE(a_silent_peer_gives_the_window_back),
		ON_A_WIRE(a_peer_that_was_only_slow_is_not_sent_a_second_window),
		ON_A_WIRE(an_owed_ack_follows_the_reply_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
