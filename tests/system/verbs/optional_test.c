/* Device memory, parent and thread domains, completion timestamps, and importing. */
#include "pair.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

enum { DM_RIGHTS = REMOTE_RIGHTS | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ZERO_BASED };

static struct ibv_device_attr_ex query_device(void)
{
	struct ibv_device_attr_ex device;

	assert_ok(ibv_query_device_ex(near->context, NULL, &device));
	return device;
}

static struct ibv_dm *alloc_dm(size_t length)
{
	return ibv_alloc_dm(near->context, &(struct ibv_alloc_dm_attr){ .length = length });
}

TEST(device_memory_is_reached_by_copies_and_by_a_zero_based_region)
{
	struct ibv_dm *dm = alloc_dm(256);
	struct ibv_mr *mr = ibv_reg_dm_mr(near->pd, dm, 128, 64, DM_RIGHTS);
	uint8_t seen[16];

	assert_non_null(mr);
	connect_pair(IBV_QPT_RC);

	struct work write = work_of(far, IBV_WR_RDMA_WRITE, 0, 16),
		    send = work_of(near, IBV_WR_SEND, 0, 32);

	aim(&write, 48, mr->rkey);
	perform(far, &write);
	assert_ok(ibv_memcpy_from_dm(seen, dm, 128 + 48, sizeof seen));
	assert_memory_equal(seen, far->expected, sizeof seen);

	uint64_t id = post_receive(far, 1000, 32);

	assert_ok(ibv_memcpy_to_dm(dm, 128 + 8, near->memory + 500, 32));
	send.sge[0] = (struct ibv_sge){ 8, 32, mr->lkey };
	perform(near, &send);
	expect_received(far, id, 32);
	note_copy(far, 1000, near, 500, 32);

	send.sge[0].addr = 33;
	expect_local_failure(&send, IBV_WC_LOC_PROT_ERR);
	assert_int_equal(ibv_free_dm(dm), EBUSY);
	assert_ok(ibv_dereg_mr(mr));
	assert_ok(ibv_free_dm(dm));
}

TEST(device_memory_has_bounds)
{
	size_t most = query_device().max_dm_size;
	struct ibv_dm *dm = alloc_dm(most);
	uint64_t word = 0;

	assert_non_null(dm);
	assert_refused(alloc_dm(0), EINVAL);
	assert_int_equal(ibv_memcpy_to_dm(dm, most - 4, &word, 8), EFAULT);
	assert_int_equal(ibv_memcpy_from_dm(&word, dm, UINT64_MAX - 3, 8), EFAULT);
	assert_int_equal(ibv_memcpy_from_dm(&word, dm, 2, 4), EINVAL);
	assert_refused(ibv_reg_dm_mr(near->pd, dm, 4, most, DM_RIGHTS), EINVAL);
	assert_refused(ibv_reg_dm_mr(near->pd, dm, 0, 4, IBV_ACCESS_LOCAL_WRITE), EINVAL);
	assert_ok(ibv_free_dm(dm));
}

