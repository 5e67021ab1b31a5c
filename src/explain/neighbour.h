/*
 * Address resolution: ARP and IPv6's neighbour discovery. On IPoIB every question is an exchange.
 * On Ethernet only the unanswered ones are, as they stop RDMA before its first packet.
 */
#pragma once

#include "explain/analysis.h"

/* Both give whether the packet was theirs. `connected`: it came over a connection, not as a
 * datagram. */
bool neighbour_take(struct analysis *analysis, const struct dissection *packet, bool connected);
bool neighbour_take_ipoib(struct analysis *analysis, struct extent payload, bool connected);

/* Judges the story, or leaves it out. */
void neighbour_conclude(struct analysis *analysis, struct story *story);
