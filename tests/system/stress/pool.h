/* A lane's shared receive queue. Each buffer is posted again as soon as it has been checked. */
#pragma once

#include "parcel.h"
#include "script.h"

/* iWARP cannot wait for a receive, so there are enough for two rounds of every user. */
enum { POOL_USERS = 3, POOL_BUFFERS = POOL_USERS * 2 * MOST_STEPS, POOL_LARGEST = 5000 };

/* In the ids of its work requests. */
#define POOL_WORK (UINT64_C(1) << 63)

struct pool {
	struct ibv_srq *srq;
	struct ibv_mr *mr;
	uint32_t users;
	uint64_t posted;
	uint64_t ids[POOL_BUFFERS];
	uint8_t memory[POOL_BUFFERS][POOL_LARGEST + PARCEL_OVERHEAD];
};

void pool_open(struct pool *pool, struct ibv_pd *pd);
void pool_close(struct pool *pool);
/* Returns whether it has room for a connection with that script. */
bool pool_join(struct pool *pool, const struct script *script);
/* For a user whose completions have all been polled. The last one looks for lost buffers. */
void pool_leave(struct pool *pool);
/* The buffer of a completion. Fails unless that was posted. */
struct parcel pool_parcel(struct pool *pool, uint64_t work_id);
void pool_give_back(struct pool *pool, uint64_t work_id);
