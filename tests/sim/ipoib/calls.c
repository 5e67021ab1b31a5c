/* What a port asks of the simulated world. Each call is checked, and most become an event. */
#include <errno.h>

#include "sim/ipoib/parts.h"

static struct ticket *find_live(const struct host *host, uint64_t key)
{
	list_for_each(ticket, &host->world->tickets, struct ticket, link)
		if (ticket->live && ticket->key == key && ticket->host == host)
			return ticket;
	violation("a key was used after its end");
}

static struct ticket *live(void *handle)
{
	struct ticket *ticket = handle;

	if (!ticket->live)
		violation("a route or connection was used after it was closed");
	return ticket;
}

/* Gives whether the host refuses. */
static bool begins(const struct host *host, const char *what)
{
	if (host->closing)
		violation("%s was started on a closing port", what);
	return trouble(host->world);
}

static uint64_t now_ns(void *context)
{
	return ((struct host *)context)->world->now_ns;
}

static int deliver(void *context, const uint8_t *frame, size_t size)
{
	struct host *host = context;

	if (begins(host, "a delivery"))
		return -EIO;
	memcpy(host->world->delivered, frame, size);
	host->world->delivered_size = size;
	stack_take(host, frame, size);
	return 0;
}

static void check_groups(void *context)
{
	(void)context;
}

static int link_up(void *context, const struct member_record *broadcast)
{
	struct host *host = context;

	if (broadcast->qkey != SIM_QKEY || !host->active)
		violation("a carrier came without a broadcast group");
	if (begins(host, "a carrier"))
		return -EIO;
	host->carrier = true;
	return 0;
}

static void link_down(void *context)
{
	((struct host *)context)->carrier = false;
}

static int query_path(void *context, uint64_t key, const struct path_record *wanted,
		      uint64_t components)
{
	struct host *host = context;

	(void)components;
	if (begins(host, "a path query"))
		return -ENOMEM;
	host->queries++;
	post(host, PATH, issue(host, QUERY, key, &wanted->dgid), NULL, 0);
	return 0;
}

static int join(void *context, uint64_t key, const struct member_record *wanted,
		uint64_t components)
{
	struct host *host = context;
	struct gid broadcast = ipoib_broadcast_mgid(SIM_PKEY);

	if (begins(host, "a join"))
		return -ENOMEM;
	if (!gid_equal(&wanted->mgid, &broadcast) &&
	    !(components & MEMBER_QKEY && wanted->qkey == SIM_QKEY))
		violation("a group was joined without the broadcast group's parameters");
	host->joins++;
	post(host, JOINED, issue(host, MEMBERSHIP, key, &wanted->mgid), NULL, 0);
	return 0;
}

static void release_key(void *context, uint64_t key)
{
	find_live(context, key)->live = false;
}

static int route_to_port(void *context, const struct path_record *path, uint32_t qpn,
			 struct ipoib_route **route)
{
	if (begins(context, "a route"))
		return -ENOMEM;

	struct ticket *ticket = issue(context, ROUTE, 0, &path->dgid);

	ticket->qpn = qpn;
	ticket->lid = path->dlid;
	*route = (struct ipoib_route *)ticket;
	return 0;
}

static int route_to_group(void *context, const struct member_record *group, bool receives,
			  struct ipoib_route **route)
{
	if (begins(context, "a route"))
		return -ENOMEM;

	struct ticket *ticket = issue(context, ROUTE, 0, &group->mgid);

	ticket->receives = receives;
	*route = (struct ipoib_route *)ticket;
	return 0;
}

static void close_route(void *context, struct ipoib_route *route)
{
	(void)context;
	live(route)->live = false;
}

static int connect_to(void *context, uint64_t key, const struct path_record *path,
		      uint64_t service_id, const uint8_t greeting[IPOIB_GREETING_SIZE],
		      struct ipoib_channel **channel)
{
	struct host *host = context;

	if (begins(host, "a connection"))
		return -ENOMEM;

	struct ticket *ticket = issue(host, CHANNEL, key, &path->dgid);

	host->requests++;
	ticket->qpn = (uint32_t)(service_id - ipoib_service_id(0));
	ticket->lid = path->dlid;
	post(host, REQ, ticket, greeting, IPOIB_GREETING_SIZE);
	*channel = (struct ipoib_channel *)ticket;
	return 0;
}

