/*
 * A host on the fabric. Its name, addresses and adapters never change: a node that nobody uses is
 * replaced when a run asks for something else. It lasts while it has runs or a service is busy.
 */
#pragma once

#include "base/object.h"
#include "control/core_messages.h"

enum node_addressing {
	NODE_OWNS_NAMESPACE, /* the addresses of its network namespace */
	NODE_ADDRESS_GIVEN,  /* by --address */
	NODE_ADDRESS_CHOSEN, /* the next free 127.0.0.x */
};

/* All that a run's options decide. */
struct node_identity {
	char name[CORE_NAME_SIZE];
	uint64_t netns;
	bool is_default; /* what a run in that namespace joins if it names no node */
	enum node_addressing addressing;
	struct gid address; /* that it goes by: the one it was given, or else GID 1 */
	/*
	 * The GIDs are the node's addresses: 0 is link-local, 1 is IPv4, and 127.0.0.1 and ::1 are
	 * always among them.
	 */
	struct device_info device;
	char interfaces[DEVICE_MAX_GIDS][CORE_INTERFACE_SIZE]; /* of each GID */
};

struct node {
	struct object object; /* its children are its runs */
	struct list in_fabric;
	struct node_identity id;
	void *state[SERVICE_COUNT];
};

/* Enough for any address as text. */
enum { ADDRESS_TEXT_SIZE = 46 };

/* Writes "10.0.0.1" or "fe80::1", and returns `text`. */
const char *address_text(const struct gid *address, char text[ADDRESS_TEXT_SIZE]);

/* 127.0.0.0/8 or ::1. */
bool address_is_loopback(const struct gid *address);

/* The index of `address` among the GIDs, or -1. */
int node_gid_index(const struct node_identity *id, const struct gid *address);

/*
 * The node that `from` reaches at an IP address or GID, or NULL. A node that was given the address
 * comes first; otherwise loopback is `from` itself; then come the owners of namespaces.
 */
struct node *node_owning(struct node *from, const struct gid *address);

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

MUST_USE int node_add(const struct node_identity *id, struct node **added);
/* It must have no runs. */
void node_remove(struct node *node);

/* Removes the nodes that nothing keeps. */
void nodes_reap(void);
