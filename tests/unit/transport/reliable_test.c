/* RC on a wire that loses, repeats and reorders, which shared memory never does by itself. */
#include "transport/keys.h"
#include "wire.h"

static int set_up(void **state)
{
	*state = wire_create(1, PSN_MASK - 2);
	return 0;
}

static int tear_down(void **state)
{
	wire_destroy(*state);
	return 0;
}

static void fill(struct wire *wire, uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = (uint8_t)rng_next(&wire->rng);
}

static void an_unanswered_send_goes_once_and_once_for_each_retry(void **state)
{
	struct wire *wire = *state;

	post_send(&wire->a, IBV_WR_SEND, 0, 0, 8);
	while (wire_next_timer(wire))
		;
	assert_int_equal(wire->a.in_flight, 1 + 7);
	assert_int_equal(wire->now_ns, 8 * TIMEOUT_NS);
	expect_completion(&wire->a, IBV_WC_RETRY_EXC_ERR);
}

static void a_later_request_gets_a_whole_timeout(void **state)
{
	struct wire *wire = *state;

	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, 8);
	wire_run(wire);
	wire->now_ns = TIMEOUT_NS - 1;
	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, 8);
	while (wire->a.in_flight == 1)
		assert_true(wire_next_timer(wire));
	assert_int_equal(wire->now_ns, 2 * TIMEOUT_NS);
}

static void an_idle_qp_keeps_no_timer(void **state)
{
	struct wire *wire = *state;

	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, 8);
	wire_run(wire);
	assert_true(wire_next_timer(wire));
	assert_false(wire_next_timer(wire));
}

static void a_gap_draws_one_nak_and_the_rest_goes_again(void **state)
{
	struct wire *wire = *state;

	fill(wire, wire->a.memory, 4 * WIRE_MAX_PAYLOAD);
	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, 4 * WIRE_MAX_PAYLOAD);
	wire_pass(&wire->a);

	struct packet lost = wire_take(&wire->a);

	wire_pass(&wire->a);
	wire_pass(&wire->a);

	struct packet nak = wire_pass(&wire->b);

	assert_int_equal(nak.train.syndrome, SYNDROME_NAK_SEQUENCE);
	assert_int_equal(nak.train.psn, lost.train.psn);
	assert_int_equal(wire->b.in_flight, 0);
	assert_int_equal(wire->a.in_flight, 3);
	wire_run(wire);
	expect_completion(&wire->a, IBV_WC_SUCCESS);
	assert_memory_equal(wire->a.memory, wire->b.memory, 4 * WIRE_MAX_PAYLOAD);
}

static void a_read_resumes_where_its_response_broke_off(void **state)
{
	struct wire *wire = *state;

	fill(wire, wire->b.memory, 3 * WIRE_MAX_PAYLOAD);
	post_send(&wire->a, IBV_WR_RDMA_READ, 0, 0, 3 * WIRE_MAX_PAYLOAD);
	wire_pass(&wire->a);
	wire_pass(&wire->b);
	wire_take(&wire->b);
	wire_pass(&wire->b);

	struct packet again = wire_pass(&wire->a);

	assert_int_equal(again.train.remote.range.address, WIRE_MAX_PAYLOAD);
	assert_int_equal(again.train.remote.range.length, 2 * WIRE_MAX_PAYLOAD);
	wire_run(wire);
	expect_completion(&wire->a, IBV_WC_SUCCESS);
	assert_memory_equal(wire->a.memory, wire->b.memory, 3 * WIRE_MAX_PAYLOAD);
}

static void take_rights_away(struct end *end)
{
	key_close(&end->hca, end->mr->key);
}

static void a_late_repeat_of_a_read_is_dropped_once_its_key_has_gone(void **state)
{
	struct wire *wire = *state;

	post_send(&wire->a, IBV_WR_RDMA_READ, 0, 0, 8);

	struct packet request = wire_pass(&wire->a);

	wire_run(wire);
	expect_completion(&wire->a, IBV_WC_SUCCESS);
	take_rights_away(&wire->b);
	wire_deliver(&wire->b, &request);
	assert_int_equal(wire->b.in_flight, 0);
	assert_int_equal(wire->b.qp->state, IBV_QPS_RTS);
	assert_int_equal(wire->b.events, 0);
}

