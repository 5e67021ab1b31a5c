/*
 * Which links lead to a destination. The daemon is asked once, and its answer is kept until a link
 * goes down or, where a newcomer could change it, until the board's version moves on.
 */
#include <stdlib.h>
#include <sys/socket.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "device/adapter_internal.h"

enum { MAX_ROUTES = 8192 };

struct route {
	struct adapter_find destination;
	UT_hash_handle hh;
	uint32_t version;
	bool is_final; /* one process, which nobody replaces while its link is up */
	int status;
	uint32_t count;
	struct link *links[];
};

static void forget_routes(struct adapter *adapter)
{
	struct route *route = adapter->routes;

	HASH_CLEAR(hh, adapter->routes);
	while (route) {
		struct route *next = route->hh.next;

		free(route);
		route = next;
	}
}

static void add_link(struct adapter *adapter, const struct adapter_link *link,
		     struct control_message *notice)
{
	struct shm_access peer = { .segment = notice->fds[ADAPTER_FD_SEGMENT],
				   .bell = notice->fds[ADAPTER_FD_BELL],
				   .doorbell = notice->fds[ADAPTER_FD_DOORBELL] };

	/* Without memory for it the peer is out of reach, and work for it runs out of retries. */
	if (shm_add_peer(&adapter->shm, link->id, notice->fds[ADAPTER_FD_RINGS], link->side,
			 link->is_self, &peer) == 0)
		control_take_fd(notice, ADAPTER_FD_DOORBELL);
}

/* Leaves the transport alone. Gives -EAGAIN if there is no notice, -ECONNRESET if none can come. */
static int read_notice(struct adapter *adapter, int flags)
{
	struct adapter_link link;
	struct control_message notice = CONTROL_BUFFER(&link);
	int error = control_receive(adapter->daemon.notice_fd, &notice, flags);

	if (error && error != -EMFILE && error != -EMSGSIZE)
		return error == -EAGAIN ? error : -ECONNRESET;
	adapter->notices_read++;
	if (error)
		return 0;
	if (notice.type == ADAPTER_LINK_UP) {
		add_link(adapter, &link, &notice);
	} else {
		shm_mark_gone(&adapter->shm, link.id);
		forget_routes(adapter);
	}
	control_close_fds(&notice);
	return 0;
}

static void lose_daemon(struct adapter *adapter)
{
	adapter->lost = true;
	list_for_each(watcher, &adapter->watchers, struct adapter_watcher, in_adapter)
		watcher->event(watcher, IBV_EVENT_DEVICE_FATAL);
	hca_fail(&adapter->hca);
}

void routes_follow_daemon(struct adapter *adapter)
{
	int error = 0;

	while (!adapter->lost && !(error = read_notice(adapter, MSG_DONTWAIT)))
		;
	if (error == -ECONNRESET)
		lose_daemon(adapter);
}

/* Gives the number of links, or the daemon's refusal. */
static int ask(struct adapter *adapter, const struct adapter_find *destination,
	       struct adapter_found *found)
{
	int count = control_call(&adapter->daemon, &CONTROL_MESSAGE(ADAPTER_FIND, destination),
				 &CONTROL_BUFFER(found));

	if (count <= 0 || (int32_t)(found->notices_sent - adapter->notices_read) <= 0)
		return count;
	/* The helper sees to what these notices mean for the transport. */
	progress_wake_helper(adapter);
	while (adapter->notices_read != found->notices_sent)
		if (read_notice(adapter, 0))
			return -ECONNRESET;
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
	route = calloc(1, sizeof *route + (size_t)MAX_OF(count, 0) * sizeof(struct link *));
	if (!route)
		return -ENOMEM;
	route->destination = *destination;
	route->version = version;
	route->status = MIN_OF(count, 0);
	for (int i = 0; i < count; i++)
		if ((route->links[route->count] = shm_find_link(&adapter->shm, found.link_ids[i])))
			route->count++;
	route->is_final = route->count && !gid_is_multicast(&destination->gid);

	if (HASH_COUNT(adapter->routes) >= MAX_ROUTES)
		forget_routes(adapter);
	HASH_ADD(hh, adapter->routes, destination, sizeof *destination, route);
	if (!route->hh.tbl) {
		free(route);
		return -ENOMEM;
	}
	*learnt = route;
	return 0;
}

int routes_find_links(struct hca *hca, const struct gid *gid, uint32_t qpn, struct link_set *set)
{
	struct adapter *adapter = adapter_of(hca);
	struct adapter_find destination = { *gid, qpn_slot(qpn) };
	struct route *route;

	HASH_FIND(hh, adapter->routes, &destination, sizeof destination, route);
	if (route && !route->is_final &&
	    route->version != atomic_load(&adapter->board->routes_version)) {
		HASH_DEL(adapter->routes, route);
		free(route);
		route = NULL;
	}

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
	return control_call(&adapter->daemon, &CONTROL_MESSAGE(ADAPTER_MEMBERSHIP, &request), NULL);
}
