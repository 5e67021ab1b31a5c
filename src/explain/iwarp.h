/* Tells iWARP from other TCP by its bytes, on any port, and follows MPA, DDP and RDMAP. */
#pragma once

#include "explain/tcp.h"

/* The next bytes of one direction. None are captured of a gap. */
void iwarp_take(struct analysis *analysis, struct tcp_flow *flow, enum side from,
		struct extent extent);

/* `label` is "FIN" or "RST". */
void iwarp_take_end(struct analysis *analysis, struct tcp_flow *flow, enum side from,
		    const char *label);

bool iwarp_is_ruled_out(const struct tcp_flow *flow);

/* Gives false, and does nothing, if the connection was not iWARP. */
bool iwarp_conclude(struct analysis *analysis, struct tcp_flow *flow);

/* Tells of a connection that carried no byte, as an attempt at iWARP. */
void iwarp_conclude_silent(struct analysis *analysis, struct tcp_flow *flow);
