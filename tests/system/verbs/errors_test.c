/* A wrong key, right or bound: the status, the event, the flush, and no byte changed. */
#include "pair.h"

enum { START = 4096, LENGTH = 8192 }; /* of the region under test */

static const struct operation {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	int right;
} operations[] = {
	{ IBV_WR_RDMA_WRITE, 8, IBV_ACCESS_REMOTE_WRITE },
	{ IBV_WR_RDMA_WRITE, 5000, IBV_ACCESS_REMOTE_WRITE },
	{ IBV_WR_RDMA_READ, 8, IBV_ACCESS_REMOTE_READ },
	{ IBV_WR_RDMA_READ, 5000, IBV_ACCESS_REMOTE_READ },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 8, IBV_ACCESS_REMOTE_ATOMIC },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, 8, IBV_ACCESS_REMOTE_ATOMIC },
};

/* Tries each operation on a new connection, with a new region on each side. */
static void for_each_operation(void (*check)(const struct operation *, struct work *))
{
	create_pair(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		struct work work = work_of(near, operations[i].opcode, START, operations[i].length);

		far->attr.qp_access_flags = REMOTE_RIGHTS;
		reconnect_pair();
		/* A link may find its direct path only once there has been traffic. */
		transfer(near, IBV_WR_RDMA_WRITE, 0, 8);
		side_register(near, near->pd, START, LENGTH, ALL_RIGHTS);
		side_register(far, far->pd, START, LENGTH, ALL_RIGHTS);
		check(&operations[i], &work);
	}
}

#define OPERATIONS_TEST(name)                                                                      \
	static void check_##name(const struct operation *, struct work *);                         \
	TEST(name)                                                                                 \
	{                                                                                          \
		for_each_operation(check_##name);                                                  \
	}                                                                                          \
	static void check_##name(const struct operation *operation __attribute__((unused)),        \
				 struct work *work)