TEST(a_forked_child_can_register_device_memory_of_its_own)
{
	pid_t child = fork();
	int status;

	if (!child) {
		struct ibv_dm *dm = alloc_dm(64);

		_exit(!dm || !ibv_reg_dm_mr(near->pd, dm, 0, 64, DM_RIGHTS));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

struct lender {
	int loans, loans_left;
	uint8_t *last;
	size_t last_size;
};

static void *lend(struct ibv_pd *pd, void *context, size_t size, size_t alignment, uint64_t type)
{
	struct lender *lender = context;
	/* An allocator may call verbs. */
	struct ibv_pd *other = ibv_alloc_pd(pd->context);

	(void)type;
	assert_ok(ibv_dealloc_pd(other));
	if (lender->loans_left-- <= 0)
		return NULL;
	lender->loans++;
	assert_ok(posix_memalign((void **)&lender->last, alignment, lender->last_size = size));
	return memset(lender->last, 0, size);
}

static void take_back(struct ibv_pd *pd, void *context, void *memory, uint64_t type)
{
	(void)pd;
	(void)type;
	((struct lender *)context)->loans--;
	free(memory);
}

static struct ibv_pd *parent_with(struct lender *lender)
{
	struct ibv_parent_domain_init_attr attr = {
		.pd = near->pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = lend,
		.free = take_back,
		.pd_context = lender,
	};

	return ibv_alloc_parent_domain(near->context, &attr);
}

TEST(a_parent_domain_shares_its_pds_keys_and_lends_the_queues)
{
	struct lender lender = { .loans_left = 2 };
	struct ibv_pd *plain = near->pd;

	assert_non_null(near->pd = parent_with(&lender));
	connect_pair(IBV_QPT_RC);
	assert_int_equal(lender.loans, 2);

	uint64_t address = near->address + 0x1234;

	post_receive(near, 0x1234, 8);
	assert_non_null(memmem(lender.last, lender.last_size, &address, sizeof address));
	transfer(near, IBV_WR_SEND, 0, 5000);
	transfer(far, IBV_WR_RDMA_WRITE, 9000, 5000);
	assert_int_equal(ibv_dealloc_pd(near->pd), EBUSY);
	side_destroy_qp(near);
	assert_int_equal(lender.loans, 0);

	lender.loans_left = 1;
	assert_refused(create_qp_like(near), ENOMEM);
	assert_int_equal(lender.loans, 0);
	assert_ok(ibv_dealloc_pd(near->pd));
	near->pd = plain;
}

TEST(lent_queues_can_be_resized)
{
	struct lender lender = { .loans_left = 2 };
	struct ibv_pd *parent = parent_with(&lender);
	struct ibv_cq_init_attr_ex attr = { .cqe = 4,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					    .parent_domain = parent };
	struct ibv_cq *cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(near->context, &attr));
	struct ibv_srq *srq =
		ibv_create_srq(parent, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } });

	assert_int_equal(lender.loans, 2);
	assert_ok(ibv_resize_cq(cq, 100));
	assert_ok(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = 100 }, IBV_SRQ_MAX_WR));
	assert_ok(ibv_destroy_srq(srq));
	assert_int_equal(ibv_dealloc_pd(parent), EBUSY);
	assert_ok(ibv_destroy_cq(cq));
	assert_int_equal(lender.loans, 0);
	assert_ok(ibv_dealloc_pd(parent));
	attr.parent_domain = near->pd;
	assert_refused(ibv_create_cq_ex(near->context, &attr), EINVAL);
}

TEST(a_parent_domain_keeps_its_pd_and_thread_domain_busy)
{
	struct ibv_td *td = ibv_alloc_td(near->context, &(struct ibv_td_init_attr){ 0 });
	struct ibv_parent_domain_init_attr attr = { .pd = near->other_pd, .td = td };
	struct ibv_pd *parent = ibv_alloc_parent_domain(near->context, &attr);

	assert_true(td && parent);
	assert_int_equal(ibv_dealloc_td(td), EBUSY);
	assert_int_equal(ibv_dealloc_pd(near->other_pd), EBUSY);
	attr.pd = NULL;
	assert_refused(ibv_alloc_parent_domain(near->context, &attr), EINVAL);
	assert_ok(ibv_dealloc_pd(parent));
	assert_ok(ibv_dealloc_td(td));
}

static uint64_t adapter_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	assert_ok(ibv_query_rt_values_ex(near->context, &values));
	return values.raw_clock.tv_sec * NS_PER_S + values.raw_clock.tv_nsec;
}

static uint64_t wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

