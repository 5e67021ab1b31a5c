/* Datagrams: with the SIDR request that found their QP, or else in an exchange of their own. */
#pragma once

#include "explain/ib_packet.h"

void datagram_take(struct analysis *analysis, const struct ib_packet *packet);
void datagram_conclude(struct story *story);
