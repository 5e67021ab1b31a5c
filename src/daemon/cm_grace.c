#include "daemon/cm_grace.h"

#include <stdlib.h>

#include "daemon/cm_wire.h"

struct held_request {
	struct list link;
	struct timer timer;
	struct cm_station *from, *to; /* `from` is NULL for another host */
	uint64_t owner;
	uint32_t psn; /* of that host */
	uint32_t local_id;
	uint16_t port;
	struct cm_packet packet;
};

static struct list held = { &held, &held };
static size_t held_count;

static void discard(struct held_request *request)
{
	timer_stop(&loop_timers, &request->timer);
	list_remove(&request->link);
	held_count--;
	free(request);
}

static void set_out(struct timer *timer)
{
	struct held_request *request = container_of(timer, struct held_request, timer);

	if (request->from)
		cm_wire_send(request->from, &request->packet, request->owner);
	else
		cm_wire_take(request->to, &request->packet, request->psn);
	discard(request);
}

/* A REJ that overtook its REQ would leave the next listener a request that nobody wants. */
static void keep_order(const struct held_request *rej, uint32_t local_id)
{
	list_for_each_safe(request, &held, struct held_request, link)
		if (request->local_id == local_id && request->from == rej->from &&
		    request->to == rej->to)
			set_out(&request->timer);
}

static bool hold(const struct held_request *draft, const struct cm_mad *mad)
{

	if (mad->kind == CM_MAD_REJ)
		keep_order(draft, mad->local_id);
	if ((mad->kind != CM_MAD_REQ && mad->kind != CM_MAD_SIDR_REQ) ||
	    held_count == CM_BACKLOG_MAX)
		return false;

	uint16_t port = (uint16_t)cm_mad_service_id(mad);
	const struct cm_station *host = cm_station_of(draft->to->node->first);

	if (!(host->requests_on_port[port] || cm_node_binds(host->core, port)) ||
	    cm_adapter_recipient(draft->to->adapter, mad))
		return false;

	struct held_request *request = malloc(sizeof *request);

	if (!request)
		return false;
	*request = *draft;
	request->local_id = mad->local_id;
	request->port = port;
	list_append(&held, &request->link);
	held_count++;
	timer_init(&request->timer, set_out);
	timer_start(&loop_timers, &request->timer, cm_deadline_after(CM_GRACE_NS));
	return true;
}

bool cm_grace_hold(struct cm_station *from, const struct cm_packet *packet,
		   const struct cm_mad *mad, uint64_t owner)
{
	const struct node *peer = cm_wire_peer(from, packet);

	return peer && hold(&(struct held_request){ .from = from,
						    .to = cm_station_of(peer),
						    .owner = owner,
						    .packet = *packet },
			    mad);
}

bool cm_grace_hold_arrival(struct cm_station *to, const struct cm_packet *packet,
			   const struct cm_mad *mad, uint32_t psn)
{
	return hold(&(struct held_request){ .to = to, .psn = psn, .packet = *packet }, mad);
}

void cm_grace_end(const struct cm_station *at, uint16_t port)
{
	list_for_each_safe(request, &held, struct held_request, link)
		if (request->to->node->first == at->node && request->port == port)
			set_out(&request->timer);
}

void cm_grace_forget(const struct cm_station *station)
{
	list_for_each_safe(request, &held, struct held_request, link)
		if (request->from == station || request->to == station)
			discard(request);
}
