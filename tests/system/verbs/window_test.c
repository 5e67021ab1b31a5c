/* Memory windows of both types. Far binds a window on a region that itself allows nothing remote.
 */
#include "pair.h"

enum { REGION_BYTES = 65536, START = 4096, LENGTH = 8192 };
enum { BINDABLE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND };

static enum ibv_mw_type window_type;

static void prepare(enum ibv_mw_type type)
{
	window_type = type;
	connect_pair(IBV_QPT_RC);
	side_register(far, far->pd, 0, REGION_BYTES, BINDABLE);
	side_create_window(far, type);
}

static struct work binding(size_t start, size_t length, unsigned rights)
{
	struct work bind = work_of(far, IBV_WR_BIND_MW, 0, 0);

	bind.wr.bind_mw.mw = far->window.mw;
	bind.wr.bind_mw.rkey = ibv_inc_rkey(far->window.rkey);
	bind.wr.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ far->extra.mr, far->address + start, length, rights };
	return bind;
}

static int bind_type_1(struct side *side, void *argument)
{
	const struct ibv_send_wr *wr = argument;
	struct ibv_mw_bind bind = { wr->wr_id, wr->send_flags, wr->bind_mw.bind_info };
	int error = ibv_bind_mw(side->qp, side->window.mw, &bind);

	side->window.rkey = side->window.mw->rkey;
	return error;
}

static int post_bind(struct work *bind)
{
	if (window_type == IBV_MW_TYPE_1)
		return side_call(far, bind_type_1, &bind->wr, sizeof(bind->wr));
	far->window.rkey = bind->wr.bind_mw.rkey;
	return side_post(far, bind, 1);
}

static void bind_window(size_t start, size_t length, unsigned rights)
{
	struct work bind = binding(start, length, rights);

	assert_ok(post_bind(&bind));
	expect_done(far, &bind);
}

static void expect_bind_error(struct work bind)
{
	assert_ok(post_bind(&bind));
	expect_failed(far, &bind, IBV_WC_MW_BIND_ERR);
	expect_state(far, IBV_QPS_ERR);
}

static struct work through_window(enum ibv_wr_opcode opcode, size_t offset, size_t length)
{
	struct work work = work_of(near, opcode, offset, length);

	aim(&work, far->address + offset, far->window.rkey);
	return work;
}

static void expect_open(size_t offset, size_t length)
{
	struct work write = through_window(IBV_WR_RDMA_WRITE, offset, length);

	refill(near, offset, length);
	perform(near, &write);
	note_copy(far, offset, near, offset, length);
}

static void expect_denied(struct work work)
{
	expect_refusal(&work, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

static void expect_closed(void)
{
	refill(near, START, 8);
	expect_denied(through_window(IBV_WR_RDMA_WRITE, START, 8));
}

#define WINDOW_TEST(name)                                                                          \
	static void check_##name(void);                                                            \
	TEST(name##_type_1)                                                                        \
	{                                                                                          \
		prepare(IBV_MW_TYPE_1);                                                            \
		check_##name();                                                                    \
	}                                                                                          \
	TEST(name##_type_2)                                                                        \
	{                                                                                          \
		prepare(IBV_MW_TYPE_2);                                                            \
		check_##name();                                                                    \
	}                                                                                          \
	static void check_##name(void)
#define BOTH_TYPES(name) PAIR_TEST(name##_type_1), PAIR_TEST(name##_type_2)

WINDOW_TEST(an_unbound_window_is_closed)
{
	expect_closed();
}

WINDOW_TEST(a_window_opens_exactly_its_range)
{
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	expect_open(START, LENGTH);
	expect_denied(through_window(IBV_WR_RDMA_WRITE, START + 1, LENGTH));
}

WINDOW_TEST(a_window_gives_exactly_its_rights)
{
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_READ);

	struct work read = through_window(IBV_WR_RDMA_READ, START, LENGTH);

	perform(near, &read);
	note_copy(near, START, far, START, LENGTH);
	expect_closed();
}

WINDOW_TEST(a_bound_window_keeps_its_region_busy_until_it_goes)
{
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	assert_int_equal(side_deregister(far), EBUSY);
	expect_open(START, 8);
	side_destroy_window(far);
	expect_closed();
	assert_ok(side_deregister(far));
}

WINDOW_TEST(a_window_must_lie_inside_its_region)
{
	expect_bind_error(binding(START, REGION_BYTES - START + 1, IBV_ACCESS_REMOTE_READ));
}

WINDOW_TEST(the_region_must_allow_binding)
{
	side_register(far, far->pd, 0, REGION_BYTES, IBV_ACCESS_LOCAL_WRITE);
	expect_bind_error(binding(START, LENGTH, IBV_ACCESS_REMOTE_READ));
}

WINDOW_TEST(a_window_key_is_no_local_key)
{
	bind_window(START, LENGTH, REMOTE_RIGHTS);

	struct work write = work_of(far, IBV_WR_RDMA_WRITE, START, 8);

	write.sge[0].lkey = far->window.rkey;
	post(far, &write);
	expect_failed(far, &write, IBV_WC_LOC_PROT_ERR);
}

TEST(rebinding_type_1_retires_the_old_key)
{
	prepare(IBV_MW_TYPE_1);
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);

	struct work stale = through_window(IBV_WR_RDMA_WRITE, START, 8);

	bind_window(START, 2 * LENGTH, IBV_ACCESS_REMOTE_WRITE);
	expect_open(START + LENGTH, LENGTH);
	expect_denied(stale);
}

TEST(binding_type_1_to_nothing_closes_it)
{
	prepare(IBV_MW_TYPE_1);
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	bind_window(START, 0, 0);
	assert_ok(side_deregister(far));
	expect_closed();
}

TEST(ibv_bind_mw_is_for_type_1_alone)
{
	prepare(IBV_MW_TYPE_2);

	struct work bind = binding(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);

	assert_int_equal(side_call(far, bind_type_1, &bind.wr, sizeof(bind.wr)), EINVAL);
	assert_refused(ibv_alloc_mw(near->pd, 3), EINVAL);
}

TEST(type_2_can_be_zero_based)
{
	prepare(IBV_MW_TYPE_2);
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 100);

	aim(&write, 16, far->window.rkey);
	perform(near, &write);
	note_copy(far, START + 16, near, 0, 100);
}

TEST(type_2_must_be_invalidated_before_it_is_bound_again)
{
	prepare(IBV_MW_TYPE_2);
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	expect_bind_error(binding(START, LENGTH, IBV_ACCESS_REMOTE_WRITE));
}

TEST(type_2_serves_only_the_qp_that_bound_it)
{
	prepare(IBV_MW_TYPE_2);
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	side_set_qp_aside(far);
	side_destroy_qp(near);
	connect_pair(IBV_QPT_RC);
	expect_closed();
}

static struct work invalidation(struct side *side, enum ibv_wr_opcode opcode, uint32_t rkey)
{
	struct work work = work_of(side, opcode, 0, 0);

	work.wr.invalidate_rkey = rkey;
	return work;
}

TEST(local_invalidation_closes_type_2_until_it_is_bound_again)
{
	prepare(IBV_MW_TYPE_2);
	for (int round = 0; round < 2; round++) {
		bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);
		expect_open(START, 8);

		struct work invalidate = invalidation(far, IBV_WR_LOCAL_INV, far->window.rkey);

		perform(far, &invalidate);
		expect_closed();
		reconnect_pair();
	}
}

