/*
 * Timers on a clock that the caller supplies. They are intrusive, so starting one cannot fail.
 * Starting is O(1); stopping and expiring are O(log n), amortised. Timers with the same deadline
 * expire in the order in which they were started.
 */
#pragma once

#include "base/util.h"

#define TIME_NEVER UINT64_MAX

struct timer {
	void (*expire)(struct timer *timer);
	uint64_t deadline_ns;
	uint64_t order;
	struct timer *child, *sibling;
	struct timer *before; /* the parent of a first child, else the previous sibling */
	bool running;
};

/* All zeroes is an empty queue. */
struct timer_queue {
	struct timer *root;
	uint64_t started;
	size_t count;
};

void timer_init(struct timer *timer, void (*expire)(struct timer *timer));
/* Restarts a timer that is already running. */
void timer_start(struct timer_queue *queue, struct timer *timer, uint64_t deadline_ns);
/* Does nothing to a timer that is not running. */
void timer_stop(struct timer_queue *queue, struct timer *timer);

/* The earliest deadline, or TIME_NEVER. */
static inline uint64_t timer_queue_deadline(const struct timer_queue *queue)
{
	return queue->root ? queue->root->deadline_ns : TIME_NEVER;
}

/* Expires every timer that is due. A callback may start, stop and free any timer. */
void timer_queue_run(struct timer_queue *queue, uint64_t now_ns);
