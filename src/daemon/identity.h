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

/* Adapter `index` has `base` with that much added to the third byte from its end. */
struct gid identity_further_address(const struct gid *base, uint32_t index);

/* Counts the number at the end of `first` on, or adds one. False if the name gets too long. */
bool identity_further_name(const char *first, uint32_t index, char name[DEVICE_NAME_SIZE]);

/* An adapter after the first has a link-local GID and its own address, and no other. */
void identity_equip_further(struct node_identity *id, const struct node_identity *first,
			    uint32_t index, const struct core_namespace *netns);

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
