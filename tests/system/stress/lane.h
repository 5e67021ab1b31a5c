/*
 * A worker's unit of activity: a thread with a listener, a CQ, and the ends of some connections.
 * Lanes share the process's adapter and PD, and no lock of ours that could hide a race in nohca.
 */
#pragma once

#include <pthread.h>
#include <rdma/rdma_cma.h>

#include "base/list.h"
#include "pool.h"

enum { MOST_ENDS = 24, LEAST_CQ_SIZE = (MOST_ENDS + POOL_USERS) * 3 * MOST_STEPS };

/* Each has the adapter driven by another thread. */
enum waiting {
	WAITS_IN_POLL,	    /* on the completion channel's descriptor */
	WAITS_IN_GET_EVENT, /* in a second thread, which shares the lane under its lock */
	WAITS_SPINNING,	    /* for a while, and then as the first */
	WAITING_COUNT
};

struct lane {
	uint32_t worker, number;
	struct board_lane *shown;
	struct ibv_pd *pd;
	struct datagrams *datagrams; /* NULL on iWARP */
	struct rng rng;

	pthread_t thread, reaper;
	pthread_mutex_t lock;
	enum waiting waiting;
	bool closing;
	struct rdma_event_channel *channels[2];
	struct rdma_cm_id *listener;
	uint32_t listeners;
	struct ibv_comp_channel *completions;
	struct ibv_cq *cq;
	struct pool pool;
	struct list ends;
	bool dialling[DIALS_PER_LANE];
};

/* The first five members are the caller's to set. */
void lane_open(struct lane *lane);
/* It runs until the board says that all is over. */
void lane_start(struct lane *lane);
void lane_join(struct lane *lane);
void lane_close(struct lane *lane);

/* Hands every completion to its end. Returns whether there was one. */
bool lane_poll(struct lane *lane);