static void expect_access_error(struct work *work, uint64_t address, uint32_t rkey)
{
	aim(work, address, rkey);
	expect_refusal(work, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

OPERATIONS_TEST(rkey_that_never_existed)
{
	expect_access_error(work, far->address + START, ~far->extra.rkey);
}

OPERATIONS_TEST(rkey_with_a_wrong_low_byte)
{
	expect_access_error(work, far->address + START, ibv_inc_rkey(far->extra.rkey));
}

OPERATIONS_TEST(rkey_that_was_deregistered)
{
	assert_ok(side_deregister(far));
	expect_access_error(work, far->address + START, far->extra.rkey);
}

OPERATIONS_TEST(rkey_of_another_pd)
{
	side_register(far, far->other_pd, START, LENGTH, ALL_RIGHTS);
	expect_access_error(work, far->address + START, far->extra.rkey);
}

OPERATIONS_TEST(region_without_the_right)
{
	side_register(far, far->pd, START, LENGTH, ALL_RIGHTS & ~operation->right);
	expect_access_error(work, far->address + START, far->extra.rkey);
}

OPERATIONS_TEST(remote_range_that_starts_too_early)
{
	side_register(far, far->pd, START + 1, LENGTH, ALL_RIGHTS);
	expect_access_error(work, far->address + START, far->extra.rkey);
}

OPERATIONS_TEST(remote_range_that_ends_one_byte_late)
{
	side_register(far, far->pd, START, operation->length - 1, ALL_RIGHTS);
	expect_access_error(work, far->address + START, far->extra.rkey);
}

OPERATIONS_TEST(remote_range_that_wraps_around)
{
	expect_access_error(work, UINT64_MAX - 7, far->extra.rkey);
}

/* To the specification this is an operation that the QP does not support. */
OPERATIONS_TEST(qp_without_the_right)
{
	far->attr.qp_access_flags &= ~operation->right;
	assert_ok(side_modify(far, IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS));
	expect_refusal(work, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

/* A card finds a bad buffer for an atomic's result only when the peer has acted on the request. */
static void expect_protection_error(struct work *work, uint32_t lkey)
{
	if (work->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		work->wr.wr.atomic.compare_add = 0;
	if (work->wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		work->wr.wr.atomic.swap = work->wr.wr.atomic.compare_add;
	work->sge[0].lkey = lkey;
	expect_local_failure(work, IBV_WC_LOC_PROT_ERR);
}

OPERATIONS_TEST(lkey_that_never_existed)
{
	expect_protection_error(work, ~near->extra.lkey);
}

OPERATIONS_TEST(lkey_that_was_deregistered)
{
	assert_ok(side_deregister(near));
	expect_protection_error(work, near->extra.lkey);
}

OPERATIONS_TEST(lkey_of_another_pd)
{
	side_register(near, near->other_pd, START, LENGTH, ALL_RIGHTS);
	expect_protection_error(work, near->extra.lkey);
}

OPERATIONS_TEST(local_range_that_ends_one_byte_late)
{
	side_register(near, near->pd, START, operation->length - 1, ALL_RIGHTS);
	expect_protection_error(work, near->extra.lkey);
}

OPERATIONS_TEST(only_results_need_local_write)
{
	side_register(near, near->pd, START, LENGTH, 0);
	if (operation->opcode != IBV_WR_RDMA_WRITE) {
		expect_protection_error(work, near->extra.lkey);
		return;
	}
	work->sge[0].lkey = near->extra.lkey;
	perform(near, work);
	note_copy(far, START, near, START, operation->length);
}

TEST(a_region_serves_up_to_its_last_byte)
{
	connect_pair(IBV_QPT_RC);
	side_register(far, far->pd, START + 1, LENGTH, ALL_RIGHTS);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, START + 1, LENGTH);

	aim(&write, far->address + START + 1, far->extra.rkey);
	perform(near, &write);
	note_copy(far, START + 1, near, START + 1, LENGTH);
}

TEST(a_misaligned_atomic_is_an_invalid_request)
{
	connect_pair(IBV_QPT_RC);

	struct work add = work_of(near, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);

	aim(&add, far->address + 4, far->whole.rkey);
	expect_refusal(&add, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

TEST(requests_before_the_bad_one_succeed)
{
	connect_pair(IBV_QPT_RC);

	struct work works[] = { work_of(near, IBV_WR_SEND, 0, 100),
				work_of(near, IBV_WR_RDMA_WRITE, 100, 100),
				work_of(near, IBV_WR_RDMA_WRITE, 200, 100) };
	uint64_t id = post_receive(far, 0, 100);

	works[2].sge[0].lkey = ~near->whole.lkey;
	assert_ok(side_post(near, works, ARRAY_SIZE(works)));
	expect_done(near, &works[0]);
	expect_done(near, &works[1]);
	expect_failed(near, &works[2], IBV_WC_LOC_PROT_ERR);
	expect_received(far, id, 100);
	note_copy(far, 0, near, 0, 200);
}

/* The receive's own completion reports these, so there is no event. */
static void expect_bad_receive(struct receive receive, enum ibv_wc_status at_receiver,
			       enum ibv_wc_status at_sender)
{
	struct work send = work_of(near, IBV_WR_SEND, 0, 100);

	assert_ok(side_post_receive(far, receive));

	uint64_t next = post_receive(far, 0, 100);

	post(near, &send);
	expect_failed(near, &send, at_sender);
	expect_completion(far, far->recv_cq, receive.id, at_receiver);
	expect_completion(far, far->recv_cq, next, IBV_WC_WR_FLUSH_ERR);
	expect_state(near, IBV_QPS_ERR);
	expect_state(far, IBV_QPS_ERR);
}

TEST(a_receive_that_is_one_byte_short)
{
	connect_pair(IBV_QPT_RC);
	expect_bad_receive(receive_into(far, 0, 99), IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
}

TEST(a_receive_with_a_wrong_key_right_or_bound)
{
	const struct {
		struct ibv_pd *pd;
		size_t length;
		int rights;
	} regions[] = { { far->other_pd, 100, ALL_RIGHTS },
			{ far->pd, 100, 0 },
			{ far->pd, 99, ALL_RIGHTS } };

	create_pair(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		struct receive receive = receive_into(far, 0, 100);

		reconnect_pair();
		side_register(far, regions[i].pd, 0, regions[i].length, regions[i].rights);
		receive.sge[0].lkey = far->extra.lkey;
		expect_bad_receive(receive, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
	}
}

TEST(work_posted_to_a_failed_qp_is_flushed)
{
	connect_pair(IBV_QPT_RC);
	assert_ok(side_modify(near, IBV_QPS_ERR, 0));

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 8);

	write.wr.send_flags = 0;
	post(near, &write);
	expect_failed(near, &write, IBV_WC_WR_FLUSH_ERR);
	expect_completion(near, near->recv_cq, post_receive(near, 0, 8), IBV_WC_WR_FLUSH_ERR);
}

TEST(uc_drops_a_bad_write_and_carries_on)
{
	connect_pair(IBV_QPT_UC);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 5000);

	aim(&write, far->address, ~far->whole.rkey);
	perform(near, &write);
	transfer(near, IBV_WR_SEND, 8192, 100);
	expect_state(far, IBV_QPS_RTS);
}

TEST(uc_drops_a_send_that_finds_no_receive)
{
	connect_pair(IBV_QPT_UC);

	struct work send = work_of(near, IBV_WR_SEND, 0, 100);
	struct work marker = work_of(near, IBV_WR_RDMA_WRITE, 8192, 1);
	const volatile uint8_t *landing = &far->memory[8192];

	perform(near, &send);
	perform(near, &marker);
	AWAIT(*landing == near->memory[8192]);
	note_copy(far, 8192, near, 8192, 1);
	transfer(near, IBV_WR_SEND, 4096, 50);
}

TEST(a_long_message_stops_at_the_end_of_its_receive)
{
	enum { ROOM = 200000 };

	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND, 0, ROOM + 1);
	uint64_t id = post_receive(far, 0, ROOM);

	post(near, &send);
	expect_failed(near, &send, IBV_WC_REM_INV_REQ_ERR);
	expect_completion(far, far->recv_cq, id, IBV_WC_LOC_LEN_ERR);
	note_any_change(far, 0, ROOM);
}

TEST(a_short_uc_receive_fails_at_the_receiver_alone)
{
	connect_pair(IBV_QPT_UC);

	struct work send = work_of(near, IBV_WR_SEND, 0, 100);
	uint64_t id = post_receive(far, 0, 99);

	perform(near, &send);
	expect_completion(far, far->recv_cq, id, IBV_WC_LOC_LEN_ERR);
	expect_state(near, IBV_QPS_RTS);
}

TEST(a_retry_finds_that_its_buffer_was_deregistered)
{
	connect_pair(IBV_QPT_RC);
	side_register(near, near->pd, 0, 100, 0);

	struct work send = work_of(near, IBV_WR_SEND, 0, 100);

	send.sge[0].lkey = near->extra.lkey;
	post(near, &send);
	assert_ok(side_deregister(near));
	expect_failed(near, &send, IBV_WC_LOC_PROT_ERR);
}

TEST(packets_larger_than_the_responders_mtu_are_invalid)
{
	far->attr.path_mtu = IBV_MTU_512;
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_WRITE, 8192, 512);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 5000);
	struct ibv_async_event event;

	post(near, &write);
	expect_failed(near, &write, IBV_WC_REM_INV_REQ_ERR);
	assert_true(side_take_event(far, patience_ms(), &event));
	expect_state(far, IBV_QPS_ERR);
}

TEST(a_responder_without_resources_serves_no_read_or_atomic)
{
	far->attr.max_dest_rd_atomic = 0;
	create_pair(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		struct work work = work_of(near, operations[i].opcode, START, operations[i].length);

		if (work.wr.opcode == IBV_WR_RDMA_WRITE)
			continue;
		reconnect_pair();
		transfer(near, IBV_WR_RDMA_WRITE, 0, 8);
		expect_refusal(&work, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR);
	}
}

TEST(a_send_cannot_invalidate_a_region)
{
	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND_WITH_INV, 0, 8);

	send.wr.invalidate_rkey = far->whole.rkey;
	expect_refusal(&send, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
	reconnect_pair();
	transfer(near, IBV_WR_RDMA_WRITE, 0, 8);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(rkey_that_never_existed),
		PAIR_TEST(rkey_with_a_wrong_low_byte),
		PAIR_TEST(rkey_that_was_deregistered),
		PAIR_TEST(rkey_of_another_pd),
		PAIR_TEST(region_without_the_right),
		PAIR_TEST(remote_range_that_starts_too_early),
		PAIR_TEST(remote_range_that_ends_one_byte_late),
		PAIR_TEST(remote_range_that_wraps_around),
		PAIR_TEST(qp_without_the_right),
		PAIR_TEST(lkey_that_never_existed),
		PAIR_TEST(lkey_that_was_deregistered),
		PAIR_TEST(lkey_of_another_pd),
		PAIR_TEST(local_range_that_ends_one_byte_late),
		PAIR_TEST(only_results_need_local_write),
		PAIR_TEST(a_region_serves_up_to_its_last_byte),
		PAIR_TEST(a_misaligned_atomic_is_an_invalid_request),
		PAIR_TEST(requests_before_the_bad_one_succeed),
		PAIR_TEST(a_receive_that_is_one_byte_short),
		PAIR_TEST(a_receive_with_a_wrong_key_right_or_bound),
		PAIR_TEST(work_posted_to_a_failed_qp_is_flushed),
		PAIR_TEST(uc_drops_a_bad_write_and_carries_on),
		PAIR_TEST(uc_drops_a_send_that_finds_no_receive),
		PAIR_TEST(a_long_message_stops_at_the_end_of_its_receive),
		PAIR_TEST(a_short_uc_receive_fails_at_the_receiver_alone),
		PAIR_TEST(a_retry_finds_that_its_buffer_was_deregistered),
		PAIR_TEST(packets_larger_than_the_responders_mtu_are_invalid),
		PAIR_TEST(a_responder_without_resources_serves_no_read_or_atomic),
		PAIR_TEST(a_send_cannot_invalidate_a_region),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | THROUGH_BOTH_APIS, argc, argv);
}
