/* The courier has a timer queue of its own, so that it can be flushed without the loop's others. */
#include "daemon/cm_wire.h"

#include <assert.h>

#include "base/os.h"
#include "daemon/adapter_service.h"
#include "daemon/cable.h"
#include "daemon/cm_remote.h"
#include "daemon/cm_second_try.h"
#include "daemon/fabric.h"
#include "daemon/subnet_service.h"
#include "daemon/tap_service.h"
#include "tap/courier.h"

/* A flush that has delivered for this many rounds lets the loop have a turn. */
enum { FLUSH_ROUNDS = 16 };

static struct timer_queue arrivals;
static struct timer next_arrival;
static struct courier courier;
static uint64_t losses;

static struct node *node_numbered(uint32_t number)
{
	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		for_each_adapter(adapter, node)
			if (adapter->object.number == number)
				return adapter;
	return NULL;
}

static void deliver(struct courier *unused, void *parcel)
{
	const struct tapped_packet *tapped = parcel;
	struct node *to = node_numbered(tapped->to_node);
	struct node *way_out = node_numbered(tapped->exit_node);
	struct node *sender = tapped->subnet_node ? node_numbered(tapped->subnet_node) : NULL;

	(void)unused;
	if (cable_is_pulled(to))
		to = NULL;
	if (tap_is_on())
		tap_arrive(tapped);
	if (sender) {
		gsi_send_cm(cm_gsi_of(sender), &tapped->packet, tapped->sender);
	} else if (to && !tapped->subnet_node) {
		cm_adapter_receive(cm_station_of(to)->adapter, &tapped->packet, MAD_SIZE);
	} else if (way_out) {
		cm_remote_send(way_out, &tapped->packet, tapped->psn);
		cm_second_try_note(cm_station_of(way_out), &tapped->packet, tapped->psn);
	} else {
		losses++;
	}
}

static void schedule(void)
{
	uint64_t deadline_ns = timer_queue_deadline(&arrivals);

	if (deadline_ns == TIME_NEVER)
		timer_stop(&loop_timers, &next_arrival);
	else if (!next_arrival.running || next_arrival.deadline_ns != deadline_ns)
		timer_start(&loop_timers, &next_arrival, deadline_ns);
}

void cm_wire_flush(void)
{
	for (int round = 0; round < FLUSH_ROUNDS && arrivals.count; round++)
		timer_queue_run(&arrivals, os_now_ns());
	schedule();
}

void cm_wire_deliver_due(void)
{
	subnet_wire_deliver_due();
	timer_queue_run(&arrivals, os_now_ns());
	schedule();
}

static void arrival_due(struct timer *timer)
{
	(void)timer;
	cm_wire_flush();
}

void cm_wire_start(void)
{
	timer_init(&next_arrival, arrival_due);
	courier_init(&courier, &arrivals, sizeof(struct tapped_packet), deliver);
}

void cm_wire_stop(void)
{
	courier_finish(&courier);
	schedule();
}

struct sender_search {
	uint32_t local_id;
	pid_t pid;
};

static void consider_sender(void *argument, const struct cm_connection_status *connection)
{
	struct sender_search *search = argument;

	if (connection->local_id == search->local_id)
		search->pid = cm_ids_pid(connection->id);
}

/* It walks all the node's connections, so it is done only for a rule that needs it. */
static pid_t find_sender(const struct node *from, const struct cm_mad *mad)
{
	struct sender_search search = { .local_id = mad->local_id };

	if (from && tap_may_kill(mad->kind))
		cm_node_each_connection(cm_station_of(from)->core, consider_sender, &search);
	return search.pid;
}

/* One of the nodes may be NULL. */
static struct fault_verdict pass_tap(struct tapped_packet *tapped, const struct node *from,
				     const struct node *to)
{
	char address[ADDRESS_TEXT_SIZE];
	struct cm_mad mad;
	int error = cm_mad_decode(&mad, tapped->packet.mad, MAD_SIZE);

	assert(error == 0);
	if (to)
		tapped->recipient = cm_adapter_recipient(cm_station_of(to)->adapter, &mad);

	const struct packet_facts facts = {
		.kind = mad.kind,
		.from = from ? from->id.name : address_text(&tapped->packet.source, address),
		.to = to ? to->id.name : address_text(&tapped->packet.destination, address),
		.sender_pid = find_sender(from, &mad),
		.sender_adapter = from ? from->id.device.index : 0,
	};
	struct fault_verdict verdict = tap_judge_mad(tapped, &mad, &facts);

	tapped->is_corrupt = verdict.corrupt;
	if (verdict.corrupt && to)
		adapter_count_bad_icrc(to);
	if (verdict.drop)
		tap_capture_mad(tapped);
	return verdict;
}

static void dispatch(struct tapped_packet *tapped, const struct node *from, const struct node *to)
{
	uint64_t lane = (uint64_t)(from ? from->object.number : 0) << 32 | tapped->to_node;
	struct fault_verdict verdict = { 0 };

	if (tap_is_on())
		verdict = pass_tap(tapped, from, to);
	if (courier_send(&courier, tapped, lane, &verdict, os_now_ns()) < 0)
		losses++;
	schedule();
}

struct node *cm_wire_peer(struct cm_station *from, const struct cm_packet *packet)
{
	const struct gsi *gsi = cm_gsi_of(from->node);

	return gsi ? gsi_peer(gsi, packet->peer.lid)
		   : node_owning(from->node, &packet->destination);
}

void cm_wire_send(struct cm_station *from, const struct cm_packet *packet, uint64_t owner)
{
	const struct gsi *gsi = cm_gsi_of(from->node);
	struct node *to = cm_wire_peer(from, packet);
	struct tapped_packet tapped = { .packet = *packet,
					.psn = from->next_psn++,
					.to_node = to ? to->object.number : 0,
					.sender = owner };

	if (cable_is_pulled(from->node)) {
		losses++;
		return;
	}
	if (gsi) {
		tapped.subnet_node = from->node->object.number;
		tapped.slid = gsi->port->lid;
	}
	if (node_finds_on_wire(from->node, &packet->destination))
		tapped.exit_node = from->node->object.number;
	dispatch(&tapped, from->node, to);
}

void cm_wire_take(struct cm_station *to, const struct cm_packet *packet, uint32_t psn)
{
	struct tapped_packet tapped = { .packet = *packet,
					.psn = psn,
					.to_node = to->node->object.number };

	dispatch(&tapped, NULL, to->node);
}

uint64_t cm_wire_losses(void)
{
	return losses;
}
