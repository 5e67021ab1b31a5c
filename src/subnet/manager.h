/*
 * The built-in subnet manager and its SA. They run on the switch's own port, and know the subnet
 * only by the MADs that they send and receive there, as any other manager would.
 */
#pragma once

#include "subnet/subnet.h"

struct manager;

/* Begins the first sweep. */
MUST_USE int manager_start(struct subnet *subnet, struct timer_queue *timers,
			   uint64_t (*now_ns)(void), struct manager **manager);
/* What it has set stays as it is. */
void manager_stop(struct manager *manager);
