#include "daemon/node.h"

#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "daemon/fabric.h"
#include "daemon/netdev.h"
#include "daemon/service.h"

const char *address_text(const struct gid *address, char text[ADDRESS_TEXT_SIZE])
{
	if (gid_is_ipv4(address))
		return inet_ntop(AF_INET, address->raw + GID_IPV4_OFFSET, text, ADDRESS_TEXT_SIZE);
	return inet_ntop(AF_INET6, address->raw, text, ADDRESS_TEXT_SIZE);
}

struct node *node_adapter(const struct node *node, uint32_t index)
{
	struct node *adapter = node ? node->first : NULL;

	while (adapter && adapter->id.device.index != index)
		adapter = adapter->next_adapter;
	return adapter;
}

struct node *node_adapter_at(const struct node *node, const struct gid *address)
{
	for_each_adapter(adapter, node)
		if (device_gid_index(&adapter->id.device, address) >= 0 ||
		    node_owning(adapter, address) == adapter)
			return adapter;
	return NULL;
}

/* Among nodes that have the same address, the nearest is meant. */
static int nearness(const struct node *node, const struct node *from)
{
	enum { HAS_INTERFACE = 1, SAME_NAMESPACE = 2, ITSELF = 4 };

	return (node->netdev ? HAS_INTERFACE : 0) +
	       (node->id.netns == from->id.netns ? SAME_NAMESPACE : 0) +
	       (node == from ? ITSELF : 0);
}

static bool shares_loopback_with_hosts(const struct node_identity *id)
{
	return id->device.netdev == LOOPBACK_IFINDEX && id->addressing == NODE_ADDRESS_GIVEN;
}

struct node *node_owning(struct node *from, const struct gid *address)
{
	struct node *owner = NULL;

	list_for_each(host, &fabric.nodes, struct node, in_fabric) {
		for_each_adapter(node, host) {
			if (node_has_own_address(&node->id) &&
			    gid_equal(&node->id.address, address))
				return node;
			if ((!owner || nearness(node, from) > nearness(owner, from)) &&
			    device_gid_index(&node->id.device, address) >= 0)
				owner = node;
		}
	}
	return gid_is_loopback(address) && !shares_loopback_with_hosts(&from->id) ? from->first
										  : owner;
}

bool node_finds_on_wire(struct node *from, const struct gid *address)
{
	return from->netdev && !gid_is_zero(address) && !gid_is_multicast(address) &&
	       !node_owning(from, address);
}

static bool leads_back(const struct node *from, struct node *peer, int index)
{
	return node_owning(peer, &from->id.device.gids[index].gid) == from;
}

int node_return_index(struct node *from, struct node *peer, int preferred)
{
	return leads_back(from, peer, preferred) ? preferred : 0;
}

/* How well GID `index` suits as a source: 0 if not at all. `peer` is NULL if there is no one. */
static int source_merit(struct node *from, int index, const struct gid *destination,
			struct node *peer)
{
	enum { SAME_FAMILY = 1, SAME_SCOPE = 2, LEADS_BACK = 4, SAME_ADDRESS = 8 };
	const struct gid *source = &from->id.device.gids[index].gid;
	int merit = SAME_FAMILY;

	if (gid_is_zero(source) || gid_is_ipv4(source) != gid_is_ipv4(destination))
		return 0;
	if (gid_is_link_local(source) == gid_is_link_local(destination))
		merit += SAME_SCOPE;
	if (peer ? leads_back(from, peer, index) : !gid_is_loopback(source))
		merit += LEADS_BACK;
	if (peer == from && gid_equal(source, destination))
		merit += SAME_ADDRESS;
	return merit;
}

int node_source_index(struct node *from, const struct gid *destination)
{
	int count = from->id.device.gid_count, best = 0, best_merit = 0;
	struct node *peer = node_owning(from, destination);

	for (int i = 0; i < count; i++) {
		int merit = source_merit(from, i, destination, peer);

		if (merit > best_merit) {
			best = i;
			best_merit = merit;
		}
	}
	return best;
}

struct node *node_named(const char *name)
{
	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		if (strcmp(node->id.name, name) == 0)
			return node;
	return NULL;
}

static const struct object_type node_type = { "node", object_free_allocation };

/* A service lets go of all the adapters before the one that it builds on lets go of any. */
static void stop_services(struct node *first)
{
	for (int id = SERVICE_COUNT; id-- > 0;)
		for_each_adapter(adapter, first)
			if (id < adapter->services_ready && services[id]->node_removed)
				services[id]->node_removed(adapter);
}

void node_remove(struct node *node)
{
	struct ref hold = { 0 };

	assert(node == node->first && !object_has_children(&node->object));
	object_hold(&hold, &node->object, NULL, "removal");
	object_destroy(&node->object);
	stop_services(node);
	while (node->next_adapter) {
		struct node *further = node->next_adapter;

		node->next_adapter = further->next_adapter;
		object_destroy(&further->object);
	}
	netdev_close(node);
	list_remove(&node->in_fabric);
	object_release(&hold);
}

static struct node *node_new(const struct node_identity *id)
{
	static uint32_t last_number;
	struct node *node = calloc(1, sizeof *node);

	if (!node)
		return NULL;
	node->id = *id;
	node->first = node;
	object_init(&node->object, &node_type, &fabric.objects, ++last_number);
	return node;
}

static int start_services(struct node *node)
{
	for (; node->services_ready < SERVICE_COUNT; node->services_ready++) {
		const struct service *service = services[node->services_ready];
		int error = service->node_added ? service->node_added(node) : 0;

		if (error)
			return error;
	}
	return 0;
}

int node_add(const struct node_identity *id, int fds[CORE_NETDEV_FDS], struct node **added)
{
	struct node *node = node_new(id);

	if (!node)
		return -ENOMEM;
	list_append(&fabric.nodes, &node->in_fabric);

	int error = id->device.netdev ? netdev_open(node, fds) : 0;

	if (!error)
		error = start_services(node);
	if (error)
		node_remove(node);
	else
		*added = node;
	return error;
}

int node_add_adapter(struct node *first, const struct node_identity *id)
{
	struct node *node = node_new(id);
	int error = -ENOMEM;

	if (node) {
		node->first = first;
		node_adapter(first, id->device.index - 1)->next_adapter = node;
		error = start_services(node);
	}
	if (error)
		node_remove(first);
	return error;
}

static bool is_kept(const struct node *node)
{
	if (object_has_children(&node->object))
		return true;
	for_each_adapter(adapter, node)
		for (int i = 0; i < SERVICE_COUNT; i++)
			if (services[i]->node_busy && services[i]->node_busy(adapter))
				return true;
	return false;
}

void nodes_reap(void)
{
	list_for_each_safe(node, &fabric.nodes, struct node, in_fabric)
		if (!is_kept(node))
			node_remove(node);
}
