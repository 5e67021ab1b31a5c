/* On-demand paging: regions whose pages may come and go while they are registered. */
#include "pair.h"

#include <sys/mman.h>

enum { ON_DEMAND = ALL_RIGHTS | IBV_ACCESS_ON_DEMAND, SPAN = 256 * 1024, GIB = 1 << 30 };

static int do_protect(struct side *side, void *protection)
{
	return mprotect((void *)(side->address + SPAN), SPAN, *(int *)protection);
}

/* Changes the second SPAN of the side's memory, as its owner sees it. */
static void protect(struct side *side, int protection)
{
	assert_ok(side_call(side, do_protect, &protection, sizeof protection));
}

/* Near posts it while `side` has that protection. The fixture can read the memory only later. */
static void expect_fault(struct side *side, int protection, const struct work *work,
			 enum ibv_wc_status status)
{
	protect(side, protection);
	post(near, work);
	expect_failed(near, work, status);
	if (status == IBV_WC_REM_ACCESS_ERR)
		expect_event(far, IBV_EVENT_QP_ACCESS_ERR, far->qp);
	protect(side, PROT_READ | PROT_WRITE);
}

static void connect_on_demand(void)
{
	connect_pair(IBV_QPT_RC);
	side_register(near, near->pd, 0, MEMORY_BYTES, ON_DEMAND);
	side_register(far, far->pd, 0, MEMORY_BYTES, ON_DEMAND);
}

/* The same as work_of(near), by the on-demand keys of both sides. */
static struct work paged_work(enum ibv_wr_opcode opcode, size_t offset, size_t length)
{
	struct work work = work_of(near, opcode, offset, length);

	work.sge[0].lkey = near->extra.lkey;
	aim(&work, far->address + offset, far->extra.rkey);
	return work;
}

static uint64_t post_paged_receive(size_t offset, size_t length)
{
	struct receive receive = receive_into(far, offset, length);

	receive.sge[0].lkey = far->extra.lkey;
	assert_ok(side_post_receive(far, receive));
	return receive.id;
}

static void move_every_way(void)
{
	struct work write = paged_work(IBV_WR_RDMA_WRITE, 1, SPAN);
	struct work read = paged_work(IBV_WR_RDMA_READ, SPAN + 8, SPAN);
	struct work send = paged_work(IBV_WR_SEND, (size_t)3 * SPAN, SPAN);
	uint64_t id = post_paged_receive((size_t)3 * SPAN, SPAN);

	perform(near, &write);
	note_copy(far, 1, near, 1, SPAN);
	perform(near, &read);
	note_copy(near, SPAN + 8, far, SPAN + 8, SPAN);
	perform(near, &send);
	expect_received(far, id, SPAN);
	note_copy(far, (size_t)3 * SPAN, near, (size_t)3 * SPAN, SPAN);
}

TEST(pages_that_come_after_the_registration_are_used)
{
	protect(near, PROT_NONE);
	protect(far, PROT_NONE);
	connect_on_demand();
	protect(near, PROT_READ | PROT_WRITE);
	protect(far, PROT_READ | PROT_WRITE);
	move_every_way();
}

TEST(a_list_may_mix_on_demand_keys_with_others)
{
	connect_on_demand();

	struct work send = work_of(near, IBV_WR_SEND, 0, SPAN);
	uint64_t id = post_paged_receive(0, SPAN);

	send.wr.num_sge = 4;
	send.sge[0] = piece(near, 0, 10);
	send.sge[1] = piece(near, 10, SPAN / 2);
	send.sge[2] = (struct ibv_sge){ 0 };
	send.sge[3] = piece(near, 10 + SPAN / 2, SPAN / 2 - 10);
	send.sge[1].lkey = near->extra.lkey;
	perform(near, &send);
	expect_received(far, id, SPAN);
	note_copy(far, 0, near, 0, SPAN);
}

static int register_everything(struct side *side, void *unused)
{
	struct ibv_mr *mr = ibv_reg_mr(side->pd, NULL, SIZE_MAX, ON_DEMAND);

	(void)unused;
	if (!mr)
		return errno;
	side->extra = (struct region){ mr, mr->lkey, mr->rkey };
	return 0;
}

