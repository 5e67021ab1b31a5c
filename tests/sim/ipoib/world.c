#include "sim/ipoib/world.h"

#include <errno.h>
#include <stdlib.h>

enum { SEND_ROOM = 8, MTU_2048 = 4, FIRST_MLID = 0xc000, SETTLE_LIMIT = 100000 };

struct block {
	struct list link;
	_Alignas(max_align_t) uint8_t bytes[];
};

enum ticket_kind { QUERY, MEMBERSHIP, REQUEST, ROUTE, CHANNEL };

/* Something that a port has been given and must give back. It lasts as long as the world. */
struct ticket {
	struct list link;
	enum ticket_kind kind;
	struct host *host;
	uint64_t key;
	bool live;
	struct gid gid; /* of the other port, or the group */
	uint32_t qpn;
	uint16_t lid;
	bool receives, established;
	struct ticket *peer; /* the other end of a connection */
};

enum event_kind { PATH, JOINED, REQ, REP, ENDED, DATAGRAM, DATA, FRAME };

struct event {
	struct list link;
	enum event_kind kind;
	struct host *host, *sender;
	uint32_t qpn; /* of the port that it is for */
	struct ticket *ticket;
	struct ipoib_origin origin;
	size_t size;
	uint8_t bytes[];
};

static void *must_allocate(size_t size)
{
	void *block = calloc(1, size);

	if (!block)
		abort();
	return block;
}

static bool trouble(struct world *world)
{
	return rng_below(&world->rng, 100) < world->trouble_percent;
}

static void *allocate(const struct cm_memory *memory, size_t size)
{
	struct world *world = container_of(memory, struct world, memory);
	struct block *block = trouble(world) ? NULL : must_allocate(sizeof *block + size);

	if (block)
		list_append(&world->blocks, &block->link);
	return block ? block->bytes : NULL;
}

static void release(const struct cm_memory *memory, void *bytes)
{
	struct world *world = container_of(memory, struct world, memory);

	for (struct list *link = world->blocks.prev; link != &world->blocks; link = link->prev) {
		struct block *block = container_of(link, struct block, link);

		if (block->bytes == bytes) {
			list_remove(link);
			free(block);
			return;
		}
	}
	violation("memory was released twice");
}

static struct event *post(struct host *host, enum event_kind kind, struct ticket *ticket,
			  const uint8_t *bytes, size_t size)
{
	struct event *event = must_allocate(sizeof *event + size);

	*event = (struct event){
		.kind = kind, .host = host, .qpn = host->address.qpn, .ticket = ticket, .size = size
	};
	if (size)
		memcpy(event->bytes, bytes, size);
	list_append(&host->world->events, &event->link);
	return event;
}

static struct ticket *issue(struct host *host, enum ticket_kind kind, uint64_t key,
			    const struct gid *gid)
{
	struct ticket *ticket = must_allocate(sizeof *ticket);

	*ticket = (struct ticket){
		.kind = kind, .host = host, .key = key, .live = true, .gid = *gid
	};
	list_append(&host->world->tickets, &ticket->link);
	return ticket;
}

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

