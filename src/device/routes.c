/*
 * Which links lead to a destination. The daemon is asked once, and its answer is kept until a link
 * goes down or, where a newcomer could change it, until the board's version moves on.
 */
#include <stdlib.h>
#include <sys/socket.h>

#include "base/hash.h"
#include "control/stream_messages.h"
#include "device/adapter_internal.h"
#include "transport/subnet.h"

enum { MAX_ROUTES = 8192 };

struct route {
	struct adapter_find destination;
	UT_hash_handle hh;
	uint32_t version;
	bool is_final; /* one process, which nobody replaces without a LINK_DOWN */
	int status;
	uint32_t count;
	struct link *links[];
};

void routes_forget(struct adapter *adapter)
{
	hash_free_all(adapter->routes);
}

/*
 * For want of memory or descriptors. The peer would wait for ever for us to read its trains; told,
 * it asks for a new link at each retry.
 */
static void refuse_link(struct adapter *adapter, const struct adapter_link *link, int why)
{
	adapter->link_error = why;

	/* It fails only if the daemon has gone, which the helper finds out. */
	int error = control_post(&adapter->daemon, &CONTROL_MESSAGE(ADAPTER_REFUSE_LINK, link));

	(void)error;
}

static void add_link(struct adapter *adapter, const struct adapter_link *link,
		     struct control_message *notice)
{
	struct shm_access peer = { .segment = notice->fds[ADAPTER_FD_SEGMENT],
				   .bell = notice->fds[ADAPTER_FD_BELL],
				   .doorbell = notice->fds[ADAPTER_FD_DOORBELL] };

	if (shm_add_peer(&adapter->shm, link->id, notice->fds[ADAPTER_FD_RINGS], link->side,
			 link->is_self, &peer) == 0)
		control_take_fd(notice, ADAPTER_FD_DOORBELL);
	else
		refuse_link(adapter, link, -ENOMEM);
}

static void tell_watchers(struct adapter *adapter, enum ibv_event_type type)
{
	list_for_each(watcher, &adapter->watchers, struct adapter_watcher, in_adapter)
		watcher->event(watcher, type);
}

