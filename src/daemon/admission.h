/*
 * Which node a new run is on.
 *
 * A node that is in use is joined as it is, and options that contradict it are refused. One that
 * nobody uses only lingers: the outcome is as if it had gone, though it is kept if nothing about it
 * would change. So no run depends on how long ago the last one ended.
 */
#pragma once

#include "daemon/node.h"
#include "daemon/run.h"

/* Comes first. A fabric that nobody uses takes the run's kind of adapter. -EAGAIN as below. */
MUST_USE int admission_settle_kind(const struct core_run_request *request,
				   struct run_options *options);

/* Finds or makes the node. -EAGAIN: ask again in a moment. -EADDRINUSE: port 4791 is taken. */
MUST_USE int admission_place(const struct core_run_request *request, const struct run *parent,
			     struct run_options *options, struct node **placed);

/* Removes the unused nodes that are in the claim's way, unless one that is in use is: the `holder`.
 */
MUST_USE int admission_yield_port(const struct core_port_claim *claim, const struct node **holder);
