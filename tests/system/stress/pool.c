#include "pool.h"

#include <inttypes.h>

/* An id holds the buffer's index, and above it the number of those posted before. */
enum { INDEX_BITS = 8 };

static uint32_t index_of(uint64_t work_id)
{
	return work_id % (1 << INDEX_BITS);
}

struct parcel pool_parcel(struct pool *pool, uint64_t work_id)
{
	const uint32_t index = index_of(work_id);

	if (index >= POOL_BUFFERS || pool->ids[index] != work_id)
		fail("doubled completion: shared receive %" PRIx64 " is not posted", work_id);
	return (struct parcel){ pool->memory[index], POOL_LARGEST, index * index % POOL_LARGEST };
}

static void post(struct pool *pool, uint32_t index)
{
	pool->ids[index] = POOL_WORK | pool->posted++ << INDEX_BITS | index;

	const struct parcel parcel = pool_parcel(pool, pool->ids[index]);
	struct ibv_sge entries[2];
	struct ibv_recv_wr *bad, wr = { .wr_id = pool->ids[index], .sg_list = entries };

	wr.num_sge = parcel_prepare(&parcel, pool->mr->lkey, entries);
	must(!ibv_post_srq_recv(pool->srq, &wr, &bad));
}

void pool_give_back(struct pool *pool, uint64_t work_id)
{
	post(pool, index_of(work_id));
}

void pool_open(struct pool *pool, struct ibv_pd *pd)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = POOL_BUFFERS, .max_sge = 2 } };

	must(pool->srq = ibv_create_srq(pd, &attr));
	must(pool->mr = ibv_reg_mr(pd, pool->memory, sizeof pool->memory, IBV_ACCESS_LOCAL_WRITE));
	for (uint32_t i = 0; i < POOL_BUFFERS; i++)
		post(pool, i);
}

void pool_close(struct pool *pool)
{
	must(!ibv_destroy_srq(pool->srq));
	must(!ibv_dereg_mr(pool->mr));
}

bool pool_join(struct pool *pool, const struct script *script)
{
	const bool fits = pool->users < POOL_USERS && script->largest <= POOL_LARGEST;

	pool->users += fits;
	return fits;
}

/* Buffers are taken in order, so with no QP at work those that wait are the latest. */
void pool_leave(struct pool *pool)
{
	if (--pool->users)
		return;
	for (uint32_t i = 0; i < POOL_BUFFERS; i++)
		if (((pool->ids[i] & ~POOL_WORK) >> INDEX_BITS) + POOL_BUFFERS < pool->posted)
			fail("lost completion: shared receive %" PRIx64 " was taken", pool->ids[i]);
}