static void take_change(struct adapter *adapter, const struct device_info *info)
{
	struct device_info before = adapter->hca.info;

	/* The adapter's links were made for these. */
	if (info->kind != before.kind || info->netdev != before.netdev)
		return;
	adapter->hca.info = *info;
	if (adapter->hca.subnet) {
		subnet_follow_gid(&adapter->hca);
		return;
	}
	if (info->gid_count != before.gid_count ||
	    memcmp(info->gids, before.gids, info->gid_count * sizeof *info->gids) != 0)
		tell_watchers(adapter, IBV_EVENT_GID_CHANGE);
	if (info->port_down != before.port_down)
		tell_watchers(adapter,
			      info->port_down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
}

static void take_port_events(struct adapter *adapter, uint32_t events)
{
	static const enum ibv_event_type types[PORT_EVENT_COUNT] = {
		[PORT_EVENT_ACTIVE] = IBV_EVENT_PORT_ACTIVE,
		[PORT_EVENT_ERROR] = IBV_EVENT_PORT_ERR,
		[PORT_EVENT_LID_CHANGE] = IBV_EVENT_LID_CHANGE,
		[PORT_EVENT_PKEY_CHANGE] = IBV_EVENT_PKEY_CHANGE,
		[PORT_EVENT_GID_CHANGE] = IBV_EVENT_GID_CHANGE,
		[PORT_EVENT_SM_CHANGE] = IBV_EVENT_SM_CHANGE,
		[PORT_EVENT_REREGISTER] = IBV_EVENT_CLIENT_REREGISTER,
	};

	subnet_follow_gid(&adapter->hca);
	for (int event = 0; event < PORT_EVENT_COUNT; event++)
		if (events & 1U << event)
			tell_watchers(adapter, types[event]);
}

/*
 * Calls the transport only on an iWARP node, which has no routes. Gives -EAGAIN if there is no
 * notice, and -ECONNRESET if none can come.
 */
static int read_notice(struct adapter *adapter, int flags)
{
	union {
		struct adapter_link link;
		struct device_info info;
		uint32_t port_events;
		struct stream_start stream;
	} body;
	struct control_message notice = CONTROL_BUFFER(&body);
	int error =
		control_receive_notice(adapter->daemon.notice_fd, SERVICE_ADAPTER, &notice, flags);

	if (error && error != -EMFILE && error != -EMSGSIZE)
		return error == -EAGAIN ? error : -ECONNRESET;
	adapter->notices_read++;
	if (error == -EMFILE && notice.type == ADAPTER_LINK_UP)
		refuse_link(adapter, &body.link, error);
	if (error && notice.type != STREAM_START)
		return 0;
	if (notice.type >= STREAM_START) {
		streams_take_notice(adapter, &notice);
	} else if (notice.type == ADAPTER_LINK_UP) {
		add_link(adapter, &body.link, &notice);
	} else if (notice.type == ADAPTER_CHANGED) {
		take_change(adapter, &body.info);
	} else if (notice.type == ADAPTER_PORT_EVENTS) {
		take_port_events(adapter, body.port_events);
	} else if (notice.type == ADAPTER_REVIEW) {
		adapter->owes_review = true;
		routes_forget(adapter);
	} else {
		shm_mark_gone(&adapter->shm, body.link.id);
		routes_forget(adapter);
	}
	control_close_fds(&notice);
	return 0;
}

static void lose_daemon(struct adapter *adapter)
{
	adapter->lost = true;
	tell_watchers(adapter, IBV_EVENT_DEVICE_FATAL);
	hca_fail(&adapter->hca);
	/* The next daemon needs the port. */
	routes_forget(adapter);
	udp_port_disown(&adapter->udp);
}

void routes_follow_daemon(struct adapter *adapter)
{
	int error = 0;

	while (!adapter->lost && !(error = read_notice(adapter, MSG_DONTWAIT)))
		;
	if (error == -ECONNRESET)
		lose_daemon(adapter);
}

void routes_review(struct adapter *adapter)
{
	adapter->owes_review = false;
	if (adapter->lost)
		return;
	hca_review_links(&adapter->hca);

	/* It fails only if the daemon has gone, which the helper finds out. */
	int error = control_post(&adapter->daemon,
				 &(struct control_message){ .type = ADAPTER_REVIEWED });

	(void)error;
}

/* Gives the number of links, or the daemon's refusal or our own. */
static int ask(struct adapter *adapter, const struct adapter_find *destination,
	       struct adapter_found *found)
{
	int count = control_call(&adapter->daemon, &CONTROL_MESSAGE(ADAPTER_FIND, destination),
				 &CONTROL_BUFFER(found));

	if (count < 0 || (int32_t)(found->notices_sent - adapter->notices_read) <= 0)
		return count;
	/* The helper sees to what these notices mean for the transport. */
	helper_wake(adapter);
	adapter->link_error = 0;
	while (adapter->notices_read != found->notices_sent)
		if (read_notice(adapter, 0))
			return -ECONNRESET;
	/* Of a group, the members that can be reached are still sent to. */
	if (count && !gid_is_multicast(&destination->gid) && adapter->link_error &&
	    !shm_find_link(&adapter->shm, found->link_ids[0]))
		return adapter->link_error;
	return count;
}

static int learn(struct adapter *adapter, const struct adapter_find *destination,
		 struct route **learnt)
{
	uint32_t version = atomic_load(&adapter->board->routes_version);
	struct adapter_found found;
	int count = adapter->lost ? -EIO : ask(adapter, destination, &found);
	struct route *route;

	if (count < 0 && count != -ENETUNREACH)
		return count;
	if (HASH_COUNT(adapter->routes) >= MAX_ROUTES) {
		routes_forget(adapter);
		udp_prune_links(&adapter->udp);
	}
	route = calloc(1, sizeof *route + ((size_t)MAX_OF(count, 0) + 1) * sizeof(struct link *));
	if (!route)
		return -ENOMEM;
	route->destination = *destination;
	route->version = version;
	route->status = MIN_OF(count, 0);
	for (int i = 0; i < count; i++)
		if ((route->links[route->count] = shm_find_link(&adapter->shm, found.link_ids[i])))
			route->count++;
	route->is_final = route->count && !gid_is_multicast(&destination->gid);
	if (count >= 0 && found.on_wire &&
	    (route->links[route->count] = udp_link_to(&adapter->udp, &destination->gid)))
		route->count++;
	HASH_ADD(hh, adapter->routes, destination, sizeof *destination, route);
	if (!route->hh.tbl) {
		free(route);
		return -ENOMEM;
	}
	*learnt = route;
	return 0;
}

static struct route *look_up(const struct adapter *adapter, const struct adapter_find *destination)
{
	struct route *route;

	HASH_FIND(hh, adapter->routes, destination, sizeof *destination, route);
	return route;
}

/* The route, if it is known and still holds. */
static struct route *recall(struct adapter *adapter, const struct adapter_find *destination)
{
	uint32_t version = atomic_load(&adapter->board->routes_version);
	struct route *route = look_up(adapter, destination);

	if (!route || route->version == version)
		return route;
	if (!route->is_final) {
		HASH_DEL(adapter->routes, route);
		free(route);
		return NULL;
	}
	/* If a newcomer has the slot, a notice waits that makes us forget the route. */
	route->version = version;
	while (!adapter->lost && read_notice(adapter, MSG_DONTWAIT) == 0)
		helper_wake(adapter);
	return look_up(adapter, destination);
}

int routes_find_links(struct hca *hca, const struct gid *gid, uint32_t qpn, struct link_set *set)
{
	struct adapter *adapter = adapter_of(hca);
	struct adapter_find destination = { *gid, qpn_slot(qpn) };
	struct route *route = recall(adapter, &destination);
	int error = route ? 0 : learn(adapter, &destination, &route);

	if (error)
		return error;
	*set = (struct link_set){ route->links, route->count };
	return route->status;
}

int routes_set_membership(struct hca *hca, const struct gid *group, bool member)
{
	struct adapter *adapter = adapter_of(hca);
	struct adapter_membership request = { *group, member };

	if (adapter->lost)
		return -EIO;

	int error = member ? udp_groups_join(&adapter->udp, group) : 0;

	if (!error)
		error = control_call(&adapter->daemon,
				     &CONTROL_MESSAGE(ADAPTER_MEMBERSHIP, &request), NULL);
	if (error || !member)
		udp_groups_leave(&adapter->udp, group);
	else if (adapter->udp.groups)
		helper_wake(adapter); /* to watch them */
	return error;
}
