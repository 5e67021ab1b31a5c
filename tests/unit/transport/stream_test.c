/* RDMAP streams between two well-behaved ends. */
#include "pipe.h"
#include "transport/window.h"

enum {
	QUARTER = MEMORY_SIZE / 4,
	SOURCE = 0,
	RECEIVED = QUARTER,
	WRITTEN = 2 * QUARTER,
	FETCHED = 3 * QUARTER
};

static void scribble(struct end *end, uint32_t offset, uint32_t length)
{
	for (uint32_t i = 0; i < length; i++)
		end->memory[offset + i] = (uint8_t)rng_next(&end->wire->rng);
}

/* Cuts a range into three entries, of which any may be empty. */
static void split(struct end *end, struct ibv_sge sges[MAX_SGES], uint32_t offset, uint32_t length)
{
	for (int i = 0; i < MAX_SGES; i++) {
		uint32_t part = i == MAX_SGES - 1 ? length : rng_below(&end->wire->rng, length + 1);

		sges[i] = (struct ibv_sge){ offset, part, end->mr->key };
		offset += part;
		length -= part;
	}
}

static void post_all_three(struct end *end, uint32_t length)
{
	struct ibv_sge sges[MAX_SGES];

	split(end, sges, SOURCE, length);
	assert_int_equal(send_wqe_set_sges(end->qp,
					   build_send(end, IBV_WR_RDMA_WRITE, 0, WRITTEN, 0), sges,
					   MAX_SGES),
			 0);
	post_built(end);
	post_send(end, IBV_WR_RDMA_READ, FETCHED, SOURCE, length);
	split(end, sges, SOURCE, length);
	assert_int_equal(
		send_wqe_set_sges(end->qp, build_send(end, IBV_WR_SEND, 0, 0, 0), sges, MAX_SGES),
		0);
	post_built(end);
}

static void expect_all_three(struct end *end, const struct end *peer, uint32_t length)
{
	static const enum ibv_wc_opcode in_order[] = { IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ,
						       IBV_WC_SEND };
	size_t sent = 0;

	assert_int_equal(end->cq->count, ARRAY_SIZE(in_order) + 1);
	while (end->cq->count) {
		struct ibv_wc wc = expect_completion(end, IBV_WC_SUCCESS);

		assert_int_equal(wc.byte_len, length);
		if (wc.opcode != IBV_WC_RECV)
			assert_int_equal(wc.opcode, in_order[sent++ % ARRAY_SIZE(in_order)]);
	}
	for (uint32_t area = RECEIVED; area <= FETCHED; area += QUARTER) {
		assert_int_equal(memcmp(end->memory + area, peer->memory + SOURCE, length), 0);
		assert_true(length == QUARTER || !end->memory[area + length]);
		memset(end->memory + area, 0, length);
	}
}

/* A write, a read and a send in each direction at once. */
static void exchange(struct pipe *pipe, uint32_t length)
{
	struct end *ends[] = { pipe->a.end, pipe->b.end };
	struct ibv_sge sges[MAX_SGES];

	for (int i = 0; i < 2; i++) {
		scribble(ends[i], SOURCE, length);
		split(ends[i], sges, RECEIVED, length);
		assert_int_equal(
			qp_post_recv(ends[i]->qp,
				     &(struct ibv_recv_wr){ .sg_list = sges, .num_sge = MAX_SGES }),
			0);
	}
	post_all_three(ends[0], length);
	post_all_three(ends[1], length);
	pipe_run(pipe);
	expect_all_three(ends[0], ends[1], length);
	expect_all_three(ends[1], ends[0], length);
}

enum { WITH_CRC = 1, WITH_MARKERS = 2, WITH_TAP = 4, WITH_LONG_FPDUS = 8, VARIANTS = 16 };

static struct pipe *open_variant(unsigned variant)
{
	struct pipe *pipe = pipe_create(variant);

	pipe->a.stream.tapped[STREAM_INBOUND] = variant & WITH_TAP;
	pipe->a.stream.tapped[STREAM_OUTBOUND] = variant & WITH_TAP;
	pipe_start(pipe,
		   (struct mpa_terms){ .crc = variant & WITH_CRC,
				       .send_markers = variant & WITH_MARKERS,
				       .receive_markers = variant & WITH_MARKERS },
		   variant & WITH_LONG_FPDUS ? LOOPBACK_MSS : ETHERNET_MSS);
	return pipe;
}

