/*
 * Datagrams for which a link has no room. They are copied aside, so that the send queue they came
 * from goes on to its other destinations, and leave in order as room is made.
 */
#pragma once

#include "transport/link.h"

/* For each link. Further datagrams are lost. */
enum { OVERFLOW_BYTES = 2 << 20 };

/* Sends as many as the link takes. Returns whether none is left. */
bool overflow_drain(struct link *link);

/* Sends the datagram behind those that are kept, or keeps it too. Returns false if it is lost. */
bool overflow_send(struct link *link, const struct address *to, const struct train *train,
		   const struct span *payload);

/* Returns how many were kept. */
uint32_t overflow_discard(struct link *link);
