/*
 * The daemon as the host of an ib fabric's subnet. The service comes before those that use it, so a
 * node has its ports in their node_added and node_removed hooks. When a port's table changes, every
 * service's port_changed hook is called. Adding a node fails with -EXFULL if the switch is full.
 */
#pragma once

#include "daemon/node.h"
#include "subnet/mad_agent.h"
#include "subnet/subnet.h"

/* The port of the node's adapter. NULL on a fabric of another kind. */
struct subnet_port *node_port(const struct node *node);
/* NULL for the switch's own port, where the built-in manager runs, and for an empty one. */
struct node *node_at_port(uint8_t number);

/* These are good while the fabric has a node with a port. Programs map the descriptor to read. */
struct subnet *fabric_subnet(void);
const struct subnet_tables *fabric_tables(void);
int fabric_tables_fd(void);

/* The adapter service's: all the data that has ever crossed the cable at a port of the switch. */
struct port_traffic adapter_traffic(uint8_t port);

/* subnet_wire.c: the one place that all of QP 0 and QP 1 passes, on leaving its port. */
void subnet_wire_transmit(struct subnet *subnet, const struct subnet_packet *packet);
/* Takes what is due through the switch. Not for use from a callback of the subnet. */
void subnet_wire_deliver_due(void);
/* How many MADs found no room behind those that a fault rule holds up. */
uint64_t subnet_wire_losses(void);
/* Discards what a fault rule holds up. */
void subnet_wire_stop(void);
