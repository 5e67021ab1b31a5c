/*
 * Carries packets as a fault verdict says: at once, late, twice or out of order. No I/O, no clock.
 *
 * Even a packet that is on time is delivered from the timer queue, never from inside
 * courier_send(), so a protocol core is not entered again while it is sending. Packets that are due
 * together arrive in the order in which they were sent.
 */
#pragma once

#include "base/list.h"
#include "base/timer.h"
#include "tap/fault_set.h"

enum { COURIER_MAX_PARCELS = 1 << 17 };

struct courier {
	struct timer_queue *timers;
	void (*deliver)(struct courier *courier, void *packet);
	size_t packet_size;
	struct list under_way, held; /* of parcels; the held ones wait to be overtaken */
	size_t count;
};

void courier_init(struct courier *courier, struct timer_queue *timers, size_t packet_size,
		  void (*deliver)(struct courier *courier, void *packet));
/* Discards what is still under way. */
void courier_finish(struct courier *courier);

/*
 * Copies `packet`. One that is to be reordered arrives just after the next packet of its `lane`
 * (a sender and a receiver), or when it has waited long enough. -ENOBUFS if it, or a copy, is lost
 * for want of room.
 */
MUST_USE int courier_send(struct courier *courier, const void *packet, uint64_t lane,
			  const struct fault_verdict *verdict, uint64_t now_ns);
