/* The host of a simulated node: its addresses, and what it does with all that its core hands it. */
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/rng.h"
#include "sim/sim.h"

enum { LINK_LOCAL_GID, IPV4_GID, IPV6_GID, GIDS };
enum { IFINDEX = 7, TEXT_SIZE = 128 };

const struct device_info *sim_device(enum sim_side side, unsigned adapter)
{
	static const char *const prefixes[GIDS] = { "fe80::", "::ffff:192.0.2.0", "2001:db8::" };
	static struct device_info devices[SIM_NODES][SIM_ADAPTERS];
	struct device_info *info = &devices[side][adapter];
	uint8_t host = (uint8_t)(1 + side + 10 * adapter);

	if (info->guid)
		return info;
	*info = (struct device_info){
		.index = adapter,
		.guid = UINT64_C(0x02ca00fffe000000) + host,
		.mtu_code = IBV_MTU_1024,
		.gid_count = GIDS,
		.limits = device_limits_max,
	};
	for (size_t i = 0; i < GIDS; i++) {
		inet_pton(AF_INET6, prefixes[i], &info->gids[i].gid);
		info->gids[i].gid.raw[sizeof(struct gid) - 1] = host;
		info->gids[i].ifindex = IFINDEX;
	}
	return info;
}

struct cm_address sim_address(enum sim_side side, unsigned adapter, uint16_t family, uint16_t port)
{
	return (struct cm_address){
		.ip = sim_device(side, adapter)->gids[family == AF_INET ? IPV4_GID : IPV6_GID].gid,
		.family = family,
		.port = port,
	};
}

struct place {
	enum sim_side side;
	unsigned adapter;
	uint8_t gid_index;
};

static bool locate(const struct sim *sim, const struct gid *gid, struct place *place)
{
	for (enum sim_side side = A; side < SIM_NODES; side++)
		for (unsigned a = 0; a < SIM_ADAPTERS && sim->nodes[side].adapters[a]; a++)
			for (unsigned i = 0; i < GIDS; i++)
				if (gid_equal(gid, &sim_device(side, a)->gids[i].gid)) {
					*place = (struct place){ side, a, (uint8_t)i };
					return true;
				}
	return false;
}

static uint64_t host_now_ns(void *context)
{
	return ((struct sim_node *)context)->sim->now_ns;
}

static struct sim_debt *owe(struct sim_node *node)
{
	struct sim_debt *debt = sim_allocate(node->sim, sizeof *debt);

	debt->side = node->side;
	list_append(&node->sim->debts, &debt->link);
	return debt;
}

struct cm_mad sim_decode(const struct sim_packet *packet)
{
	struct cm_mad mad;

	if (cm_mad_decode(&mad, packet->packet.mad, MAD_SIZE))
		abort();
	return mad;
}

static uint64_t digest_of(const struct cm_mad *mad, enum sim_side to)
{
	uint64_t detail = 0;

	if (mad->kind == CM_MAD_REQ)
		detail = mad->req.qp.qpn << 8 | mad->private_data[CM_IP_HEADER_SIZE];
	else if (mad->kind == CM_MAD_REP)
		detail = mad->rep.qp.qpn << 8 | mad->private_data[0];
	else if (mad->kind == CM_MAD_REJ)
		detail = mad->rej.reason << 8 | mad->rej.subject;
	else if (mad->kind == CM_MAD_MRA)
		detail = mad->mra.subject;
	else if (mad->kind == CM_MAD_DREQ)
		detail = mad->dreq.remote_qpn;
	else if (mad->kind == CM_MAD_SIDR_REP)
		detail = mad->sidr_rep.status;

	uint64_t ids = rng_next(&(struct rng){ (uint64_t)mad->local_id << 32 | mad->remote_id });

	return rng_next(&(struct rng){ ids ^ (detail << 16 | mad->kind << 8 | to) });
}

static void note_sent(struct sim *sim, const struct sim_packet *packet, const struct cm_mad *mad)
{
	char text[TEXT_SIZE];

	sim->activity.refusals += mad->kind == CM_MAD_REJ && mad->rej.reason != CM_REJ_CONSUMER;
	sim->activity.dreqs += mad->kind == CM_MAD_DREQ;
	if (!sim->config.log)
		return;
	cm_mad_describe(mad, text, sizeof text);
	sim_log(sim, "        %c sends %s", sim_name(packet->from), text);
}

static void host_send_mad(void *context, struct cm_adapter *adapter, const struct cm_packet *sent,
			  uint64_t owner, struct mad_send *send)
{
	struct sim_node *node = context;
	struct sim *sim = node->sim;
	struct sim_packet *packet = sim_allocate(sim, sizeof *packet);
	struct place to = { .side = node->side == A ? B : A };

	(void)adapter;
	locate(sim, &sent->destination, &to);
	*packet = (struct sim_packet){
		.from = node->side,
		.to = to.side,
		.adapter = to.adapter,
		.owner = owner,
		.sent_ns = sim->now_ns,
		.packet = *sent,
	};
	list_append(&sim->packets, &packet->link);

	const struct cm_mad mad = sim_decode(packet);

	packet->kind = mad.kind;
	packet->local_id = mad.local_id;
	packet->remote_id = mad.remote_id;
	packet->digest = digest_of(&mad, to.side);
	note_sent(sim, packet, &mad);
	if (send && sim->late_completions) {
		struct sim_debt *debt = owe(node);

		debt->send = send;
		debt->kind = mad.kind;
	} else if (send) {
		cm_mad_sent(send);
	}
}

