/* Every operation on connected QPs, when nothing goes wrong. */
#include "pair.h"

/* Around a cache line, a packet, a page and the sizes at which a link may change its method. */
static const size_t sizes[] = { 0,    1,    7,	  8,	 63,	64,    65,     1023,   1024,
				1025, 4096, 4097, 16385, 65536, 65537, 262144, 1048579 };

static void transfer_each_size(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	connect_pair(type);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		transfer(i % 3 ? near : far, opcode, i * 13, sizes[i]);
}

#define SIZES_TEST(name, type, opcode)                                                             \
	TEST(name)                                                                                 \
	{                                                                                          \
		transfer_each_size(type, opcode);                                                  \
	}

SIZES_TEST(rc_send, IBV_QPT_RC, IBV_WR_SEND)
SIZES_TEST(rc_send_with_immediate, IBV_QPT_RC, IBV_WR_SEND_WITH_IMM)
SIZES_TEST(rc_write, IBV_QPT_RC, IBV_WR_RDMA_WRITE)
SIZES_TEST(rc_write_with_immediate, IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM)
SIZES_TEST(rc_read, IBV_QPT_RC, IBV_WR_RDMA_READ)
SIZES_TEST(uc_send, IBV_QPT_UC, IBV_WR_SEND)
SIZES_TEST(uc_send_with_immediate, IBV_QPT_UC, IBV_WR_SEND_WITH_IMM)
SIZES_TEST(uc_write, IBV_QPT_UC, IBV_WR_RDMA_WRITE)
SIZES_TEST(uc_write_with_immediate, IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM)

TEST(every_path_mtu_works)
{
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(near->context, PORT, &port));
	create_pair(IBV_QPT_RC);
	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= port.active_mtu; mtu++) {
		near->attr.path_mtu = far->attr.path_mtu = mtu;
		reconnect_pair();
		transfer(near, IBV_WR_SEND, 0, 10000);
		transfer(near, IBV_WR_RDMA_READ, 0, 10000);
		transfer(near, IBV_WR_RDMA_WRITE, 0, 10000);
	}
}

TEST(a_short_message_leaves_the_rest_of_the_buffer)
{
	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND, 0, 101);
	uint64_t id = post_receive(far, 0, 5000);

	perform(near, &send);
	expect_received(far, id, 101);
	note_copy(far, 0, near, 0, 101);
}

TEST(a_zero_length_request_needs_no_key)
{
	connect_pair(IBV_QPT_RC);

	struct work works[] = { work_of(near, IBV_WR_RDMA_WRITE, 0, 0),
				work_of(near, IBV_WR_RDMA_READ, 0, 0) };

	for (size_t i = 0; i < ARRAY_SIZE(works); i++) {
		aim(&works[i], 0, 0);
		perform(near, &works[i]);
	}
}

static uint64_t word_at(const uint8_t *memory, size_t offset)
{
	uint64_t word;

	memcpy(&word, memory + offset, sizeof(word));
	return word;
}

/* The word at `offset` must come back to near, and then hold `result`. */
static void perform_atomic(const struct work *work, size_t offset, uint64_t result)
{
	perform(near, work);
	note_copy(near, offset, far, offset, sizeof(result));
	memcpy(far->expected + offset, &result, sizeof(result));
	check_memory();
}

TEST(fetch_and_add_wraps_and_returns_the_old_value)
{
	static const uint64_t addends[] = { 0, 1, UINT64_C(0x1ffffffff), UINT64_MAX };

	connect_pair(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(addends); i++) {
		struct work add = work_of(near, IBV_WR_ATOMIC_FETCH_AND_ADD, 24, 8);

		add.wr.wr.atomic.compare_add = addends[i];
		perform_atomic(&add, 24, word_at(far->expected, 24) + addends[i]);
	}
}

TEST(compare_and_swap_swaps_only_on_a_match)
{
	const uint64_t old = word_at(far->expected, 8), new = UINT64_C(0x0123456789abcdef);

	connect_pair(IBV_QPT_RC);

	struct work swap = work_of(near, IBV_WR_ATOMIC_CMP_AND_SWP, 8, 8);

	swap.wr.wr.atomic.swap = new;
	swap.wr.wr.atomic.compare_add = old ^ UINT64_C(1) << 63;
	perform_atomic(&swap, 8, old);
	swap.wr.wr.atomic.compare_add = old;
	perform_atomic(&swap, 8, new);
}

/* Out of order in memory, across packet boundaries, and with an empty one among them. */
static const struct {
	size_t offset, length;
} pieces[MAX_SGE] = { { 300001, 3 }, { 100000, 70001 }, { 5, 0 }, { 9, 1500 } };
enum { PIECES_BYTES = 3 + 70001 + 1500, FLAT = 500000 };

static void fill_pieces(const struct side *side, struct ibv_sge *sge)
{
	for (int i = 0; i < MAX_SGE; i++)
		sge[i] = piece(side, pieces[i].offset, pieces[i].length);
}

static struct work work_in_pieces(enum ibv_wr_opcode opcode)
{
	struct work work = work_of(near, opcode, FLAT, 0);

