/* The wire between the nodes' QP 1. Every MAD takes it, through the tap, even within one node
 * and to and from other hosts. */
#pragma once

#include "daemon/cm_host.h"

void cm_wire_start(void);
void cm_wire_stop(void);

/* The node of the fabric that the packet is for, or NULL. */
struct node *cm_wire_peer(struct cm_station *from, const struct cm_packet *packet);

/* It arrives in this turn of the loop unless a fault says otherwise, but not before this returns.
 */
void cm_wire_send(struct cm_station *from, const struct cm_packet *packet, uint64_t owner);

/* The same for a well-formed packet from another host. */
void cm_wire_take(struct cm_station *to, const struct cm_packet *packet, uint32_t psn);

/* Delivers what is due, and the answers to that. Not for use from a callback of the core. */
void cm_wire_flush(void);

/* The same without the answers. */
void cm_wire_deliver_due(void);

/* Packets that had no node to go to, or no room to wait. */
uint64_t cm_wire_losses(void);
