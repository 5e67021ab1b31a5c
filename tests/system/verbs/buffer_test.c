/* The ways to memory that are newer than the system's libibverbs, found as a newer program would.
 */
#include "pair.h"

#include <dlfcn.h>

enum { IOVA = 1 << 0, ADDRESS = 1 << 1, FD = 1 << 2, BUFFER = 1 << 5, SIZE = 10000 };

struct registration {
	size_t length;
	int access;
	uint64_t given, iova;
	void *address;
	int fd;
	uint64_t fd_offset;
	void *dma_handle, *buffer;
};

static void *(*alloc_buf)(struct ibv_pd *pd, size_t size, void **handle);
static void (*free_buf)(void *handle);
static struct ibv_mr *(*reg_buf_mr)(struct ibv_pd *pd, void *handle, void *address, size_t length,
				    int access);
static struct ibv_mr *(*reg_mr_ex)(struct ibv_pd *pd, struct registration *wanted);

static void read_far_into(const struct ibv_mr *mr, uint64_t iova)
{
	struct work read = work_of(near, IBV_WR_RDMA_READ, 0, mr->length);

	read.sge[0] = (struct ibv_sge){ iova, (uint32_t)mr->length, mr->lkey };
	perform(near, &read);
	assert_memory_equal(mr->addr, far->expected, mr->length);
}

TEST(part_of_a_buffer_is_registered_and_filled)
{
	void *handle;
	char *start = alloc_buf(near->pd, SIZE, &handle);

	assert_non_null(start);
	assert_int_equal((uintptr_t)start % getpagesize(), 0);
	connect_pair(IBV_QPT_RC);

	struct ibv_mr *mr = reg_buf_mr(near->pd, handle, start + 1, SIZE - 1, ALL_RIGHTS);

	assert_non_null(mr);
	read_far_into(mr, (uintptr_t)start + 1);
	assert_ok(ibv_dereg_mr(mr));
	free_buf(handle);
}

TEST(a_buffer_keeps_to_its_bounds_and_its_pd)
{
	struct ibv_pd *other = ibv_alloc_pd(near->context);
	void *handle;
	char *start = alloc_buf(near->pd, SIZE, &handle);

	assert_refused(reg_buf_mr(near->pd, handle, start + 1, SIZE, 0), EINVAL);
	assert_refused(reg_buf_mr(near->pd, handle, near->memory, 8, 0), EINVAL);
	assert_refused(reg_buf_mr(other, handle, start, SIZE, 0), EINVAL);
	free_buf(handle);
	assert_ok(ibv_dealloc_pd(other));
}

TEST(an_extended_registration_takes_an_address_and_an_iova)
{
	static char room[SIZE];
	struct registration wanted = { SIZE, ALL_RIGHTS, ADDRESS | IOVA, .address = room };

	wanted.iova = (uintptr_t)room % getpagesize();
	connect_pair(IBV_QPT_RC);

	struct ibv_mr *mr = reg_mr_ex(near->pd, &wanted);

	assert_non_null(mr);
	read_far_into(mr, wanted.iova);
	assert_ok(ibv_dereg_mr(mr));

	wanted.given = FD;
	assert_refused(reg_mr_ex(near->pd, &wanted), EOPNOTSUPP);
	wanted.given = FD | ADDRESS;
	assert_refused(reg_mr_ex(near->pd, &wanted), EINVAL);
	wanted.given = BUFFER | ADDRESS;
	assert_refused(reg_mr_ex(near->pd, &wanted), EINVAL);
	wanted.given = 0;
	assert_refused(reg_mr_ex(near->pd, &wanted), EINVAL);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(part_of_a_buffer_is_registered_and_filled),
		PAIR_TEST(a_buffer_keeps_to_its_bounds_and_its_pd),
		PAIR_TEST(an_extended_registration_takes_an_address_and_an_iova),
	};

	alloc_buf = dlvsym(RTLD_DEFAULT, "ibv_alloc_buf", "IBVERBS_1.17");
	free_buf = dlvsym(RTLD_DEFAULT, "ibv_free_buf", "IBVERBS_1.17");
	reg_buf_mr = dlvsym(RTLD_DEFAULT, "ibv_reg_buf_mr", "IBVERBS_1.17");
	reg_mr_ex = dlvsym(RTLD_DEFAULT, "ibv_reg_mr_ex", "IBVERBS_1.15");
	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_ONE_PROCESS, argc, argv);
}