TEST(a_timestamp_is_of_the_completion_and_stays_with_it)
{
	enum { COUNT = 3 };
	struct ibv_cq_init_attr_ex attr = { .cqe = 2 * COUNT,
					    .wc_flags =
						    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
						    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK };
	struct ibv_cq_ex *cq = ibv_create_cq_ex(near->context, &attr);
	uint64_t began = wall_clock(), marks[COUNT + 1] = { adapter_clock() }, ids[COUNT];

	assert_int_equal(query_device().hca_core_clock, 1000000);
	near->init.recv_cq = ibv_cq_ex_to_cq(cq);
	connect_pair(IBV_QPT_RC);

	/* This QP's flushed receives lie between the others, until it is destroyed. */
	struct ibv_qp *doomed = create_qp_like(near);

	assert_ok(connect_to_itself(near, doomed));
	assert_ok(ibv_modify_qp(doomed, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				IBV_QP_STATE));
	for (int i = 0; i < COUNT; i++) {
		struct work send = work_of(far, IBV_WR_SEND, 0, 0);

		ids[i] = post_receive(near, 0, 0);
		perform(far, &send);
		marks[i + 1] = adapter_clock();
		assert_ok(post_receive_on(doomed, receive_into(near, 0, 0)));
	}
	assert_ok(ibv_destroy_qp(doomed));
	assert_ok(ibv_resize_cq(ibv_cq_ex_to_cq(cq), 100));
	assert_ok(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }));
	for (int i = 0; i < COUNT; i++) {
		uint64_t wall = ibv_wc_read_completion_wallclock_ns(cq);

		assert_int_equal(cq->wr_id, ids[i]);
		assert_in_range(ibv_wc_read_completion_ts(cq), marks[i], marks[i + 1]);
		assert_in_range(wall, began, wall_clock());
		assert_int_equal(ibv_next_poll(cq), i + 1 < COUNT ? 0 : ENOENT);
	}
	ibv_end_poll(cq);
	side_destroy_qp(near);
	assert_ok(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
}

TEST(an_imported_context_keeps_the_objects_of_one_that_was_closed)
{
	struct ibv_context *first = open_device();
	struct ibv_pd *pd = ibv_alloc_pd(first);
	struct ibv_mr *mr = ibv_reg_mr(pd, near->memory, 64, ALL_RIGHTS);
	uint32_t pd_handle = pd->handle, mr_handle = mr->handle, rkey = mr->rkey;
	struct ibv_context *second = ibv_import_device(dup(first->cmd_fd));

	assert_non_null(second);
	assert_ok(ibv_close_device(first));
	assert_refused(ibv_import_pd(near->context, pd_handle), ENOENT);
	assert_refused(ibv_import_pd(second, mr_handle), ENOENT);
	assert_non_null(pd = ibv_import_pd(second, pd_handle));
	assert_non_null(mr = ibv_import_mr(pd, mr_handle));
	assert_int_equal(mr->rkey, rkey);
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_dereg_mr(mr));
	ibv_unimport_pd(pd);

	int stale = dup(second->cmd_fd), own = second->cmd_fd;

	assert_ok(ibv_close_device(second));
	assert_int_equal(fcntl(own, F_GETFD), -1);
	assert_refused(ibv_import_device(stale), EOPNOTSUPP);
	assert_refused(ibv_import_device(near->context->async_fd), EINVAL);
	close(stale);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(device_memory_is_reached_by_copies_and_by_a_zero_based_region),
		PAIR_TEST(device_memory_has_bounds),
		PAIR_TEST(a_forked_child_can_register_device_memory_of_its_own),
		PAIR_TEST(a_parent_domain_shares_its_pds_keys_and_lends_the_queues),
		PAIR_TEST(lent_queues_can_be_resized),
		PAIR_TEST(a_parent_domain_keeps_its_pd_and_thread_domain_busy),
		PAIR_TEST(a_timestamp_is_of_the_completion_and_stays_with_it),
		PAIR_TEST(an_imported_context_keeps_the_objects_of_one_that_was_closed),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), EVERYWHERE | DIRECT_OR_RING, argc, argv);
}
