/* The simulated SA, CM and wire: what each event does to the port that it is for. */
#include <stdlib.h>

#include "sim/ipoib/parts.h"

enum { MTU_2048 = 4, FIRST_MLID = 0xc000, SETTLE_LIMIT = 100000 };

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

void world_lose_cm_events(struct world *world)
{
	list_for_each_safe(event, &world->events, struct event, link) {
		if (is_of_cm(event)) {
			list_remove(&event->link);
			free(event);
		}
	}
}
