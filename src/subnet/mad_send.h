/* What the two halves of the MAD layer, mad_agent.c and rmpp.c, know of each other. */
#pragma once

#include "subnet/state.h"

/* What an agent's messages may hold of the host's memory, going out and coming in. */
enum { AGENT_MAX_BYTES = 64 << 20 };

/* A message that is waiting for a response, or for the acknowledgement of its segments. */
struct mad_send {
	struct list on_agent;
	struct mad_agent *agent;
	struct mad_header header;
	struct mad_message message;
	struct timer timer;
	uint32_t retries_left;
	/* RMPP: `segments` is 0 without it. */
	uint32_t segments, sent, acknowledged, window_end, stalls;
	uint8_t bytes[];
};

static inline void mad_timer_start(const struct mad_agent *agent, struct timer *timer,
				   uint64_t delay_ns)
{
	struct subnet *subnet = agent->port->subnet;

	timer_start(subnet->timers, timer, subnet->host->now_ns() + delay_ns);
}

/* mad_agent.c */

/* The agent's send in the transaction of `header`, and in its direction, or NULL. */
struct mad_send *mad_send_find(struct mad_agent *agent, const struct mad_header *header,
			       uint16_t lid);
/* All of it has left: it waits for its response, or ends. */
void mad_send_done(struct mad_send *send);
/* Ends it, and tells its agent. */
void mad_send_fail(struct mad_send *send);
/* Hands a whole message to the agent, unless it is a response that nothing waits for. */
void mad_agent_deliver(struct mad_agent *agent, const struct mad_message *message);

/* rmpp.c */

void rmpp_start(struct mad_send *send);
/* No acknowledgement has come in time. */
void rmpp_stalled(struct mad_send *send);
/* The send whose segments the peer is talking about, or NULL. */
struct mad_send *rmpp_send_meant(struct mad_agent *agent, const struct arrival *arrival);
void rmpp_receive(struct mad_agent *agent, const struct arrival *arrival);
void rmpp_forget_transfers(struct mad_agent *agent);