static void messages_cross_whole(void **state)
{
	static const uint32_t lengths[] = { 0,	  1,	2,    3,     4,	    1424,  1425,   1428,
					    1429, 2047, 2048, 20000, 64750, 64755, QUARTER };

	(void)state;
	for (unsigned variant = 0; variant < VARIANTS; variant++) {
		struct pipe *pipe = open_variant(variant);

		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
			exchange(pipe, lengths[i]);
		pipe_destroy(pipe);
	}
}

static void fpdus_may_be_cut_at_any_byte(void **state)
{
	static const struct {
		uint32_t most_moved, longest, rounds;
	} cuts[] = { { 1, 1600, 2 }, { 9, 100, 40 }, { 700, 9000, 10 }, { 50000, QUARTER, 10 } };

	(void)state;
	for (unsigned variant = 0; variant < VARIANTS; variant++) {
		struct pipe *pipe = open_variant(variant);

		for (size_t i = 0; i < ARRAY_SIZE(cuts); i++) {
			pipe->a.most_read = pipe->b.most_read = cuts[i].most_moved;
			pipe->a.most_written = pipe->b.most_written = cuts[i].most_moved;
			pipe->a.room = pipe->b.room = (size_t)3 * cuts[i].most_moved;
			for (uint32_t round = 0; round < cuts[i].rounds; round++)
				exchange(pipe, rng_below(&pipe->wire->rng, cuts[i].longest));
		}
		pipe_destroy(pipe);
	}
}

static void a_send_completes_when_tcp_has_its_last_byte(void **state)
{
	enum { FPDU_SIZE = 2 + 18 + 100 + 4 };
	struct pipe *pipe = pipe_open(ETHERNET_MSS);

	(void)state;
	pipe->a.room = FPDU_SIZE - 1;
	post_send(pipe->a.end, IBV_WR_SEND, 0, 0, 100);
	assert_int_equal(pipe->a.end->cq->count, 0);
	pipe->a.room++;
	pipe_step(&pipe->a);
	expect_completion(pipe->a.end, IBV_WC_SUCCESS);
	assert_int_equal(pipe->a.sent_size, FPDU_SIZE);
	pipe_destroy(pipe);
}

static void the_last_byte_of_a_write_lands_last(void **state)
{
	struct pipe *pipe = pipe_open(LOOPBACK_MSS);
	uint8_t *target = pipe->b.end->memory;

	(void)state;
	memset(pipe->a.end->memory, 1, QUARTER);
	post_send(pipe->a.end, IBV_WR_RDMA_WRITE, 0, 0, QUARTER);
	pipe->b.most_read = 5000;
	while (!target[QUARTER - 1])
		assert_true(pipe_step(&pipe->b));
	assert_null(memchr(target, 0, QUARTER));
	pipe_destroy(pipe);
}

enum { READ_FPDU_SIZE = 2 + 18 + 28 + 4 };

static void reads_keep_to_the_ord(void **state)
{
	struct pipe *pipe = pipe_open(ETHERNET_MSS);

	(void)state;
	for (uint32_t i = 0; i < 3 * PIPE_DEPTH; i++)
		post_send(pipe->a.end, IBV_WR_RDMA_READ, i, 0, 1);
	assert_int_equal(pipe->a.sent_size, PIPE_DEPTH * READ_FPDU_SIZE);
	pipe_run(pipe);
	for (uint32_t i = 0; i < 3 * PIPE_DEPTH; i++)
		assert_int_equal(expect_completion(pipe->a.end, IBV_WC_SUCCESS).wr_id, i);
	pipe_destroy(pipe);
}

static void a_fence_waits_for_reads(void **state)
{
	struct pipe *pipe = pipe_open(ETHERNET_MSS);

	(void)state;
	pipe->b.end->memory[0] = 42;
	post_send(pipe->a.end, IBV_WR_RDMA_READ, 0, 0, 1);
	build_send(pipe->a.end, IBV_WR_RDMA_WRITE, 0, 1, 1)->flags |= IBV_SEND_FENCE;
	post_built(pipe->a.end);
	assert_int_equal(pipe->a.sent_size, READ_FPDU_SIZE);
	pipe_run(pipe);
	assert_int_equal(pipe->b.end->memory[1], 42);
	pipe_destroy(pipe);
}

