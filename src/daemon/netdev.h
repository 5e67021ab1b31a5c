/*
 * A node's way to other hosts: the interface that it follows, and its sockets there. The daemon may
 * be in another network namespace, so every socket was made by a client and passed to it.
 */
#pragma once

#include "daemon/netlink.h"
#include "daemon/slot_sockets.h"

struct netdev {
	struct node *node;
	int questions_fd;
	struct watch news;
	struct slot_sockets sockets;
};

/* Sets node->netdev, taking the descriptors that `fds` has in the order of CORE_FD_*. */
MUST_USE int netdev_open(struct node *node, int fds[CORE_NETDEV_FDS]);
/* Does nothing to a node that has none. */
void netdev_close(struct node *node);

/* Looks at the interface now, and tells the services if the node has changed. */
void netdev_refresh(struct netdev *netdev);