	work.wr.num_sge = MAX_SGE;
	fill_pieces(near, work.sge);
	return work;
}

static void note_gather(void)
{
	for (size_t i = 0, at = FLAT; i < MAX_SGE; at += pieces[i++].length)
		note_copy(far, at, near, pieces[i].offset, pieces[i].length);
}

static void note_scatter(struct side *to)
{
	for (size_t i = 0, at = FLAT; i < MAX_SGE; at += pieces[i++].length)
		note_copy(to, pieces[i].offset, peer_of(to), at, pieces[i].length);
}

TEST(a_write_gathers)
{
	connect_pair(IBV_QPT_RC);

	struct work write = work_in_pieces(IBV_WR_RDMA_WRITE);

	perform(near, &write);
	note_gather();
}

TEST(a_send_gathers)
{
	connect_pair(IBV_QPT_RC);

	struct work send = work_in_pieces(IBV_WR_SEND);
	uint64_t id = post_receive(far, FLAT, PIECES_BYTES);

	perform(near, &send);
	expect_received(far, id, PIECES_BYTES);
	note_gather();
}

TEST(a_read_scatters)
{
	connect_pair(IBV_QPT_RC);

	struct work read = work_in_pieces(IBV_WR_RDMA_READ);

	perform(near, &read);
	note_scatter(near);
}

TEST(a_receive_scatters)
{
	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND, FLAT, PIECES_BYTES);
	struct receive receive = receive_into(far, 0, 0);

	receive.sge_count = MAX_SGE;
	fill_pieces(far, receive.sge);
	assert_ok(side_post_receive(far, receive));
	perform(near, &send);
	expect_received(far, receive.id, PIECES_BYTES);
	note_scatter(far);
}

TEST(inline_data_needs_no_key_and_is_copied_when_posted)
{
	connect_pair(IBV_QPT_RC);

	struct work works[] = { work_of(near, IBV_WR_SEND, 0, MAX_INLINE),
				work_of(near, IBV_WR_RDMA_WRITE, 1000, 10) };

	works[1].sge[works[1].wr.num_sge++] = piece(near, 2000, 20);
	for (size_t i = 0; i < ARRAY_SIZE(works); i++) {
		works[i].wr.send_flags |= IBV_SEND_INLINE;
		works[i].sge[0].lkey = works[i].sge[1].lkey = 0;
	}
	note_copy(far, 0, near, 0, MAX_INLINE);
	note_copy(far, 1000, near, 1000, 10);
	note_copy(far, 1010, near, 2000, 20);

	/* With no receive posted yet, both must be sent again after the buffers have changed. */
	assert_ok(side_post(near, works, ARRAY_SIZE(works)));
	refill(near, 0, 4096);
	expect_received(far, post_receive(far, 0, MAX_INLINE), MAX_INLINE);
	expect_done(near, &works[0]);
	expect_done(near, &works[1]);
}

TEST(a_fence_holds_a_write_until_the_read_before_it_is_complete)
{
	enum { LENGTH = 300000, COPY = 1000000 };

	connect_pair(IBV_QPT_RC);

	struct work works[] = { work_of(near, IBV_WR_RDMA_READ, 0, LENGTH),
				work_of(near, IBV_WR_RDMA_WRITE, 0, LENGTH) };

	works[1].wr.send_flags |= IBV_SEND_FENCE;
	aim(&works[1], far->address + COPY, far->whole.rkey);
	assert_ok(side_post(near, works, ARRAY_SIZE(works)));
	expect_done(near, &works[0]);
	expect_done(near, &works[1]);
	note_copy(near, 0, far, 0, LENGTH);
	note_copy(far, COPY, far, 0, LENGTH);
}

/* Sends and atomics take another path than writes and reads may, and must not be overtaken. */
TEST(requests_of_all_kinds_take_effect_in_order)
{
	connect_pair(IBV_QPT_RC);
	for (int round = 0; round < 20; round++) {
		refill(near, 0, 8192);

		struct work works[] = { work_of(near, IBV_WR_SEND, 0, 64),
					work_of(near, IBV_WR_RDMA_WRITE, 32, 64),
					work_of(near, IBV_WR_ATOMIC_FETCH_AND_ADD, 40, 8),
					work_of(near, IBV_WR_RDMA_READ, 0, 96) };
		uint64_t id = post_receive(far, 0, 64), sum = word_at(near->expected, 40) + 1;

		works[2].sge[0] = piece(near, 2048, 8);
		works[3].sge[0] = piece(near, 4096, 96);
		assert_ok(side_post(near, works, ARRAY_SIZE(works)));
		for (size_t i = 0; i < ARRAY_SIZE(works); i++)
			expect_done(near, &works[i]);
		expect_received(far, id, 64);
		note_copy(far, 0, near, 0, 96);
		note_copy(near, 2048, near, 40, 8);
		memcpy(far->expected + 40, &sum, sizeof(sum));
		note_copy(near, 4096, far, 0, 96);
		check_memory();
	}
}