static void a_full_send_queue_does_not_starve_the_peers_read(void **state)
{
	struct pipe *pipe = pipe_open(ETHERNET_MSS);

	(void)state;
	pipe->b.room = 4096;
	for (int i = 0; i < QUEUE_DEPTH; i++)
		post_send(pipe->b.end, IBV_WR_RDMA_WRITE, 0, 0, 8192);
	post_send(pipe->a.end, IBV_WR_RDMA_READ, FETCHED, 0, 1);
	while (!pipe->a.end->cq->count) {
		pipe_step(&pipe->b);
		assert_true(pipe_step(&pipe->a));
	}
	assert_in_range(pipe->b.end->cq->count, 1, 2);
	pipe_destroy(pipe);
}

static void count_notification(struct listener *listener)
{
	container_of(listener, struct end, listener)->events++;
}

/* Returns the key of a window that `end` has bound over a region of its own. */
static uint32_t bind_window(struct end *end, struct mw *mw, const struct mr *mr)
{
	build_send(end, IBV_WR_BIND_MW, 0, 0, 0)->bind = (struct window_bind){
		mw->key,      mr->key, 0, 64, IBV_ACCESS_REMOTE_WRITE, (uint8_t)(mw->key + 1),
		IBV_MW_TYPE_2
	};
	post_built(end);
	expect_completion(end, IBV_WC_SUCCESS);
	return mw->key;
}

static void each_of_the_four_sends_has_its_opcode_and_effect(void **state)
{
	struct pipe *pipe = pipe_open(ETHERNET_MSS);
	struct end *a = pipe->a.end, *b = pipe->b.end;
	struct region region = { (uintptr_t)b->memory, 64, 0,
				 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND };
	struct mw *mw;
	struct mr *mr;

	(void)state;
	b->listener.completion_event = count_notification;
	assert_int_equal(mr_create(b->pd, &region, &mr), 0);
	assert_int_equal(mw_create(b->pd, IBV_MW_TYPE_2, &mw), 0);
	for (unsigned opcode = RDMAP_SEND; rdmap_is_send(opcode); opcode++) {
		bool invalidates = opcode == 4 || opcode == 6, solicits = opcode >= 5;
		struct send_wqe *wqe =
			build_send(a, invalidates ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND, 0, 0, 3000);
		uint32_t key = wqe->immediate = invalidates ? bind_window(b, mw, mr) : 0;

		wqe->flags |= solicits ? IBV_SEND_SOLICITED : 0;
		post_recv(b, 0, 3000);
		b->events = 0;
		cq_arm(b->cq, true);
		post_built(a);
		assert_int_equal(pipe->a.sent[3], 0x40 | opcode);
		pipe_run(pipe);

		struct ibv_wc wc = expect_completion(b, IBV_WC_SUCCESS);

		assert_int_equal(b->events, solicits);
		assert_int_equal(wc.wc_flags, invalidates ? IBV_WC_WITH_INV : 0);
		assert_int_equal(wc.invalidated_rkey, key);
		assert_null(mw->on_region.target);
	}
	mw_destroy(mw);
	assert_int_equal(mr_destroy(mr), 0);
	pipe_destroy(pipe);
}

static void a_responder_waits_for_each_kind_of_rtr(void **state)
{
	static const uint8_t opcodes[] = { [MPA_RTR_SEND] = RDMAP_SEND,
					   [MPA_RTR_WRITE] = RDMAP_WRITE,
					   [MPA_RTR_READ] = RDMAP_READ_REQUEST };

	(void)state;
	for (unsigned rtr = MPA_RTR_SEND; rtr <= MPA_RTR_READ; rtr *= 2) {
		struct pipe *pipe = pipe_create(rtr);

		pipe_start(pipe, (struct mpa_terms){ .rtr = (uint8_t)rtr, .ord = 1 }, ETHERNET_MSS);
		assert_int_equal(pipe->a.sent[3], 0x40 | opcodes[rtr]);
		post_send(pipe->b.end, IBV_WR_RDMA_WRITE, 0, 0, 0);
		assert_int_equal(pipe->b.sent_size, 0);
		assert_int_equal(pipe->b.readies, 0);
		pipe_step(&pipe->b);
		expect_completion(pipe->b.end, IBV_WC_SUCCESS);
		exchange(pipe, 100);
		assert_int_equal(pipe->b.readies, 1);
		assert_int_equal(pipe->a.readies, 0);
		pipe_destroy(pipe);
	}
}

