/*
 * Links between processes. A link is made when either end first asks for the other, and both are
 * told. The daemon keeps nothing of it but who has it.
 *
 * Descriptors that wait in a socket count against all of the user's processes, so one that is
 * stopped is told of only a few links. It hears of the rest once it has answered a review, unless
 * they have gone by then.
 */
#include <assert.h>
#include <stdlib.h>

#include "base/os.h"
#include "base/shared_memory.h"
#include "daemon/adapter_endpoint.h"
#include "daemon/cable.h"
#include "daemon/fabric.h"

enum { MOST_UNHEARD_LINKS = 16 };

struct link_end {
	struct list in_endpoint;
	struct endpoint *endpoint;
	struct link_record *link;
};

/* Of a process's link to itself, only the first end is on its list. */
struct link_record {
	uint32_t id;
	struct link_end ends[2]; /* the first is of the one that asked */
	int untold_rings_fd;	 /* -1 once the second has been told */
};

void links_announce_change(void)
{
	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		for_each_adapter(adapter, node)
			if (switchboard_of(adapter))
				switchboard_of(adapter)->board->routes_version++;
}

static struct link_end *other_end(const struct link_end *end)
{
	return &end->link->ends[end == &end->link->ends[0]];
}

void endpoint_notify(struct endpoint *endpoint, const struct control_message *notice)
{
	endpoint->notices_sent++;
	client_notify(endpoint->client, notice);
}

/* One at a time, so that notices do not pile up for a process that is stopped. */
static void ask_for_review(struct endpoint *endpoint)
{
	endpoint->must_review_again = endpoint->is_reviewing;
	if (endpoint->is_reviewing)
		return;
	endpoint_notify(endpoint, &(struct control_message){ .type = ADAPTER_REVIEW });
	endpoint->links_before_review = endpoint->links_told;
	endpoint->is_reviewing = true;
}

void adapters_review_links(void)
{
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (endpoint_of(client))
			ask_for_review(endpoint_of(client));
	links_announce_change();
}

bool adapters_are_reviewing(void)
{
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (endpoint_of(client) && endpoint_of(client)->is_reviewing)
			return true;
	return false;
}

static void introduce(struct link_end *end, int rings_fd)
{
	const struct endpoint *peer = other_end(end)->endpoint;
	struct adapter_link body = { .id = end->link->id,
				     .side = end != &end->link->ends[0],
				     .is_self = peer == end->endpoint };
	struct control_message notice =
		CONTROL_MESSAGE(ADAPTER_LINK_UP, &body, .fd_count = ADAPTER_FD_RINGS + 1);

	memcpy(notice.fds, peer->fds, sizeof peer->fds);
	notice.fds[ADAPTER_FD_RINGS] = rings_fd;
	adapter_tap_for_peer(end->endpoint->client, peer->client->run);
	end->endpoint->links_told++;
	endpoint_notify(end->endpoint, &notice);
}

static bool is_untold(const struct link_end *end)
{
	return end == &end->link->ends[1] && end->link->untold_rings_fd >= 0;
}

static void introduce_if_untold(struct link_end *end)
{
	if (!is_untold(end))
		return;
	introduce(end, end->link->untold_rings_fd);
	control_close_fd(&end->link->untold_rings_fd);
}

/* The review comes early, so that a process which runs has seldom to wait. */
static void tell_of_links(struct endpoint *endpoint)
{
	list_for_each(end, &endpoint->links, struct link_end, in_endpoint)
		if (endpoint->links_told - endpoint->links_heard < MOST_UNHEARD_LINKS)
			introduce_if_untold(end);
	if (endpoint->links_told - endpoint->links_heard >= MOST_UNHEARD_LINKS / 2 &&
	    !endpoint->is_reviewing)
		ask_for_review(endpoint);
}

void links_handle_reviewed(struct client *client, struct control_message *message)
{
	struct endpoint *endpoint = endpoint_of(client);

	(void)message;
	if (!endpoint) {
		client_drop(client);
		return;
	}
	endpoint->is_reviewing = false;
	if ((int32_t)(endpoint->links_before_review - endpoint->links_heard) > 0)
		endpoint->links_heard = endpoint->links_before_review;
	if (endpoint->must_review_again)
		ask_for_review(endpoint);
	tell_of_links(endpoint);
}

struct client *adapter_across_link(const struct client *adapter, uint32_t link_id)
{
	if (!endpoint_of(adapter))
		return NULL;
	list_for_each(end, &endpoint_of(adapter)->links, struct link_end, in_endpoint)
		if (end->link->id == link_id)
			return other_end(end)->endpoint->client;
	return NULL;
}