TEST(an_implicit_region_covers_the_address_space)
{
	connect_pair(IBV_QPT_RC);
	assert_ok(side_call(near, register_everything, NULL, 0));
	assert_ok(side_call(far, register_everything, NULL, 0));
	move_every_way();

	struct work nowhere = paged_work(IBV_WR_RDMA_WRITE, 0, 8);

	aim(&nowhere, 8, far->extra.rkey);
	expect_refusal(&nowhere, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

TEST(a_page_that_has_gone_fails_the_peers_request)
{
	const struct {
		enum ibv_wr_opcode opcode;
		int protection;
	} cases[] = { { IBV_WR_RDMA_WRITE, PROT_READ },
		      { IBV_WR_RDMA_READ, PROT_NONE },
		      { IBV_WR_ATOMIC_FETCH_AND_ADD, PROT_READ } };

	connect_on_demand();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct work work = paged_work(cases[i].opcode, SPAN, 8);

		expect_fault(far, cases[i].protection, &work, IBV_WC_REM_ACCESS_ERR);
		reconnect_pair();
	}
}

TEST(a_read_fails_where_it_meets_a_hole)
{
	connect_on_demand();

	struct work read = paged_work(IBV_WR_RDMA_READ, 0, SPAN + 1);

	expect_fault(far, PROT_NONE, &read, IBV_WC_REM_ACCESS_ERR);
	note_any_change(near, 0, SPAN);
}

TEST(a_page_that_has_gone_fails_a_send)
{
	connect_on_demand();

	struct work send = paged_work(IBV_WR_SEND, SPAN - 4, 8);

	expect_fault(near, PROT_NONE, &send, IBV_WC_LOC_PROT_ERR);
}

TEST(a_page_that_has_gone_fails_a_receive)
{
	connect_on_demand();

	struct work send = paged_work(IBV_WR_SEND, 0, 8);
	uint64_t id = post_paged_receive(SPAN, 8);

	expect_fault(far, PROT_READ, &send, IBV_WC_REM_OP_ERR);
	expect_completion(far, far->recv_cq, id, IBV_WC_LOC_PROT_ERR);
}

TEST(a_window_on_such_a_region_is_on_demand_too)
{
	connect_on_demand();
	side_create_window(far, IBV_MW_TYPE_2);

	struct work bind = work_of(far, IBV_WR_BIND_MW, 0, 0),
		    write = paged_work(IBV_WR_RDMA_WRITE, SPAN, 8);

	bind.wr.bind_mw.mw = far->window.mw;
	bind.wr.bind_mw.rkey = ibv_inc_rkey(far->window.rkey);
	bind.wr.bind_mw.bind_info = (struct ibv_mw_bind_info){ far->extra.mr, far->address + SPAN,
							       8, IBV_ACCESS_REMOTE_WRITE };
	perform(far, &bind);
	aim(&write, far->address + SPAN, bind.wr.bind_mw.rkey);
	perform(near, &write);
	note_copy(far, SPAN, near, SPAN, 8);
	expect_fault(far, PROT_NONE, &write, IBV_WC_REM_ACCESS_ERR);
}

static bool is_resident(void *page)
{
	unsigned char resident;

	assert_ok(mincore(page, 1, &resident));
	return resident & 1;
}

static int prefetch(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, struct ibv_sge sge)
{
	return ibv_advise_mr(pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1);
}

TEST(only_advice_brings_pages_in)
{
	const enum ibv_advise_mr_advice writing = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	char *area = mmap(NULL, GIB, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct ibv_mr *mr = ibv_reg_mr(near->pd, area, GIB, ON_DEMAND);
	struct ibv_mr *fixed = ibv_reg_mr(near->pd, area, SPAN, IBV_ACCESS_ON_DEMAND);

	assert_true(mr && fixed);

	struct ibv_sge sge = { (uintptr_t)area, SPAN, mr->lkey };

	assert_ok(prefetch(near->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, sge));
	assert_false(is_resident(area));
	assert_ok(prefetch(near->pd, writing, sge));
	assert_true(is_resident(area));
	assert_false(is_resident(area + GIB / 2));

	assert_int_equal(prefetch(near->other_pd, writing, sge), EPERM);
	assert_int_equal(prefetch(near->pd, writing, (struct ibv_sge){ sge.addr, 8, fixed->lkey }),
			 EPERM);
	assert_int_equal(prefetch(near->pd, writing, (struct ibv_sge){ sge.addr - 1, 8, mr->lkey }),
			 EFAULT);
	assert_int_equal(prefetch(near->pd, writing, piece(near, 0, 8)), EINVAL);
	assert_ok(munmap(area, GIB));
	assert_int_equal(prefetch(near->pd, writing, sge), EFAULT);
	assert_ok(ibv_dereg_mr(mr));
	assert_ok(ibv_dereg_mr(fixed));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(pages_that_come_after_the_registration_are_used),
		PAIR_TEST(a_list_may_mix_on_demand_keys_with_others),
		PAIR_TEST(an_implicit_region_covers_the_address_space),
		PAIR_TEST(a_page_that_has_gone_fails_the_peers_request),
		PAIR_TEST(a_read_fails_where_it_meets_a_hole),
		PAIR_TEST(a_page_that_has_gone_fails_a_send),
		PAIR_TEST(a_page_that_has_gone_fails_a_receive),
		PAIR_TEST(a_window_on_such_a_region_is_on_demand_too),
		PAIR_TEST(only_advice_brings_pages_in),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | DIRECT_OR_RING, argc, argv);
}
