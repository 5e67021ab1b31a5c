/*
 * From IP addresses to GIDs. They are the same, except where an address would not find its node:
 * any address of 127.0.0.0/8 that is nobody's stands for a GID of the caller's own, and two nodes
 * that have no way to each other but a loopback address use their link-local GIDs.
 * An id that is not bound leaves by the adapter that has the same index as the one it goes to.
 * On a subnet the address only finds the node, and the GID is its port's.
 * For an address that no node has, the kernel's routes through the node's interface decide.
 */
#include <errno.h>

#include "daemon/cm_host.h"
#include "daemon/fabric.h"
#include "daemon/identity.h"
#include "daemon/netdev.h"

static const struct gid *gid_at(const struct node *node, int index)
{
	return &node->id.device.gids[index].gid;
}

/* Of an address that is local. */
static int index_for(struct node *node, const struct gid *address)
{
	int index = device_gid_index(&node->id.device, address);

	return index >= 0 ? index : node_source_index(node, address);
}

struct cm_adapter *cm_route_find_adapter(void *context, const struct cm_address *local)
{
	const struct node *node = node_adapter_at(((struct cm_station *)context)->node, &local->ip);

	return node ? cm_station_of(node)->adapter : NULL;
}

static bool has_peers_beyond_loopback(const struct node *node)
{
	list_for_each(other, &fabric.nodes, struct node, in_fabric)
		if (other->id.netns != node->id.netns)
			return true;
	return node->netdev;
}

/*
 * On Linux a loopback address has no adapter. A program that asks where it should listen by binding
 * one, as libfabric does, would otherwise hand that address to peers who cannot use it.
 */
bool cm_route_binds_loosely(void *context, const struct cm_address *local)
{
	const struct node *node = node_adapter_at(((struct cm_station *)context)->node, &local->ip);

	return node && !local->port && gid_is_loopback(&local->ip) &&
	       !gid_equal(&local->ip, &node->id.address) && has_peers_beyond_loopback(node);
}

static struct gid destination_of(const struct cm_route_query *query)
{
	if (!cm_address_is_any(&query->destination))
		return query->destination.ip;
	if (!cm_address_is_any(&query->source))
		return query->source.ip;
	return gid_loopback(query->destination.family != AF_INET6);
}

/* The one source address that the question or the node allows, or NULL if the kernel may choose. */
static const struct gid *fixed_source(const struct node *node, const struct cm_route_query *query)
{
	if (!cm_address_is_any(&query->source))
		return &query->source.ip;
	return node_has_own_address(&node->id) ? &node->id.address : NULL;
}

static bool can_send_from(const struct node_identity *id, const struct gid *source,
			  const struct gid *destination)
{
	int index = device_gid_index(&id->device, source);

	return index >= 0 && id->device.gids[index].ifindex == id->device.netdev &&
	       gid_is_ipv4(source) == gid_is_ipv4(destination) &&
	       (!node_has_own_address(id) || gid_equal(source, &id->address));
}

/* `answer` has the destination already. */
static int find_on_wire(struct node *node, const struct cm_route_query *query,
			struct cm_route_answer *answer)
{
	const struct gid *source = fixed_source(node, query), *destination = &answer->destination;
	uint32_t interface = node->id.device.netdev;
	struct kernel_route route;

	if ((gid_is_link_local(destination) && query->destination.scope_id != interface) ||
	    (source && !can_send_from(&node->id, source, destination)) ||
	    netlink_route(node->netdev->questions_fd, interface, source, destination, &route) < 0)
		return -ENETUNREACH;
	answer->source = source ? *source : route.source;
	if (!can_send_from(&node->id, &answer->source, destination))
		return -ENETUNREACH;
	answer->sgid_index = (uint8_t)device_gid_index(&node->id.device, &answer->source);
	answer->mtu_code = route.mtu ? mtu_code_within(route.mtu) : 0;
	return 0;
}

static int find(struct node *node, const struct cm_route_query *query,
		struct cm_route_answer *answer)
{
	bool bound = !cm_address_is_any(&query->source);
	struct gid destination = destination_of(query);
	int index =
		bound ? index_for(node, &query->source.ip) : node_source_index(node, &destination);

	answer->source = bound ? query->source.ip : *gid_at(node, index);
	answer->destination = answer->dgid = destination;
	answer->sgid_index = index;
	if (gid_is_ipv4(&answer->source) != gid_is_ipv4(&destination))
		return -ENETUNREACH;
	if (gid_is_multicast(&destination))
		return 0;

	struct node *peer = node_owning(node, &destination);

	if (!peer)
		return node->netdev ? find_on_wire(node, query, answer) : -ENETUNREACH;
	answer->mtu_code = peer->id.device.mtu_code;
	answer->sgid_index = node_return_index(node, peer, index);
	answer->dgid =
		*gid_at(peer, answer->sgid_index == index ? index_for(peer, &destination) : 0);
	return 0;
}

static int find_on_subnet(struct node *node, const struct cm_route_query *query,
			  struct cm_route_answer *answer)
{
	int error = find(node, query, answer);
	const struct node *peer = node_owning(node, &answer->destination);

	answer->sgid_index = 0;
	answer->dgid = peer ? cm_gsi_of(peer)->info.gids[0].gid : (struct gid){ { 0 } };
	return error;
}

static struct cm_station *station_to_leave_by(struct cm_station *first,
					      const struct cm_route_query *query)
{
	if (query->adapter)
		return cm_station_for(first, query->adapter);
	if (!cm_address_is_any(&query->source))
		return first;

	const struct gid destination = destination_of(query);
	const struct node *peer = node_owning(first->node, &destination);
	const struct node *own = peer ? node_adapter(first->node, peer->id.device.index) : NULL;

	return own && (gid_is_ipv4(&own->id.address) || !gid_is_ipv4(&destination))
		       ? cm_station_of(own)
		       : first;
}

void cm_route_find(void *context, struct cm_id *id, const struct cm_route_query *query)
{
	struct cm_station *station = station_to_leave_by(context, query);
	struct cm_route_answer answer = { .adapter = station->adapter };

	if (query->incoming)
		cm_id_route_found(
			id, node_adapter_at(station->node, &query->source.ip) ? 0 : -ENODEV, NULL);
	else if (station->gsi.adapter)
		cm_id_route_found(id, find_on_subnet(station->node, query, &answer), &answer);
	else
		cm_id_route_found(id, find(station->node, query, &answer), &answer);
}