TEST(a_send_invalidates_type_2_and_says_so)
{
	prepare(IBV_MW_TYPE_2);
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	expect_open(START, 8);

	struct work send = invalidation(near, IBV_WR_SEND_WITH_INV, far->window.rkey);
	uint64_t id = post_receive(far, 0, 0);

	perform(near, &send);

	struct ibv_wc wc = expect_received(far, id, 0);

	assert_int_equal(wc.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM), IBV_WC_WITH_INV);
	assert_int_equal(wc.invalidated_rkey, far->window.rkey);
	expect_closed();
	assert_ok(side_deregister(far));
}

/* Cards differ in the status that they give. */
TEST(neither_type_1_nor_a_region_can_be_invalidated)
{
	prepare(IBV_MW_TYPE_1);
	bind_window(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);

	const uint32_t keys[] = { far->window.rkey, far->whole.rkey };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct work invalidate = invalidation(far, IBV_WR_LOCAL_INV, keys[i]);
		struct ibv_wc wc;

		post(far, &invalidate);
		assert_true(side_poll(far, far->send_cq, patience_ms(), &wc));
		assert_int_not_equal(wc.status, IBV_WC_SUCCESS);
		reconnect_pair();
		expect_open(START, 8);
		transfer(near, IBV_WR_RDMA_WRITE, 0, 8);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		BOTH_TYPES(an_unbound_window_is_closed),
		BOTH_TYPES(a_window_opens_exactly_its_range),
		BOTH_TYPES(a_window_gives_exactly_its_rights),
		BOTH_TYPES(a_bound_window_keeps_its_region_busy_until_it_goes),
		BOTH_TYPES(a_window_must_lie_inside_its_region),
		BOTH_TYPES(the_region_must_allow_binding),
		BOTH_TYPES(a_window_key_is_no_local_key),
		PAIR_TEST(rebinding_type_1_retires_the_old_key),
		PAIR_TEST(binding_type_1_to_nothing_closes_it),
		PAIR_TEST(ibv_bind_mw_is_for_type_1_alone),
		PAIR_TEST(type_2_can_be_zero_based),
		PAIR_TEST(type_2_must_be_invalidated_before_it_is_bound_again),
		PAIR_TEST(type_2_serves_only_the_qp_that_bound_it),
		PAIR_TEST(local_invalidation_closes_type_2_until_it_is_bound_again),
		PAIR_TEST(a_send_invalidates_type_2_and_says_so),
		PAIR_TEST(neither_type_1_nor_a_region_can_be_invalidated),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests),
			      EVERYWHERE | DIRECT_OR_RING | THROUGH_BOTH_APIS, argc, argv);
}