static void a_read_that_is_repeated_and_loses_its_key_midway_gets_its_error(void **state)
{
	struct wire *wire = *state;

	/* One train more than the wire holds. */
	wire->b.qp->max_payload = 1024;
	post_send(&wire->a, IBV_WR_RDMA_READ, 0, 0, (WIRE_CAPACITY + 1) * 1024);

	struct packet request = wire_pass(&wire->a);

	wire_deliver(&wire->b, &request);
	take_rights_away(&wire->b);
	wire_run(wire);
	expect_completion(&wire->a, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(wire->b.last_event, IBV_EVENT_QP_ACCESS_ERR);
}

static void a_repeat_that_waits_for_room_takes_no_resource_from_a_new_request(void **state)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct wire *wire = *state;

	wire->a.qp->attr.max_rd_atomic = wire->b.qp->attr.max_dest_rd_atomic = 1;
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		post_send(&wire->a, opcodes[i], 0, 0, 8);
		post_send(&wire->a, opcodes[i], 8, 8, 8);

		struct packet request = wire_pass(&wire->a);

		for (int copy = 0; copy < WIRE_CAPACITY; copy++)
			wire_deliver(&wire->b, &request);
		wire_deliver(&wire->a, &wire->b.sent[0]);
		assert_int_equal(wire->b.qp->responder.pending_responses, 1);
		wire_pass(&wire->a);
		wire_run(wire);
		expect_completion(&wire->a, IBV_WC_SUCCESS);
		expect_completion(&wire->a, IBV_WC_SUCCESS);
	}
}

static void more_reads_than_the_responder_has_resources_for_are_refused(void **state)
{
	struct wire *wire = *state;

	wire->b.qp->attr.max_dest_rd_atomic = 1;
	wire->b.qp->max_payload = 1024;
	post_send(&wire->a, IBV_WR_RDMA_READ, 0, 0, (WIRE_CAPACITY + 1) * 1024);
	post_send(&wire->a, IBV_WR_RDMA_READ, 0, 0, 8);
	wire_pass(&wire->a);
	wire_pass(&wire->a);
	wire_run(wire);
	expect_completion(&wire->a, IBV_WC_SUCCESS);
	expect_completion(&wire->a, IBV_WC_REM_INV_REQ_ERR);
}

static void what_the_peer_has_taken_is_counted_though_the_qp_ends_before_the_ack(void **state)
{
	struct wire *wire = *state;

	wire->a.link.peer_tables = wire->b.hca.tables;
	post_recv(&wire->b, 0, 8);
	post_send(&wire->a, IBV_WR_SEND, 0, 0, 8);
	wire_pass(&wire->a);
	assert_int_equal(qp_destroy(wire->a.qp), 0);
	wire->a.qp = NULL;
	assert_int_equal(hca_counters(&wire->a.hca)->sent_bytes, 8);
}

static void a_repeated_atomic_gets_the_saved_result(void **state)
{
	struct wire *wire = *state;
	uint64_t *counter = (uint64_t *)wire->b.memory;

	*counter = 41;
	post_send(&wire->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0, 8);
	wire_pass(&wire->a);
	wire_take(&wire->b);
	assert_true(wire_next_timer(wire));
	wire_run(wire);
	expect_completion(&wire->a, IBV_WC_SUCCESS);
	assert_int_equal(*(uint64_t *)wire->a.memory, 41);
	assert_int_equal(*counter, 42);
}

