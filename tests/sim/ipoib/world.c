/* The simulated world's life and memory, and the checks that nothing outlives a port. */
#include <stdlib.h>

#include "sim/ipoib/parts.h"

enum { SEND_ROOM = 8 };

struct block {
	struct list link;
	_Alignas(max_align_t) uint8_t bytes[];
};

void *must_allocate(size_t size)
{
	void *block = calloc(1, size);

	if (!block)
		abort();
	return block;
}

bool trouble(struct world *world)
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

struct event *post(struct host *host, enum event_kind kind, struct ticket *ticket,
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

struct ticket *issue(struct host *host, enum ticket_kind kind, uint64_t key, const struct gid *gid)
{
	struct ticket *ticket = must_allocate(sizeof *ticket);

	*ticket = (struct ticket){
		.kind = kind, .host = host, .key = key, .live = true, .gid = *gid
	};
	list_append(&host->world->tickets, &ticket->link);
	return ticket;
}

struct host *host_with(struct world *world, const struct gid *gid)
{
	for (struct host *host = world->hosts; host < world->hosts + HOSTS; host++)
		if (gid_equal(&host->address.gid, gid))
			return host;
	return NULL;
}

void world_advance(struct world *world, uint64_t ns)
{
	world->now_ns += ns;
	timer_queue_run(&world->timers, world->now_ns);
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
