/* Which processes are in which multicast groups. With --netdev their sockets join too. */
#include <stdlib.h>

#include "base/hash.h"
#include "daemon/adapter_endpoint.h"
#include "daemon/fabric.h"

struct membership {
	struct gid group;
	UT_hash_handle hh;
};

static struct membership *find_membership(const struct endpoint *endpoint, const struct gid *group)
{
	struct membership *membership;

	HASH_FIND(hh, endpoint->memberships, group, sizeof *group, membership);
	return membership;
}

bool endpoint_is_in_group(const struct endpoint *endpoint, const struct gid *group)
{
	return find_membership(endpoint, group);
}

static int set_wire_membership(const struct endpoint *endpoint, const struct gid *group,
			       bool is_member)
{
	struct netdev *netdev = endpoint->client->node->netdev;

	return netdev ? slot_sockets_set_membership(&netdev->sockets, endpoint->slot, group,
						    is_member)
		      : 0;
}

/* Leaving fails only if the interface has gone, and the membership with it. */
static void leave_wire(const struct endpoint *endpoint, const struct gid *group)
{
	set_wire_membership(endpoint, group, false);
}

static bool is_full(const struct gid *group)
{
	int members = 0;

	list_for_each(client, &fabric.clients, struct client, in_fabric)
		members += endpoint_of(client) && endpoint_is_in_group(endpoint_of(client), group);
	return members == ADAPTER_MAX_GROUP_LINKS;
}

static int join(struct endpoint *endpoint, const struct gid *group)
{
	struct membership *membership;

	if (HASH_COUNT(endpoint->memberships) >= device_limits_max.max_mcast_grp ||
	    is_full(group) || !(membership = calloc(1, sizeof *membership)))
		return -ENOMEM;
	membership->group = *group;

	int error = set_wire_membership(endpoint, group, true);

	if (!error) {
		HASH_ADD(hh, endpoint->memberships, group, sizeof *group, membership);
		if (membership->hh.tbl)
			return 0;
		leave_wire(endpoint, group);
	}
	free(membership);
	return error ? error : -ENOMEM;
}

static void leave(struct endpoint *endpoint, struct membership *membership)
{
	leave_wire(endpoint, &membership->group);
	HASH_DEL(endpoint->memberships, membership);
	free(membership);
}

void groups_handle_membership(struct client *client, struct control_message *message)
{
	const struct adapter_membership *request = message->body;
	struct endpoint *endpoint = endpoint_of(client);
	int error = 0;

	if (!endpoint) {
		client_drop(client);
		return;
	}

	struct membership *membership = find_membership(endpoint, &request->group);

	if (request->is_member && !membership)
		error = join(endpoint, &request->group);
	else if (!request->is_member && membership)
		leave(endpoint, membership);
	links_announce_change();
	client_reply_status(client, message->type, error);
}

void groups_leave_all(struct endpoint *endpoint)
{
	for (const struct membership *each = endpoint->memberships; each; each = each->hh.next)
		leave_wire(endpoint, &each->group);
	hash_free_all(endpoint->memberships);
}
