/*
 * Which connection a packet of RC or UC belongs to. It names only its receiver's QP. The CM tells
 * both ends' numbers; without it, two directions are paired when one answers a PSN of the other.
 */
#pragma once

#include "explain/ib_packet.h"

/* The story of packets between these hosts to that QP, if any, and their sender's side. */
struct binding pairing_find(struct analysis *analysis, const struct ib_packet *packet,
			    uint32_t qpn);

/* The same for the packet's own QP, for which it finds a partner or begins a story if need be. */
struct binding pairing_place(struct analysis *analysis, const struct ib_packet *packet);

/* From now on packets to that side's QP are the story's. If its number is unknown, it is guessed.
 */
void pairing_claim(struct analysis *analysis, struct story *story, enum side side);