TEST(more_reads_than_may_be_outstanding_wait_their_turn)
{
	enum { LENGTH = 3000 };
	struct work reads[QUEUE_DEPTH];

	near->attr.max_rd_atomic = far->attr.max_dest_rd_atomic = 1;
	connect_pair(IBV_QPT_RC);
	for (size_t i = 0; i < QUEUE_DEPTH; i++) {
		reads[i] = work_of(near, IBV_WR_RDMA_READ, i * LENGTH, LENGTH);
		post(near, &reads[i]);
	}
	for (size_t i = 0; i < QUEUE_DEPTH; i++)
		expect_done(near, &reads[i]);
	note_copy(near, 0, far, 0, (size_t)QUEUE_DEPTH * LENGTH);
}

TEST(full_queues_in_both_directions_do_not_block_each_other)
{
	enum { HALF = MEMORY_BYTES / 2, COUNT = 32 };
	struct side *sides[] = { near, far };
	struct work sends[2][COUNT];
	uint64_t ids[2][COUNT];

	connect_pair(IBV_QPT_RC);
	for (int i = 0; i < COUNT; i++)
		for (int s = 0; s < 2; s++)
			ids[s][i] = post_receive(sides[s], HALF, HALF);
	for (int i = 0; i < COUNT; i++) {
		for (int s = 0; s < 2; s++) {
			sends[s][i] = work_of(sides[s], IBV_WR_SEND, 0, HALF);
			post(sides[s], &sends[s][i]);
		}
	}
	for (int s = 0; s < 2; s++) {
		for (int i = 0; i < COUNT; i++) {
			expect_done(sides[s], &sends[s][i]);
			expect_received(sides[s], ids[s][i], HALF);
		}
		note_copy(sides[s], HALF, sides[!s], 0, HALF);
	}
}

/* Several times round the queue, so a signalled request must free those before it. */
TEST(unsignalled_requests_take_effect_without_a_completion)
{
	enum { COUNT = 4 * QUEUE_DEPTH };

	connect_pair(IBV_QPT_RC);
	for (size_t i = 1; i <= COUNT; i++) {
		struct work write = work_of(near, IBV_WR_RDMA_WRITE, i - 1, 1);

		if (i % QUEUE_DEPTH)
			write.wr.send_flags = 0;
		post(near, &write);
		if (write.wr.send_flags)
			expect_done(near, &write);
	}
	note_copy(far, 0, near, 0, COUNT);
}

TEST(sq_sig_all_signals_every_request)
{
	near->init.sq_sig_all = 1;
	connect_pair(IBV_QPT_RC);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 8);

	write.wr.send_flags = 0;
	perform(near, &write);
	note_copy(far, 0, near, 0, 8);
}

TEST(a_send_completes_only_once_the_peer_has_taken_it)
{
	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	post(near, &send);
	expect_quiet(near, near->send_cq);

	uint64_t id = post_receive(far, 0, 8);

	expect_done(near, &send);
	note_copy(far, 0, near, 0, 8);
	check_memory();
	expect_received(far, id, 8);
}

TEST(a_qp_can_be_connected_to_itself)
{
	create_pair(IBV_QPT_RC);
	assert_ok(connect_to_itself(near, near->qp));

	struct work send = work_of(near, IBV_WR_SEND, 0, 5000);
	uint64_t id = post_receive(near, 8192, 5000);

	perform(near, &send);
	expect_received(near, id, 5000);
	note_copy(near, 8192, near, 0, 5000);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(rc_send),
		PAIR_TEST(rc_send_with_immediate),
		PAIR_TEST(rc_write),
		PAIR_TEST(rc_write_with_immediate),
		PAIR_TEST(rc_read),
		PAIR_TEST(uc_send),
		PAIR_TEST(uc_send_with_immediate),
		PAIR_TEST(uc_write),
		PAIR_TEST(uc_write_with_immediate),
		PAIR_TEST(every_path_mtu_works),
		PAIR_TEST(a_short_message_leaves_the_rest_of_the_buffer),
		PAIR_TEST(a_zero_length_request_needs_no_key),
		PAIR_TEST(fetch_and_add_wraps_and_returns_the_old_value),
		PAIR_TEST(compare_and_swap_swaps_only_on_a_match),
		PAIR_TEST(a_write_gathers),
		PAIR_TEST(a_send_gathers),
		PAIR_TEST(a_read_scatters),
		PAIR_TEST(a_receive_scatters),
		PAIR_TEST(inline_data_needs_no_key_and_is_copied_when_posted),
		PAIR_TEST(a_fence_holds_a_write_until_the_read_before_it_is_complete),
		PAIR_TEST(requests_of_all_kinds_take_effect_in_order),
		PAIR_TEST(more_reads_than_may_be_outstanding_wait_their_turn),
		PAIR_TEST(full_queues_in_both_directions_do_not_block_each_other),
		PAIR_TEST(unsignalled_requests_take_effect_without_a_completion),
		PAIR_TEST(sq_sig_all_signals_every_request),
		PAIR_TEST(a_send_completes_only_once_the_peer_has_taken_it),
		PAIR_TEST(a_qp_can_be_connected_to_itself),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | THROUGH_BOTH_APIS, argc, argv);
}