static void host_hold_qpn(void *context, struct cm_adapter *adapter, uint32_t qpn, bool held)
{
	struct sim_node *node = context;

	node->held_count += held ? 1 : (size_t)-1;
	if (qpn >= SIM_TRACKED_QPNS || adapter != node->adapters[0])
		return;
	if ((node->held_qpns >> qpn & 1) == held)
		sim_violate(node->sim, "QP %" PRIu32 " was %s twice", qpn,
			    held ? "held" : "released");
	node->held_qpns ^= UINT64_C(1) << qpn;
}

static struct cm_adapter *host_find_adapter(void *context, const struct cm_address *local)
{
	struct sim_node *node = context;
	struct place place;

	return locate(node->sim, &local->ip, &place) && place.side == node->side
		       ? node->adapters[place.adapter]
		       : NULL;
}

static int route(struct sim_node *node, const struct cm_route_query *query,
		 struct cm_route_answer *answer)
{
	struct place from = { .side = node->side }, to;
	struct gid destination = query->destination.ip;

	if (query->incoming)
		return host_find_adapter(node, &query->source) ? 0 : -EADDRNOTAVAIL;
	if (cm_address_is_any(&query->destination))
		destination = sim_address(node->side, 0, query->destination.family, 0).ip;
	if (!locate(node->sim, &destination, &to))
		return -EHOSTUNREACH;
	if (!locate(node->sim, &query->source.ip, &from))
		from.gid_index = to.gid_index;
	*answer = (struct cm_route_answer){
		.adapter = node->adapters[from.adapter],
		.source = sim_device(from.side, from.adapter)->gids[from.gid_index].gid,
		.destination = destination,
		.dgid = destination,
		.sgid_index = from.gid_index,
	};
	return 0;
}

static void host_find_route(void *context, struct cm_id *id, const struct cm_route_query *query)
{
	struct sim_node *node = context;
	struct sim *sim = node->sim;
	struct cm_route_answer answer = { 0 };
	int status = route(node, query, &answer);

	sim->activity.arrivals += query->incoming;
	if (!(query->incoming ? sim->late_routes : sim->late_own_routes)) {
		cm_id_route_found(id, status, &answer);
		return;
	}

	struct sim_debt *debt = owe(node);

	debt->id = id;
	debt->status = status;
	debt->answer = answer;
}

static int host_request(void *context, struct cm_id *listener, struct cm_id *cm,
			const struct cm_event *event)
{
	struct sim_node *node = context;
	struct sim *sim = node->sim;
	const struct sim_id *parent = cm_id_context(listener);

	if (parent->phase != SIM_LISTENING)
		sim_violate(sim, "a CONNECT_REQUEST came for a listener that had been destroyed");
	if (sim->refuse_requests)
		return -ENOMEM;

	struct sim_id *id = sim_adopt(sim, node->side, cm, parent->datagram);

	id->label = event->param.private_data[0];
	sim_take_event(sim, id, event);
	return 0;
}

static void host_event(void *context, struct cm_id *id, const struct cm_event *event)
{
	sim_take_event(((struct sim_node *)context)->sim, cm_id_context(id), event);
}

static void host_discard(void *context, struct cm_id *cm)
{
	struct sim_id *id = cm_id_context(cm);

	sim_log(((struct sim_node *)context)->sim, "        %c discards #%u", sim_name(id->side),
		id->number);
	id->cm = NULL;
	id->phase = SIM_DESTROYED;
}

static void note_iw_cell(struct sim *sim, const struct cm_trace *trace)
{
	for (enum iw_cm_state state = 0; state < IW_CM_STATES; state++)
		for (enum iw_cm_input input = 0;
		     trace->from == iw_cm_states[state].name && input < IW_CM_INPUTS; input++)
			if (trace->input == iw_cm_input_names[input])
				sim->iw_cells_taken[state] |= 1U << input;
}

static void host_trace(void *context, const struct cm_trace *trace)
{
	const struct sim_node *node = context;

	if (node->sim->config.iwarp)
		note_iw_cell(node->sim, trace);
	if (trace->remark)
		sim_log(node->sim, "        %c counts %s: %s", sim_name(node->side), trace->input,
			trace->remark);
	else
		sim_log(node->sim, "        %c %08" PRIx32 " %s -> %s", sim_name(node->side),
			trace->local_id, trace->from, trace->to);
}

const struct cm_host sim_host = {
	.now_ns = host_now_ns,
	.send_mad = host_send_mad,
	.hold_qpn = host_hold_qpn,
	.find_adapter = host_find_adapter,
	.find_route = host_find_route,
	.request = host_request,
	.event = host_event,
	.discard = host_discard,
	.trace = host_trace,
};
