/*
 * A node's UDP port 4791: one socket for each slot of QP numbers, all in one SO_REUSEPORT group.
 *
 * The kernel numbers a group's sockets in the order of their binding, and renumbers them when one
 * closes. So slot N's socket is the Nth, and none closes before the node goes. The daemon reads the
 * socket of slot 0, which has QP 1 and gets whatever is for no slot, and those of vacant slots.
 */
#pragma once

#include "daemon/loop.h"
#include "daemon/node.h"
#include "link/udp_io.h"

struct slot_socket {
	struct watch watch;
	struct slot_sockets *all;
	bool is_lent;
};

struct slot_sockets {
	struct node *node;
	struct transport_counters counters; /* of what the daemon sends and reads */
	struct udp_sender *sender;
	struct udp_receiver *receiver;
	uint32_t receiver_slot;
	struct udp_recipient recipient;
	uint32_t count;
	struct slot_socket slots[QPN_SLOTS];
};

/* Takes `fd`, from udp_socket_create(), as slot 0's. -EADDRINUSE: somebody else has the port. */
MUST_USE int slot_sockets_open(struct slot_sockets *sockets, struct node *node, int fd);
/* Also after opening has failed. */
void slot_sockets_close(struct slot_sockets *sockets);

/*
 * Gives the socket of a vacant slot, or of the next new one, with nothing waiting in it. Takes
 * `offered`, to use if the slot has none yet. -EXDEV: that is of another network namespace.
 */
MUST_USE int slot_sockets_lend(struct slot_sockets *sockets, uint32_t slot, int offered);
/* Does nothing if the slot's socket was not lent. */
void slot_sockets_take_back(struct slot_sockets *sockets, uint32_t slot);

int slot_sockets_set_membership(struct slot_sockets *sockets, uint32_t slot,
				const struct gid *group, bool is_member);
