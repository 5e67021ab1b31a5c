/*
 * What the kernel knows of an interface and its routes. The sockets are NETLINK_ROUTE ones that
 * were opened in the node's namespace. The kernel answers within the call, so nothing here waits.
 */
#pragma once

#include <net/ethernet.h>

#include "control/core_messages.h"

enum { INTERFACE_MAX_ADDRESSES = 256 };

struct interface {
	uint32_t index;
	char name[CORE_INTERFACE_SIZE];
	uint32_t mtu;
	bool has_carrier, is_loopback, has_mac;
	uint8_t mac[ETH_ALEN];
	uint32_t address_count;
	struct gid addresses[INTERFACE_MAX_ADDRESSES]; /* none that is still tentative */
};

/* Lists only the address `only`, unless that is zero. -ENODEV: there is no such interface. */
MUST_USE int netlink_describe(int fd, uint32_t index, const struct gid *only,
			      struct interface *interface);

struct kernel_route {
	struct gid source; /* that the kernel would choose, or zero */
	uint32_t mtu;	   /* 0 if the route has none of its own */
};

/* The route through one interface. `source` may be NULL. Fails if there is none. */
MUST_USE int netlink_route(int fd, uint32_t index, const struct gid *source,
			   const struct gid *destination, struct kernel_route *route);

/* Makes the socket hear of changes to interfaces and addresses. It then takes no questions. */
MUST_USE int netlink_subscribe(int fd);

/* Reads what such a socket has heard. Gives whether the interface may have changed. */
bool netlink_has_news(int fd, uint32_t index);