static struct host *host_with(struct world *world, const struct gid *gid)
{
	for (struct host *host = world->hosts; host < world->hosts + HOSTS; host++)
		if (gid_equal(&host->address.gid, gid))
			return host;
	return NULL;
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

static const struct ipoib_host callbacks = {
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

static void answer_query(struct host *host, struct ticket *query)
{
	const struct host *target = host_with(host->world, &query->gid);
	bool found = target && target->active && !trouble(host->world);
	struct path_record path = { .dgid = query->gid, .dlid = found ? target->lid : 0 };

	query->live = false;
	ipoib_path_found(host->port, query->key, found ? &path : NULL);
}

static void answer_join(struct host *host, struct ticket *membership)
{
	struct member_record group = {
		.mgid = membership->gid, .qkey = SIM_QKEY, .mlid = FIRST_MLID, .mtu.value = MTU_2048
	};
	bool joined = !trouble(host->world);

	membership->live &= joined;
	ipoib_group_joined(host->port, membership->key, joined ? &group : NULL);
}

static void carry_request(struct host *host, struct ticket *channel, const uint8_t *greeting)
{
	struct world *world = host->world;
	struct host *to = host_with(world, &channel->gid);

	if (!to || !to->active || to->lid != channel->lid || to->address.qpn != channel->qpn ||
	    trouble(world)) {
		post(host, ENDED, channel, NULL, 0);
		return;
	}
	channel->peer = issue(to, REQUEST, UINT64_C(1) << 63 | ++world->last_request_key,
			      &host->address.gid);
	channel->peer->peer = channel;
	ipoib_connection_requested(to->port, channel->peer->key, &host->address.gid, greeting);
}

/* In memory of just the size that the core may touch, for the sanitizers to watch. */
static void receive(struct host *host, const struct ipoib_origin *origin, uint64_t key,
		    const uint8_t *message, size_t size)
{
	uint8_t *buffer = must_allocate(IPOIB_HEADROOM + size);

	memcpy(buffer + IPOIB_HEADROOM, message, size);
	host->inputs++;
	if (origin)
		ipoib_receive_datagram(host->port, origin, buffer + IPOIB_HEADROOM, size);
	else
		ipoib_receive(host->port, key, buffer + IPOIB_HEADROOM, size);
	free(buffer);
}

void host_receive(struct host *host, const struct ipoib_origin *origin, const uint8_t *message,
		  size_t size)
{
	receive(host, origin, 0, message, size);
}

static void carry_data(struct host *host, struct ticket *channel, const struct event *event)
{
	const struct ticket *peer = channel->peer;

	if (peer->live && peer->host->active && host->active && !trouble(host->world))
		receive(peer->host, NULL, peer->key, event->bytes, event->size);
	else
		ipoib_connection_ended(host->port, channel->key);
}

static void happen(struct event *event)
{
	struct host *host = event->host;
	struct ticket *ticket = event->ticket;

	if (event->sender)
		event->sender->send_room++;
	if (event->qpn != host->address.qpn)
		return;
	switch (event->kind) {
	case PATH:
		answer_query(host, ticket);
		break;
	case JOINED:
		answer_join(host, ticket);
		break;
	case REQ:
		carry_request(host, ticket, event->bytes);
		break;
	case REP:
		ipoib_connection_replied(host->port, ticket->key, event->bytes);
		break;
	case ENDED:
		ipoib_connection_ended(host->port, ticket->key);
		break;
	case DATAGRAM:
		if (host->active && !trouble(host->world))
			host_receive(host, &event->origin, event->bytes, event->size);
		break;
	case DATA:
		carry_data(host, ticket, event);
		break;
	case FRAME:
		host_transmit(host, event->bytes, event->size);
		break;
	}
}

static bool is_of_cm(const struct event *event)
{
	return event->kind == REQ || event->kind == REP || event->kind == ENDED;
}

static bool can_happen(const struct world *world, const struct event *event)
{
	if (event->kind == PATH || event->kind == JOINED)
		return !world->sa_is_silent;
	return !(is_of_cm(event) && world->cm_is_silent);
}

bool world_step(struct world *world)
{
	struct event *chosen = NULL;
	uint32_t seen = 0;

	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow list_remove()
	list_for_each(event, &world->events, struct event, link)
		if (can_happen(world, event) && rng_below(&world->rng, ++seen) == 0)
			chosen = event;
	if (!chosen)
		return false;
	list_remove(&chosen->link);
	happen(chosen);
	free(chosen);
	return true;
}

void world_settle(struct world *world)
{
	for (int steps = 0; world_step(world); steps++)
		if (steps == SETTLE_LIMIT)
			violation("the world never comes to rest");
}

void world_advance(struct world *world, uint64_t ns)
{
	world->now_ns += ns;
	timer_queue_run(&world->timers, world->now_ns);
}

void world_lose_cm_events(struct world *world)
{
	list_for_each_safe(event, &world->events, struct event, link) {
		if (is_of_cm(event)) {
			list_remove(&event->link);
			free(event);
		}
	}
}

void host_transmit(struct host *host, uint8_t *frame, size_t size)
{
	host->inputs++;
	ipoib_transmit(host->port, frame, size);
}

void host_transmit_later(struct host *host, const uint8_t *frame, size_t size)
{
	post(host, FRAME, NULL, frame, size);
}

void host_change(struct host *host, enum ipoib_change change, bool active)
{
	host->active = active;
	host->lid += change == IPOIB_ADDRESS_CHANGED ? HOSTS : 0;
	ipoib_port_changed(host->port, change, active, &host->address.gid);
}

const struct ipoib_report *host_report(struct host *host)
{
	static struct ipoib_report reports[HOSTS];
	struct ipoib_report *report = &reports[host - host->world->hosts];

	ipoib_port_report(host->port, report);
	return report;
}

size_t host_memberships(const struct host *host)
{
	size_t count = 0;

	list_for_each(ticket, &host->world->tickets, struct ticket, link)
		count += ticket->live && ticket->host == host && ticket->kind == MEMBERSHIP;
	return count;
}

static void check_closed(struct host *host)
{
	static const char *const names[] = { "path query", "membership", "request", "route",
					     "connection" };
	const struct ipoib_report *report = host_report(host);
	uint64_t fates = 0;

	list_for_each(ticket, &host->world->tickets, struct ticket, link)
		if (ticket->live && ticket->host == host)
			violation("a %s outlived its port", names[ticket->kind]);
	if (report->neighbour_count || report->group_count || host->carrier)
		violation("a closed port has a neighbour, a group or a carrier");
	for (int i = 0; i < IPOIB_FATE_COUNT; i++)
		fates += report->counters[i];
	if (fates != host->inputs)
		violation("%lu packets came in, but %lu were sent, delivered or dropped",
			  (unsigned long)host->inputs, (unsigned long)fates);
}

void host_close(struct host *host)
{
	if (host->closing)
		return;
	host->closing = true;
	ipoib_port_close(host->port);
	check_closed(host);
}

static void create_port(struct host *host)
{
	struct world *world = host->world;
	uint32_t trouble_percent = world->trouble_percent;
	const struct ipoib_config config = { .host = &callbacks,
					     .context = host,
					     .memory = &world->memory,
					     .timers = &world->timers,
					     .objects = &world->objects,
					     .seed = rng_next(&world->rng),
					     .address = host->address,
					     .pkey = SIM_PKEY };

	world->trouble_percent = 0;
	if (ipoib_port_create(&config, &host->port))
		abort();
	world->trouble_percent = trouble_percent;
	ipoib_mac_of(&host->address, host->mac);
}

void host_restart(struct host *host)
{
	host_close(host);
	ipoib_port_free(host->port);
	host->address.qpn++;
	host->closing = false;
	host->inputs = 0;
	memset(host->resolved, 0, sizeof host->resolved);
	create_port(host);
	host_change(host, IPOIB_STATE_CHANGED, host->active);
}

struct world *world_create(uint64_t seed)
{
	struct world *world = malloc(sizeof *world);

	if (!world)
		abort();
	memset(world, 0, offsetof(struct world, sent));
	world->sent_size = world->delivered_size = 0;
	world->memory = (struct cm_memory){ allocate, release };
	world->rng.state = seed;
	object_registry_init(&world->objects);
	list_init(&world->events);
	list_init(&world->blocks);
	list_init(&world->tickets);
	for (int i = 0; i < HOSTS; i++) {
		world->hosts[i] = (struct host){
			.world = world,
			.address = { { { 0xfe, 0x80, [15] = (uint8_t)(i + 1) } },
				     0x100U * (i + 1),
				     i != C },
			.lid = (uint16_t)(i + 1),
			.send_room = SEND_ROOM,
		};
		create_port(&world->hosts[i]);
	}
	return world;
}

void world_destroy(struct world *world)
{
	for (int i = 0; i < HOSTS; i++)
		host_close(&world->hosts[i]);
	world->cm_is_silent = world->sa_is_silent = false;
	world_settle(world);
	if (world->timers.count)
		violation("a timer outlived its port");
	for (int i = 0; i < HOSTS; i++) {
		check_closed(&world->hosts[i]);
		ipoib_port_free(world->hosts[i].port);
	}
	if (!list_is_empty(&world->objects.alive) || !list_is_empty(&world->objects.dying))
		violation("an object was leaked");
	if (!list_is_empty(&world->blocks))
		violation("memory was leaked");
	list_for_each_safe(ticket, &world->tickets, struct ticket, link)
		free(ticket);
	free(world);
}
