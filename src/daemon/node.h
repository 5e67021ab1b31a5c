/*
 * A host on the fabric. Its name and adapters never change, nor its addresses unless they follow an
 * interface: a node that nobody uses is replaced when a run asks for something else. It lasts while
 * it has runs or a service is busy.
 *
 * A `struct node` has one adapter, with its addresses, cable and QP numbers. A host with several is
 * a chain of them, which share the name and begin and end together. Only the first is in
 * fabric.nodes and has runs.
 */
#pragma once

#include "base/object.h"
#include "control/core_messages.h"

/* Linux gives it this index in every namespace. */
enum { LOOPBACK_IFINDEX = 1 };

enum node_addressing {
	NODE_OWNS_NAMESPACE, /* the addresses of its network namespace */
	NODE_OWNS_INTERFACE, /* those of its --netdev */
	NODE_ADDRESS_GIVEN,  /* by --address */
	NODE_ADDRESS_CHOSEN, /* the next free 127.0.0.x */
};

/* All that a run's options decide. */
struct node_identity {
	char name[CORE_NAME_SIZE];
	uint64_t netns;
	bool is_default; /* what a run in that namespace joins if it names no node */
	enum node_addressing addressing;
	struct gid address;		  /* that it goes by: the one it was given, or else GID 1 */
	char netdev[CORE_INTERFACE_SIZE]; /* the name of `device.netdev` */
	/*
	 * The GIDs are the node's addresses: 0 is link-local, 1 is IPv4, and 127.0.0.1 and ::1 are
	 * always among them. With an interface, 2 is IPv6, and any but 0 may be empty.
	 */
	struct device_info device;
	char interfaces[DEVICE_MAX_GIDS][CORE_INTERFACE_SIZE]; /* of each GID */
	uint32_t adapter_count;
	struct gid base_address; /* if there are several, what the others' addresses follow from */
};

struct netdev;

struct node {
	struct object object; /* its children are its runs */
	struct list in_fabric;
	struct node *first, *next_adapter;
	int services_ready;
	struct node_identity id;
	struct netdev *netdev; /* NULL if it reaches no other host */
	void *state[SERVICE_COUNT];
};

/* Goes through all adapters of the host that the node `any` belongs to. */
// NOLINTBEGIN(bugprone-macro-parentheses): `each` is being declared
#define for_each_adapter(each, any)                                                                \
	for (struct node *each = (any)->first; each; each = each->next_adapter)
// NOLINTEND(bugprone-macro-parentheses)

/* NULL if the host has no such adapter, or `node` is NULL. */
struct node *node_adapter(const struct node *node, uint32_t index);
/* The host's adapter that a local address means, or NULL. */
struct node *node_adapter_at(const struct node *node, const struct gid *address);

/* Enough for any address as text. */
enum { ADDRESS_TEXT_SIZE = 46 };

/* Writes "10.0.0.1" or "fe80::1", and returns `text`. */
const char *address_text(const struct gid *address, char text[ADDRESS_TEXT_SIZE]);

/* Whether `address` is the node's alone, and not one of a namespace or of an interface. */
static inline bool node_has_own_address(const struct node_identity *id)
{
	return id->addressing == NODE_ADDRESS_GIVEN || id->addressing == NODE_ADDRESS_CHOSEN;
}

/*
 * The node that `from` reaches at an IP address or GID, or NULL. A node that was given the address
 * comes first; otherwise loopback is `from`'s first adapter; then come the owners of interfaces and
 * namespaces. Only a node that was given an address on the loopback interface has other hosts
 * there.
 */
struct node *node_owning(struct node *from, const struct gid *address);

/* Whether `from` looks for a unicast address on its interface, since no node of the fabric has it.
 */
bool node_finds_on_wire(struct node *from, const struct gid *address);

/*
 * The index of the GID that `from` sends from to reach `destination`, which may be multicast. It is
 * of the same family and, if `from` has such a one, leads back to `from` from there.
 */
int node_source_index(struct node *from, const struct gid *destination);

/*
 * The index of a GID of `from` that leads to it from `peer`: `preferred` if that does, which
 * 127.0.0.1 does not between two nodes, and at worst GID 0.
 */
int node_return_index(struct node *from, struct node *peer, int preferred);

struct node *node_named(const char *name);

/* `fds` is for netdev_open(), if the node has an interface. */
MUST_USE int node_add(const struct node_identity *id, int fds[CORE_NETDEV_FDS],
		      struct node **added);
/* For a node that has just been added. A failure removes all of that. */
MUST_USE int node_add_adapter(struct node *first, const struct node_identity *id);
/* It must have no runs. */
void node_remove(struct node *node);

/* Removes the nodes that nothing keeps. */
void nodes_reap(void);
