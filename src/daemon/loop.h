/*
 * The daemon's loop, on the one thread that has any state: it sleeps in epoll until a descriptor is
 * ready or a timer is due, and never wakes otherwise.
 */
#pragma once

#include <sys/epoll.h>

#include "base/timer.h"

struct watch {
	int fd;
	void (*ready)(struct watch *watch, uint32_t events);
};

/* Deadlines are on os_now_ns()'s clock. */
extern struct timer_queue loop_timers;

MUST_USE int loop_init(void);
void loop_finish(void);

/* Level-triggered. The caller has filled in `watch`, and keeps the descriptor. */
MUST_USE int loop_watch(struct watch *watch, uint32_t events);
void loop_change(struct watch *watch, uint32_t events);
/* Comes before closing the descriptor. Any callback may unwatch and free any watch. */
void loop_unwatch(struct watch *watch);

/* Sleeps, then serves the descriptors that are ready and the timers that are due. */
void loop_turn(void);
