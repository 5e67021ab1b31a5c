/* Protection domains and memory regions. */
#include "pair.h"

#include <sys/mman.h>

static struct ibv_mr *try_register(void *address, size_t length, int rights)
{
	return ibv_reg_mr(near->pd, address, length, rights);
}

TEST(a_region_describes_itself)
{
	side_register(near, near->pd, 3, 1000, ALL_RIGHTS | IBV_ACCESS_RELAXED_ORDERING);

	const struct ibv_mr *mr = near->extra.mr;

	assert_ptr_equal(mr->context, near->context);
	assert_ptr_equal(mr->pd, near->pd);
	assert_ptr_equal(mr->addr, near->memory + 3);
	assert_int_equal(mr->length, 1000);
	assert_int_not_equal(mr->lkey, near->whole.lkey);
	assert_int_not_equal(mr->rkey, near->whole.rkey);
}

TEST(memory_that_is_not_all_there_is_a_fault)
{
	const size_t page = sysconf(_SC_PAGESIZE);
	char *pages =
		mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ok(munmap(pages + page, page));
	assert_refused(try_register(NULL, page, 0), EFAULT);
	assert_refused(try_register(pages + page, page, 0), EFAULT);
	assert_refused(try_register(pages, page + 1, 0), EFAULT);
	assert_refused(try_register(pages, 3 * page, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	assert_ok(munmap(pages, 3 * page));
}

TEST(memory_must_allow_what_the_region_does)
{
	const size_t page = sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_refused(try_register(pages, page, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	assert_non_null(near->extra.mr = try_register(pages, page, IBV_ACCESS_REMOTE_READ));
	assert_ok(side_deregister(near));
	assert_ok(mprotect(pages, page, PROT_NONE));
	assert_refused(try_register(pages, page, 0), EFAULT);
	assert_ok(munmap(pages, page));
}

TEST(impossible_rights_and_ranges_are_invalid)
{
	assert_refused(try_register(near->memory, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	assert_refused(try_register(near->memory, 8, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
	assert_refused(try_register(near->memory, 8, 1 << 15), EINVAL);
	assert_refused(try_register(near->memory, SIZE_MAX, 0), EINVAL);
}

TEST(a_pd_is_busy_while_anything_is_in_it)
{
	struct ibv_pd *pd = near->other_pd;

	side_register(near, pd, 0, 8, 0);
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(side_deregister(near));

	struct ibv_ah *ah = ibv_create_ah(pd, &near->attr.ah_attr);

	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_destroy_ah(ah));

	struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1);

	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_dealloc_mw(mw));

	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });

	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_destroy_srq(srq));

	near->init.qp_type = IBV_QPT_RC;
	assert_non_null(near->qp = ibv_create_qp(pd, &near->init));
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
}

enum { START = 8192, LENGTH = 16384 };

static int register_at_iova(struct side *side, void *iova)
{
	struct ibv_mr *mr = ibv_reg_mr_iova2(side->pd, (void *)(side->address + START), LENGTH,
					     *(uint64_t *)iova, ALL_RIGHTS);

	if (!mr)
		return errno;
	side->extra = (struct region){ mr, mr->lkey, mr->rkey };
	return 0;
}

TEST(an_iova_replaces_the_address_on_both_sides)
{
	uint64_t near_iova = UINT64_C(0xabcd) << 48, far_iova = 0;

	connect_pair(IBV_QPT_RC);
	assert_ok(side_call(near, register_at_iova, &near_iova, sizeof(near_iova)));
	assert_ok(side_call(far, register_at_iova, &far_iova, sizeof(far_iova)));

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 5000);

	write.sge[0] = (struct ibv_sge){ near_iova + 10, 5000, near->extra.lkey };
	aim(&write, far_iova + 20, far->extra.rkey);
	perform(near, &write);
	note_copy(far, START + 20, near, START + 10, 5000);
	aim(&write, far->address + START, far->extra.rkey);
	expect_refusal(&write, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

struct change {
	int flags, rights;
	struct ibv_pd *pd;
	uint64_t address;
};

static int do_reregister(struct side *side, void *argument)
{
	const struct change *change = argument;
	struct ibv_mr *mr = side->extra.mr;
	int result = ibv_rereg_mr(mr, change->flags, change->pd, (void *)change->address,
				  change->address ? LENGTH : 0, change->rights);

	side->extra = (struct region){ mr, mr->lkey, mr->rkey };
	return result;
}

static int reregister(struct side *side, struct change change)
{
	return side_call(side, do_reregister, &change, sizeof(change));
}

static void write_through_extra(size_t offset, bool allowed)
{
	struct work write = work_of(near, IBV_WR_RDMA_WRITE, offset, 100);

	aim(&write, far->address + offset, far->extra.rkey);
	if (allowed) {
		perform(near, &write);
		note_copy(far, offset, near, offset, 100);
	} else {
		expect_refusal(&write, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
	}
}

TEST(reregistering_changes_the_rights)
{
	connect_pair(IBV_QPT_RC);
	side_register(far, far->pd, START, LENGTH, 0);
	assert_ok(reregister(far,
			     (struct change){ IBV_REREG_MR_CHANGE_ACCESS, .rights = ALL_RIGHTS }));
	write_through_extra(START, true);
	assert_ok(reregister(far, (struct change){ IBV_REREG_MR_CHANGE_ACCESS,
						   .rights = IBV_ACCESS_LOCAL_WRITE }));
	write_through_extra(START + 100, false);
}

TEST(reregistering_changes_the_pd)
{
	connect_pair(IBV_QPT_RC);
	side_register(far, far->other_pd, START, LENGTH, ALL_RIGHTS);
	assert_ok(reregister(far, (struct change){ IBV_REREG_MR_CHANGE_PD, .pd = far->pd }));
	write_through_extra(START, true);
	assert_ok(reregister(far, (struct change){ IBV_REREG_MR_CHANGE_PD, .pd = far->other_pd }));
	write_through_extra(START + 100, false);
}

TEST(reregistering_changes_the_range)
{
	connect_pair(IBV_QPT_RC);
	side_register(far, far->pd, START, LENGTH, ALL_RIGHTS);
	assert_ok(reregister(far, (struct change){ IBV_REREG_MR_CHANGE_TRANSLATION,
						   .address = far->address + START + LENGTH }));
	write_through_extra(START + LENGTH, true);
	write_through_extra(START, false);
}

TEST(reregistering_updates_the_description_and_moves_the_hold_on_the_pd)
{
	side_register(near, near->pd, 0, 8, 0);
	assert_ok(reregister(
		near, (struct change){ IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_PD, 0,
				       near->other_pd, near->address + START }));
	assert_ptr_equal(near->extra.mr->addr, near->memory + START);
	assert_int_equal(near->extra.mr->length, LENGTH);
	assert_ptr_equal(near->extra.mr->pd, near->other_pd);
	assert_int_equal(ibv_dealloc_pd(near->other_pd), EBUSY);
}

TEST(bad_input_to_reregistering_leaves_the_region_valid)
{
	connect_pair(IBV_QPT_RC);
	side_register(far, far->pd, START, LENGTH, ALL_RIGHTS);
	assert_int_equal(reregister(far, (struct change){ .flags = 1 << 10 }),
			 IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(
		reregister(far, (struct change){ .flags = IBV_REREG_MR_CHANGE_TRANSLATION }),
		IBV_REREG_MR_ERR_INPUT);
	write_through_extra(START, true);
}

/* The man page allows only deregistering after this error. */
TEST(reregistering_unmapped_memory_is_a_fault)
{
	side_register(near, near->pd, START, LENGTH, ALL_RIGHTS);
	assert_int_equal(
		reregister(near, (struct change){ IBV_REREG_MR_CHANGE_TRANSLATION, .address = 8 }),
		IBV_REREG_MR_ERR_CMD);
	assert_int_equal(errno, EFAULT);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_region_describes_itself),
		PAIR_TEST(memory_that_is_not_all_there_is_a_fault),
		PAIR_TEST(memory_must_allow_what_the_region_does),
		PAIR_TEST(impossible_rights_and_ranges_are_invalid),
		PAIR_TEST(a_pd_is_busy_while_anything_is_in_it),
		PAIR_TEST(an_iova_replaces_the_address_on_both_sides),
		PAIR_TEST(reregistering_changes_the_rights),
		PAIR_TEST(reregistering_changes_the_pd),
		PAIR_TEST(reregistering_changes_the_range),
		PAIR_TEST(reregistering_updates_the_description_and_moves_the_hold_on_the_pd),
		PAIR_TEST(bad_input_to_reregistering_leaves_the_region_valid),
		PAIR_TEST(reregistering_unmapped_memory_is_a_fault),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | DIRECT_OR_RING, argc, argv);
}
