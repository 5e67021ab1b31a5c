/*
 * A worker's one UD QP, which all its lanes post to and poll at once, with no lock. A datagram may
 * be lost or repeated, but never damaged, and each work request completes exactly once.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "board.h"

/* `bound` is an id that is bound to the worker's address. */
struct datagrams *datagrams_open(struct ibv_pd *pd, const struct rdma_cm_id *bound,
				 uint32_t worker);
/* Sends a few to random workers, and checks what has come. */
void datagrams_exchange(struct datagrams *datagrams, struct rng *rng);
void datagrams_close(struct datagrams *datagrams);
