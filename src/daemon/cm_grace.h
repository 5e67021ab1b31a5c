/*
 * A grace for servers that listen again. Some programs, perftest among them, close their listener,
 * tell the client over a first connection to make another, and only then listen again. On a real
 * network they win that race because resolving an address takes the client milliseconds. qperf
 * likewise tells its port between binding and listening.
 *
 * So a REQ for a port that has no listener, but is bound or has an id that an earlier one brought,
 * sets out only when something listens there, or after a second. To both sides that is a slow wire.
 */
#pragma once

#include "daemon/cm_host.h"

#define CM_GRACE_NS NS_PER_S

/* Gives true if it has taken the packet, to pass it to cm_wire_send() later. */
bool cm_grace_hold(struct cm_station *from, const struct cm_packet *packet,
		   const struct cm_mad *mad, uint64_t owner);

/* The same for one from another host, and cm_wire_take(). */
bool cm_grace_hold_arrival(struct cm_station *to, const struct cm_packet *packet,
			   const struct cm_mad *mad, uint32_t psn);

/* Something has begun to listen. */
void cm_grace_end(const struct cm_station *at, uint16_t port);

/* Discards the packets from, and to, a node that goes. */
void cm_grace_forget(const struct cm_station *station);
