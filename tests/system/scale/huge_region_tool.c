/* Registering 8 GiB neither touches nor copies them, and the region works at its far end. */
#include "system/verbs/pair.h"

#include <sys/mman.h>

#include "resident.h"

#define BYTES (UINT64_C(8) << 30)

/* Less than a word for each page. */
enum { SLACK_KIB = 8192, PIECE = 64 };

static size_t count_present_pages(void *start)
{
	const size_t pages = BYTES / (size_t)getpagesize();
	unsigned char *present = test_malloc(pages);
	size_t count = 0;

	assert_ok(mincore(start, BYTES, present));
	for (size_t i = 0; i < pages; i++)
		count += present[i] & 1;
	test_free(present);
	return count;
}

static int register_region(struct side *side, void *address)
{
	void *start = mmap(NULL, BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct ibv_mr *mr =
		start == MAP_FAILED ? NULL : ibv_reg_mr(side->pd, start, BYTES, ALL_RIGHTS);

	if (!mr)
		return errno;
	side->extra = (struct region){ mr, mr->lkey, mr->rkey };
	*(uint64_t *)address = (uintptr_t)start;
	return 0;
}

static int present_pages(struct side *side, void *unused)
{
	(void)unused;
	return (int)count_present_pages(side->extra.mr->addr);
}

static int fetch_last_piece(struct side *side, void *piece)
{
	memcpy(piece, (char *)side->extra.mr->addr + BYTES - PIECE, PIECE);
	return 0;
}

TEST(registering_touches_nothing)
{
	uint64_t address = 0;
	char piece[PIECE];

	connect_pair(IBV_QPT_RC);

	const long before = daemon_resident_kib() + resident_kib(far->pid);

	assert_ok(side_call(far, register_region, &address, sizeof address));
	assert_true(daemon_resident_kib() + resident_kib(far->pid) < before + SLACK_KIB);
	assert_int_equal(side_call(far, present_pages, NULL, 0), 0);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, PIECE);

	aim(&write, address + BYTES - PIECE, far->extra.rkey);
	perform(near, &write);
	assert_ok(side_call(far, fetch_last_piece, piece, sizeof piece));
	assert_memory_equal(piece, near->memory, PIECE);
	assert_in_range(side_call(far, present_pages, NULL, 0), 1, BYTES / 16 / getpagesize());
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(registering_touches_nothing),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | DIRECT_OR_RING, argc,
			      argv);
}
