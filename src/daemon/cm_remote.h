/* QP 1 on a node's interface: MADs to and from other hosts. Both ways they also pass cm_wire.h. */
#pragma once

#include "cm/node.h"
#include "daemon/node.h"
#include "wire/roce_frame.h"

/* The UD packet that carries a MAD. Its payload points into `packet`. */
struct roce_packet cm_remote_packet(const struct cm_packet *packet, uint32_t psn);

void cm_remote_send(struct node *node, const struct cm_packet *packet, uint32_t psn);

/* Takes a packet for QP 1, none of which is trusted. */
void cm_remote_receive(struct node *node, const struct roce_route *route,
		       const struct roce_packet *packet);