static void post_to_peer(const struct ticket *ticket, enum event_kind kind, const uint8_t *bytes,
			 size_t size)
{
	if (ticket->peer && ticket->peer->live && ticket->host->active)
		post(ticket->peer->host, kind, ticket->peer, bytes, size);
}

static int accept_request(void *context, uint64_t key, const uint8_t greeting[IPOIB_GREETING_SIZE],
			  struct ipoib_channel **channel)
{
	struct ticket *ticket = find_live(context, key);

	if (begins(context, "a connection"))
		return -ENOMEM;
	ticket->kind = CHANNEL;
	post(ticket->peer->host, REP, ticket->peer, greeting, IPOIB_GREETING_SIZE);
	*channel = (struct ipoib_channel *)ticket;
	return 0;
}

static int establish(void *context, struct ipoib_channel *channel)
{
	if (begins(context, "a connection"))
		return -ENOMEM;
	live(channel)->established = true;
	return 0;
}

static void close_channel(void *context, struct ipoib_channel *channel)
{
	(void)context;
	live(channel)->live = false;
	post_to_peer((struct ticket *)channel, ENDED, NULL, 0);
}

static void reject(void *context, uint64_t key)
{
	struct ticket *ticket = find_live(context, key);

	if (ticket->kind != REQUEST)
		violation("a connection was refused after it was accepted");
	ticket->live = false;
	post(ticket->peer->host, ENDED, ticket->peer, NULL, 0);
}

static bool takes_send(struct host *host, const uint8_t *message, size_t size)
{
	if (begins(host, "a send") || !host->send_room)
		return false;
	memcpy(host->world->sent, message, size);
	host->world->sent_size = size;
	return true;
}

static void post_send(struct event *event, struct host *sender)
{
	event->sender = sender;
	sender->send_room--;
}

static void post_datagram(struct host *from, struct host *to, const struct gid *group,
			  const uint8_t *message, size_t size)
{
	struct event *event = post(to, DATAGRAM, NULL, message, size);

	event->origin = (struct ipoib_origin){ .qpn = from->address.qpn, .lid = from->lid };
	if (group) {
		event->origin.sgid = from->address.gid;
		event->origin.dgid = *group;
	} else {
		post_send(event, from);
	}
}

static int send_datagram(void *context, struct ipoib_route *handle, const uint8_t *message,
			 size_t size)
{
	struct host *host = context;
	const struct ticket *route = live(handle);
	struct host *to = host_with(host->world, &route->gid);

	if (size > IPOIB_HEADER_SIZE + SIM_DATAGRAM_MTU)
		violation("a datagram is larger than the MTU");
	if (!takes_send(host, message, size))
		return -ENOBUFS;
	if (to && to->lid == route->lid && to->address.qpn == route->qpn)
		post_datagram(host, to, NULL, message, size);
	list_for_each(other, &host->world->tickets, struct ticket, link)
		if (other->live && other->receives && gid_equal(&other->gid, &route->gid))
			post_datagram(host, other->host, &route->gid, message, size);
	return 0;
}

static bool is_resolution(const uint8_t *message, size_t size)
{
	struct reader reader = reader_over(message, size);
	uint16_t type = (uint16_t)(read_be32(&reader) >> 16);
	struct ip_packet ip;

	return type == ETHER_ARP || (!ip_packet_decode(&ip, type, reader.next, reader.left) &&
				     ip_packet_is_discovery(&ip));
}

static int send_connected(void *context, struct ipoib_channel *handle, const uint8_t *message,
			  size_t size)
{
	struct ticket *channel = live(handle);

	if (!channel->established)
		violation("a connection was used before it was established");
	if (is_resolution(message, size))
		violation("address resolution was sent on a connection");
	if (!takes_send(context, message, size))
		return -ENOBUFS;
	post_send(post(context, DATA, channel, message, size), context);
	return 0;
}

const struct ipoib_host callbacks = {
	.now_ns = now_ns,
	.deliver = deliver,
	.check_groups = check_groups,
	.link_up = link_up,
	.link_down = link_down,
	.query_path = query_path,
	.join = join,
	.release = release_key,
	.route_to_port = route_to_port,
	.route_to_group = route_to_group,
	.close_route = close_route,
	.connect = connect_to,
	.accept = accept_request,
	.establish = establish,
	.reject = reject,
	.close_channel = close_channel,
	.send_datagram = send_datagram,
	.send = send_connected,
};
