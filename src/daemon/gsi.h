/*
 * The general services of one port on a subnet: the agents on QP 1 through which its connection
 * manager and its SA client send and receive.
 */
#pragma once

#include "cm/node.h"
#include "daemon/node.h"
#include "subnet/mad_agent.h"

struct gsi {
	struct cm_adapter *adapter; /* NULL until it is open */
	const struct port_table *port;
	struct device_info info; /* the adapter's, with the port's GID in place of IP addresses */
	struct mad_agent cm, sa;
};

/* Makes the core's adapter for the node's, which has a port. */
MUST_USE int gsi_open(struct gsi *gsi, const struct node *node, struct cm_node *core);
/* After the core has gone. Does nothing to one that is not open. */
void gsi_close(struct gsi *gsi);
void gsi_port_changed(struct gsi *gsi, unsigned events);

/* Of an adapter that gsi_open() has made. */
struct gsi *gsi_of(const struct cm_adapter *adapter);

/* The node that a packet to this LID would reach, or NULL. */
struct node *gsi_peer(const struct gsi *gsi, uint16_t lid);

/* It has arrived, or is lost, by the return. Not for use from a callback of the core. */
void gsi_send_cm(struct gsi *gsi, const struct cm_packet *packet, uint64_t owner);
/* For cm_host.send_to_sa. */
void gsi_send_to_sa(void *context, struct cm_adapter *adapter, const uint8_t mad[MAD_SIZE],
		    uint64_t owner, uint64_t wait_ns);