static void an_ack_does_not_complete_a_read_whose_data_was_lost(void **state)
{
	struct wire *wire = *state;

	wire->b.memory[0] = 7;
	post_send(&wire->a, IBV_WR_RDMA_READ, 0, 0, 1);
	post_send(&wire->a, IBV_WR_RDMA_WRITE, 8, 8, 1);
	wire_pass(&wire->a);
	wire_pass(&wire->a);
	wire_take(&wire->b);
	assert_int_equal(wire_pass(&wire->b).train.op, TRAIN_ACK);
	assert_int_equal(wire->a.cq->count, 0);
	wire_run(wire);
	assert_int_equal(expect_completion(&wire->a, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_READ);
	assert_int_equal(wire->a.memory[0], 7);
	expect_completion(&wire->a, IBV_WC_SUCCESS);
}

static void rnr_waits_last_as_long_as_the_code_says(void **state)
{
	static const struct {
		uint8_t code;
		uint64_t microseconds;
	} waits[] = { { 1, 10 },   { 2, 20 },	{ 3, 30 },	{ 4, 40 },	{ 5, 60 },
		      { 12, 640 }, { 13, 960 }, { 30, 327680 }, { 31, 491520 }, { 0, 655360 } };
	struct wire *wire = *state;

	post_send(&wire->a, IBV_WR_SEND, 0, 0, 8);
	for (size_t i = 0; i < ARRAY_SIZE(waits); i++) {
		struct ibv_qp_attr attr = { .min_rnr_timer = waits[i].code };
		uint64_t before = wire->now_ns;

		assert_int_equal(qp_modify(wire->b.qp, &attr, IBV_QP_MIN_RNR_TIMER), 0);
		wire_run(wire);
		assert_true(wire_next_timer(wire));
		assert_int_equal(wire->a.in_flight, 1);
		assert_int_equal(wire->now_ns - before, waits[i].microseconds * NS_PER_US);
	}
}

static void an_owed_ack_rides_with_the_reply(void **state)
{
	struct wire *wire = *state;

	post_recv(&wire->a, 0, 8);
	post_recv(&wire->b, 0, 8);
	post_send(&wire->a, IBV_WR_SEND, 0, 0, 8);
	wire_pass(&wire->a);
	post_send(&wire->b, IBV_WR_SEND, 0, 0, 8);
	wire_pass(&wire->b);
	assert_int_equal(wire->b.in_flight, 0);
	assert_int_equal(expect_completion(&wire->a, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	assert_int_equal(expect_completion(&wire->a, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
}

enum { ROUND_REQUESTS = 16, PIECE = 12 * 1024, COUNTER_AT = ROUND_REQUESTS * PIECE };

struct request {
	enum ibv_wr_opcode opcode;
	uint32_t length;
};

/* Each request has its own piece of both memories, and the two must end up the same. */
static struct request post_random(struct wire *wire, uint32_t at)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct request request = { opcodes[rng_below(&wire->rng, ARRAY_SIZE(opcodes))],
				   rng_below(&wire->rng, PIECE) >> rng_below(&wire->rng, 3) * 6 };

	if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		post_send(&wire->a, request.opcode, at, COUNTER_AT, 8);
		return request;
	}
	fill(wire, (request.opcode == IBV_WR_RDMA_READ ? &wire->b : &wire->a)->memory + at,
	     request.length);
	if (request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		post_recv(&wire->b, at, PIECE);
	post_send(&wire->a, request.opcode, at, at, request.length);
	return request;
}

static void run_round(struct wire *wire, uint64_t *sum)
{
	struct request requests[ROUND_REQUESTS];

	for (uint32_t i = 0; i < ROUND_REQUESTS; i++)
		requests[i] = post_random(wire, i * PIECE);
	do
		wire_run(wire);
	while (wire_next_timer(wire));

	for (uint32_t i = 0, at = 0; i < ROUND_REQUESTS; i++, at += PIECE) {
		enum ibv_wr_opcode opcode = requests[i].opcode;

		assert_int_equal(expect_completion(&wire->a, IBV_WC_SUCCESS).wr_id, at);
		if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
			assert_int_equal(*(uint64_t *)(wire->a.memory + at), (*sum)++);
		else
			assert_memory_equal(wire->a.memory + at, wire->b.memory + at,
					    requests[i].length);
		if (opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
			assert_int_equal(expect_completion(&wire->b, IBV_WC_SUCCESS).byte_len,
					 requests[i].length);
	}
	assert_int_equal(wire->a.cq->count + wire->b.cq->count, 0);
	assert_int_equal(*(uint64_t *)(wire->b.memory + COUNTER_AT), *sum);
}

static void every_byte_and_sum_survives_a_bad_wire(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 100; seed++) {
		uint32_t window = seed % 2 ? 0 : 32 * 1024;
		struct wire *wire = wire_create_paced(seed, PSN_MASK - (uint32_t)seed * 7, window);
		uint64_t sum = 0;

		wire->loss_percent = wire->duplicate_percent = wire->reorder_percent = 5;
		for (int round = 0; round < 20; round++)
			run_round(wire, &sum);
		assert_int_not_equal(hca_counters(&wire->b.hca)->duplicate_requests, 0);
		assert_int_not_equal(hca_counters(&wire->b.hca)->out_of_sequence, 0);
		assert_int_equal(wire->a.events + wire->b.events, 0);
		wire_destroy(wire);
	}
}

int main(void)
{
#define ON_A_WIRE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		ON_A_WIRE(an_unanswered_send_goes_once_and_once_for_each_retry),
		ON_A_WIRE(a_later_request_gets_a_whole_timeout),
		ON_A_WIRE(an_idle_qp_keeps_no_timer),
		ON_A_WIRE(a_gap_draws_one_nak_and_the_rest_goes_again),
		ON_A_WIRE(a_read_resumes_where_its_response_broke_off),
		ON_A_WIRE(a_late_repeat_of_a_read_is_dropped_once_its_key_has_gone),
		ON_A_WIRE(a_read_that_is_repeated_and_loses_its_key_midway_gets_its_error),
		ON_A_WIRE(what_the_peer_has_taken_is_counted_though_the_qp_ends_before_the_ack),
		ON_A_WIRE(a_repeat_that_waits_for_room_takes_no_resource_from_a_new_request),
		ON_A_WIRE(more_reads_than_the_responder_has_resources_for_are_refused),
		ON_A_WIRE(a_repeated_atomic_gets_the_saved_result),
		ON_A_WIRE(an_ack_does_not_complete_a_read_whose_data_was_lost),
		ON_A_WIRE(rnr_waits_last_as_long_as_the_code_says),
		ON_A_WIRE(an_owed_ack_rides_with_the_reply),
		cmocka_unit_test(every_byte_and_sum_survives_a_bad_wire),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