static void a_refused_reply_is_answered_with_a_terminate_alone(void **state)
{
	struct pipe *pipe = pipe_create(1);

	(void)state;
	pipe_start(pipe, (struct mpa_terms){ .rtr = MPA_RTR_WRITE, .refusal = MPA_NO_MATCHING_RTR },
		   ETHERNET_MSS);
	pipe_run(pipe);
	assert_int_equal(pipe->b.ending, STREAM_END_TERMINATED);
	assert_int_equal(pipe->b.cause, 0x2007);
	assert_int_equal(pipe->b.readies, 0);
	pipe_destroy(pipe);
}

static void a_nudge_is_an_empty_write_that_no_program_sees(void **state)
{
	enum { EMPTY_WRITE_SIZE = 2 + 14 + 4 };
	struct pipe *pipe = pipe_open(ETHERNET_MSS);
	struct end *a = pipe->a.end, *b = pipe->b.end;

	(void)state;
	assert_false(stream_is_unanswered(&pipe->a.stream));
	post_send(a, IBV_WR_RDMA_WRITE, SOURCE, WRITTEN, 100);
	pipe_run(pipe);
	expect_completion(a, IBV_WC_SUCCESS);
	assert_true(stream_is_unanswered(&pipe->a.stream));

	stream_nudge(&pipe->a.stream);
	assert_int_equal(pipe->a.sent_size, EMPTY_WRITE_SIZE);
	pipe_run(pipe);
	assert_int_equal(a->cq->count + b->cq->count, 0);

	/* It must not come between the segments of a message. */
	pipe->a.room = ETHERNET_MSS;
	scribble(a, SOURCE, QUARTER);
	post_send(a, IBV_WR_RDMA_WRITE, SOURCE, WRITTEN, QUARTER);
	stream_nudge(&pipe->a.stream);
	pipe_run(pipe);
	expect_completion(a, IBV_WC_SUCCESS);
	assert_memory_equal(b->memory + WRITTEN, a->memory + SOURCE, QUARTER);

	memset(b->memory + WRITTEN, 0, QUARTER);
	exchange(pipe, 100);
	assert_false(stream_is_unanswered(&pipe->a.stream));
	pipe_destroy(pipe);
}

static void a_muted_end_speaks_once_its_peer_has(void **state)
{
	struct pipe *pipe = pipe_open(ETHERNET_MSS);

	(void)state;
	pipe->b.stream.muted = true;
	post_send(pipe->b.end, IBV_WR_RDMA_WRITE, 0, 0, 8);
	pipe_run(pipe);
	assert_int_equal(pipe->b.end->cq->count, 0);
	post_send(pipe->a.end, IBV_WR_RDMA_WRITE, 0, 0, 8);
	pipe_run(pipe);
	expect_completion(pipe->b.end, IBV_WC_SUCCESS);
	pipe_destroy(pipe);
}

static void the_tap_sees_each_fpdu_once_and_can_hold_or_end_the_stream(void **state)
{
	struct pipe *pipe = open_variant(WITH_TAP);
	struct end *a = pipe->a.end, *b = pipe->b.end;

	(void)state;
	pipe->a.fate = FPDU_WAITS;
	post_recv(a, 0, 3000);
	post_send(b, IBV_WR_SEND, 0, 0, 3000);
	post_send(a, IBV_WR_RDMA_WRITE, 0, 0, 2000);
	pipe_run(pipe);
	assert_int_equal(a->cq->count, 0);

	pipe->a.fate = FPDU_GOES;
	pipe->a.room = 0;
	stream_resume(&pipe->a.stream);
	pipe->a.room = PIPE_SIZE;
	pipe_run(pipe);
	assert_int_equal(a->cq->count, 2);
	assert_int_equal(pipe->a.tapped[STREAM_INBOUND], 3);
	assert_int_equal(pipe->a.tapped[STREAM_OUTBOUND], 2);

	pipe->a.fate = FPDU_ENDS_STREAM;
	post_send(a, IBV_WR_RDMA_WRITE, 0, 0, 8);
	assert_int_equal(pipe->a.ending, STREAM_END_LOCAL);
	assert_int_equal(pipe->a.sent_size, 0);
	pipe_destroy(pipe);
}