static int find_link(struct endpoint *from, struct endpoint *to, uint32_t *id)
{
	list_for_each(end, &from->links, struct link_end, in_endpoint) {
		if (other_end(end)->endpoint == to) {
			introduce_if_untold(end);
			*id = end->link->id;
			return 0;
		}
	}

	struct link_record *link = malloc(sizeof *link);
	int rings_fd =
		link ? shared_memory_create("nohca-rings", sizeof(struct ring_pair)) : -ENOMEM;

	if (rings_fd < 0) {
		free(link);
		return rings_fd == -EMFILE ? -ENFILE : rings_fd;
	}
	*id = fabric.last.link = fabric.last.link % UINT32_MAX + 1;
	*link = (struct link_record){ *id,
				      { { .endpoint = from, .link = link },
					{ .endpoint = to, .link = link } },
				      rings_fd };
	list_append(&from->links, &link->ends[0].in_endpoint);
	list_init(&link->ends[1].in_endpoint);
	introduce(&link->ends[0], rings_fd);
	if (to == from) {
		control_close_fd(&link->untold_rings_fd);
	} else {
		list_append(&to->links, &link->ends[1].in_endpoint);
		tell_of_links(to);
	}
	return 0;
}

static bool is_in_reach(const struct endpoint *from, const struct endpoint *to)
{
	return to && !cable_is_pulled(from->client->node) && !cable_is_pulled(to->client->node);
}

/* Both give the number of links. */
static int find_members(struct endpoint *from, const struct gid *group, struct adapter_found *found)
{
	int count = 0;

	list_for_each(client, &fabric.clients, struct client, in_fabric) {
		struct endpoint *to = endpoint_of(client);

		if (!is_in_reach(from, to) || !endpoint_is_in_group(to, group))
			continue;
		assert(count < ADAPTER_MAX_GROUP_LINKS);

		int error = find_link(from, to, &found->link_ids[count++]);

		if (error)
			return error;
	}
	return count;
}

static int find_process(struct endpoint *from, const struct adapter_find *request,
			struct adapter_found *found)
{
	struct node *node = node_owning(from->client->node, &request->gid);

	if (!node)
		return found->on_wire ? 0 : -ENETUNREACH;

	struct endpoint *to = switchboard_of(node)->slots[request->slot % QPN_SLOTS];

	if (!is_in_reach(from, to))
		return 0;

	int error = find_link(from, to, &found->link_ids[0]);

	return error ? error : 1;
}

void links_handle_find(struct client *client, struct control_message *message)
{
	const struct adapter_find *request = message->body;
	struct endpoint *from = endpoint_of(client);
	struct adapter_found found;

	if (!from) {
		client_drop(client);
		return;
	}

	bool is_group = gid_is_multicast(&request->gid);

	found.on_wire = is_group ? client->node->netdev != NULL
				 : node_finds_on_wire(client->node, &request->gid);

	int count = is_group ? find_members(from, &request->gid, &found)
			     : find_process(from, request, &found);

	found.on_wire &= !cable_is_pulled(client->node);
	/* It reads that many before it goes on. */
	found.notices_sent = from->notices_sent;
	from->links_heard = from->links_told;
	tell_of_links(from);
	client_reply(client, &(struct control_message){
				     .type = message->type,
				     .status = count,
				     .body = &found,
				     .size = offsetof(struct adapter_found, link_ids) +
					     (size_t)MAX_OF(count, 0) * sizeof(uint32_t) });
}

/* Tells only the other end. */
static void cut(struct link_end *end)
{
	struct link_end *other = other_end(end);
	struct adapter_link body = { .id = end->link->id };

	if (other->endpoint != end->endpoint && !is_untold(other))
		endpoint_notify(other->endpoint, &CONTROL_MESSAGE(ADAPTER_LINK_DOWN, &body));
	list_remove(&other->in_endpoint);
	list_remove(&end->in_endpoint);
	os_close(end->link->untold_rings_fd);
	free(end->link);
}

void links_handle_refusal(struct client *client, struct control_message *message)
{
	struct adapter_link body = *(const struct adapter_link *)message->body;
	struct endpoint *endpoint = endpoint_of(client);

	if (!endpoint) {
		client_drop(client);
		return;
	}
	list_for_each(end, &endpoint->links, struct link_end, in_endpoint) {
		if (end->link->id == body.id) {
			cut(end);
			endpoint_notify(endpoint, &CONTROL_MESSAGE(ADAPTER_LINK_DOWN, &body));
			return;
		}
	}
}

void links_take_down(struct endpoint *endpoint)
{
	list_for_each_safe(end, &endpoint->links, struct link_end, in_endpoint)
		cut(end);
}
