/* Calls that move no data, made while other threads are at work on the same objects. */
#pragma once

#include "lane.h"

/* The caller does not hold the lane's lock. A worker's lanes are one array. */
void run_errand(struct lane *lane, struct rng *rng);

/* A QP in the error state, where a receive completes at once. */
struct ibv_qp *create_failed_qp(struct ibv_pd *pd, struct ibv_cq *cq);