static int set_state(struct end *end, enum ibv_qp_state next)
{
	return qp_modify(end->qp, &(struct ibv_qp_attr){ .qp_state = next }, IBV_QP_STATE);
}

static void a_close_delivers_what_has_completed_and_flushes_the_rest(void **state)
{
	struct pipe *pipe = pipe_open(ETHERNET_MSS);
	struct end *a = pipe->a.end, *b = pipe->b.end;

	(void)state;
	post_recv(b, 0, 100);
	post_recv(b, 100, 5000);
	post_send(a, IBV_WR_SEND, 0, 0, 100);
	pipe->a.room = 2000;
	post_send(a, IBV_WR_SEND, 0, 0, 5000);
	assert_int_equal(set_state(a, IBV_QPS_SQD), 0);
	pipe_run(pipe);
	for (struct end *end = a; end; end = end == a ? b : NULL) {
		expect_completion(end, IBV_WC_SUCCESS);
		expect_completion(end, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(end->qp->state, IBV_QPS_ERR);
		assert_int_equal(end->events, 0);
	}
	assert_int_equal(pipe->a.ending, STREAM_END_LOCAL);
	assert_int_equal(pipe->b.ending, STREAM_END_OF_FILE);
	pipe_destroy(pipe);
}

static void only_a_stream_leads_to_rts(void **state)
{
	struct pipe *pipe = pipe_create(1);
	struct end *a = pipe->a.end;

	(void)state;
	post_recv(a, 0, 8);
	assert_int_equal(set_state(a, IBV_QPS_INIT), 0);
	assert_int_equal(set_state(a, IBV_QPS_RTR), 0);
	assert_int_equal(set_state(a, IBV_QPS_RTS), -EINVAL);
	assert_int_equal(set_state(a, IBV_QPS_SQE), -EINVAL);
	assert_int_equal(set_state(a, IBV_QPS_SQD), 0);
	assert_int_equal(send_queue_reserve(a->qp, 1), -EINVAL);

	pipe_start(pipe, (struct mpa_terms){ 0 }, ETHERNET_MSS);
	assert_false(stream_may_start(a->qp));
	assert_int_equal(set_state(a, IBV_QPS_INIT), -EINVAL);
	assert_int_equal(set_state(a, IBV_QPS_RTS), 0);
	assert_int_equal(set_state(a, IBV_QPS_SQE), 0);
	expect_completion(a, IBV_WC_WR_FLUSH_ERR);
	pipe_run(pipe);
	assert_int_equal(pipe->b.ending, STREAM_END_TERMINATED);
	assert_int_equal(pipe->b.cause, TERMINATE_LOCAL);

	assert_false(stream_may_start(a->qp));
	assert_int_equal(set_state(a, IBV_QPS_SQD), 0);
	assert_int_equal(set_state(a, IBV_QPS_INIT), 0);
	assert_true(stream_may_start(a->qp));
	pipe_destroy(pipe);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_cross_whole),
		cmocka_unit_test(fpdus_may_be_cut_at_any_byte),
		cmocka_unit_test(a_send_completes_when_tcp_has_its_last_byte),
		cmocka_unit_test(the_last_byte_of_a_write_lands_last),
		cmocka_unit_test(reads_keep_to_the_ord),
		cmocka_unit_test(a_fence_waits_for_reads),
		cmocka_unit_test(a_full_send_queue_does_not_starve_the_peers_read),
		cmocka_unit_test(each_of_the_four_sends_has_its_opcode_and_effect),
		cmocka_unit_test(a_responder_waits_for_each_kind_of_rtr),
		cmocka_unit_test(a_refused_reply_is_answered_with_a_terminate_alone),
		cmocka_unit_test(a_nudge_is_an_empty_write_that_no_program_sees),
		cmocka_unit_test(a_muted_end_speaks_once_its_peer_has),
		cmocka_unit_test(the_tap_sees_each_fpdu_once_and_can_hold_or_end_the_stream),
		cmocka_unit_test(a_close_delivers_what_has_completed_and_flushes_the_rest),
		cmocka_unit_test(only_a_stream_leads_to_rts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
