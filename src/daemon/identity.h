/* A node's adapter, GUID and GID table, which follow from its name and addresses alone. */
#pragma once

#include "daemon/netlink.h"
#include "daemon/node.h"

/* Fills in the rest of an `id` that has its name, limits, addressing and any address of its own. */
void identity_equip(struct node_identity *id, const char *device_name,
		    const struct core_namespace *netns);

/* The same for a node that has an interface. */
void identity_equip_on(struct node_identity *id, const char *device_name,
		       const struct interface *interface);

/*
 * Brings the GIDs, the MTU and the port's state up to date, and gives whether any has changed. An
 * address keeps its index for as long as the interface has it.
 */
bool identity_follow(struct node_identity *id, const struct interface *interface);

enum {
	/* Around a full payload: IPv6, UDP, the BTH, XRCETH, RETH, immediate and ICRC. */
	PACKET_OVERHEAD = 40 + 8 + 12 + 4 + 16 + 4 + 4,
	INTERFACE_LEAST_MTU = 256 + PACKET_OVERHEAD,
};

/* The largest path MTU whose packets fit, or else the smallest. */
uint8_t mtu_code_within(uint32_t link_mtu);

bool identity_equal(const struct node_identity *a, const struct node_identity *b);

enum { GUID_TEXT_SIZE = sizeof "0000:0000:0000:0000" };

/* Writes a GUID as sysfs and ibv_devinfo do, and returns `text`. */
const char *guid_text(uint64_t guid, char text[GUID_TEXT_SIZE]);
