/*
 * Takes MADs from port to port: by LID, or along a directed route with a part by LID at either end
 * (IBTA volume 1, 14.2.2). A packet makes its whole journey at once, when its turn comes.
 */
#include <stdlib.h>

#include "subnet/state.h"

/* LRH, BTH, DETH, the MAD and the ICRC, which is what port counters count. */
enum { PACKET_BYTES = 8 + 12 + 8 + MAD_SIZE + 4, GRH_BYTES = 40 };
/* What one turn of the host's loop may carry, so that two agents cannot keep it for ever. */
enum { PACKETS_PER_TURN = 4096 };

struct flight {
	struct list in_lane;
	struct subnet_packet packet;
};

struct journey {
	const struct subnet *subnet;
	bool is_smp;
	uint8_t at, came_by;
	uint16_t slid;
	/* The cables that it has crossed, by the number of the switch's port. */
	unsigned crossed;
	struct crossing {
		uint8_t cable;
		bool to_adapter;
	} crossings[SMP_PATH_SIZE + 4];
};

/* `out` is a port of the adapter or switch that the packet is at. */
static bool cross(struct journey *journey, uint8_t out)
{
	bool to_adapter = journey->at == SWITCH_PORT;
	uint8_t cable = to_adapter ? out : journey->at;

	if (to_adapter ? out == SWITCH_PORT || out >= SUBNET_PORTS : out != ADAPTER_PORT)
		return false;

	const struct port_table *table = &journey->subnet->tables->ports[cable];

	if (journey->is_smp ? table->state == PORT_DOWN : !port_carries_data(table))
		return false;
	journey->crossings[journey->crossed++] = (struct crossing){ cable, to_adapter };
	journey->at = to_adapter ? cable : SWITCH_PORT;
	journey->came_by = to_adapter ? ADAPTER_PORT : cable;
	return true;
}

static bool follow_lid(struct journey *journey, uint16_t lid)
{
	const struct subnet_tables *tables = journey->subnet->tables;
	uint8_t to = subnet_route(tables, journey->at, lid);

	if (to == journey->at)
		return journey->is_smp || port_carries_data(&tables->ports[to]);
	if (journey->at != SWITCH_PORT && !cross(journey, ADAPTER_PORT))
		return false;
	return to == SWITCH_PORT || cross(journey, to);
}

static bool follow_path(struct journey *journey, struct smp *smp)
{
	for (unsigned step = 0; step < smp->hop_count; step++) {
		unsigned hop = smp->returning ? smp->hop_count - step : step + 1;

		/* An adapter passes nothing on. */
		if (step && journey->at != SWITCH_PORT)
			return false;
		if (!cross(journey, smp->returning ? smp->return_path[hop] : smp->path[hop]))
			return false;
		if (!smp->returning)
			smp->return_path[hop] = journey->came_by;
	}
	smp->hop_pointer = smp->returning ? 0 : smp->hop_count + 1;
	return true;
}

static bool follow_directions(struct journey *journey, struct subnet_packet *packet)
{
	struct smp smp = smp_decode(packet->mad);
	uint16_t first = smp.returning ? smp.dr_dlid : smp.dr_slid;
	uint16_t last = smp.returning ? smp.dr_slid : smp.dr_dlid;

	if (smp.hop_count >= SMP_PATH_SIZE)
		return false;
	if (first != LID_PERMISSIVE && !follow_lid(journey, packet->dlid))
		return false;
	if (!follow_path(journey, &smp))
		return false;
	smp_encode(&smp, packet->mad);
	journey->slid = LID_PERMISSIVE;
	if (last == LID_PERMISSIVE)
		return true;
	journey->slid = journey->subnet->tables->ports[journey->at].lid;
	return follow_lid(journey, last);
}

/* Gives whether the packet arrives. It is changed as the way changes it. */
static bool travel(const struct subnet *subnet, struct subnet_packet *packet,
		   struct journey *journey)
{
	*journey = (struct journey){ .subnet = subnet,
				     .is_smp = packet->destination_qpn == SMP_QPN,
				     .at = packet->from,
				     .came_by = packet->from ? ADAPTER_PORT : SWITCH_PORT,
				     .slid = packet->slid };
	if (packet->from >= SUBNET_PORTS || !subnet->ports[packet->from].present)
		return false;
	if (journey->is_smp && mad_header_decode(packet->mad).mgmt_class == MAD_CLASS_SMP_DIRECTED)
		return follow_directions(journey, packet);
	return follow_lid(journey, packet->dlid);
}

uint8_t subnet_destination(const struct subnet *subnet, const struct subnet_packet *packet)
{
	struct subnet_packet copy = *packet;
	struct journey journey;

	return travel(subnet, &copy, &journey) ? journey.at : SUBNET_NO_PORT;
}

bool switch_route_is_valid(const struct subnet_port *from, const struct smp *smp)
{
	if (smp->hop_count >= SMP_PATH_SIZE)
		return false;
	if (smp->returning)
		return true;
	if (smp->hop_pointer)
		return false;
	return is_switch(from) || !smp->hop_count || smp->dr_slid != LID_PERMISSIVE ||
	       smp->path[1] == ADAPTER_PORT;
}

static void count_crossings(struct subnet *subnet, const struct journey *journey, unsigned bytes)
{
	for (unsigned i = 0; i < journey->crossed; i++) {
		struct port_traffic *mads = &subnet->ports[journey->crossings[i].cable].mads;

		if (journey->crossings[i].to_adapter) {
			mads->received_bytes += bytes;
			mads->received_packets++;
		} else {
			mads->sent_bytes += bytes;
			mads->sent_packets++;
		}
	}
}

static void count_violation(uint16_t *counter)
{
	*counter += *counter < UINT16_MAX;
}

/* QP 0 has no keys. Notes which P_Key let the packet in. */
static bool keys_admit(struct arrival *arrival)
{
	const struct subnet_packet *packet = arrival->packet;
	const struct port_table *table = table_of(arrival->port);
	struct port_info *info = &arrival->port->own.info;
	int index;

	if (packet->destination_qpn == SMP_QPN)
		return true;
	index = port_pkey_index(table, packet->pkey);
	if (index < 0 || !pkeys_match(table->pkeys[index], packet->pkey)) {
		count_violation(&info->pkey_violations);
		return false;
	}
	if (packet->qkey != MAD_QKEY) {
		count_violation(&info->qkey_violations);
		return false;
	}
	arrival->sender.pkey_index = (uint16_t)index;
	return true;
}

static bool is_well_formed(const struct arrival *arrival)
{
	uint32_t qpn = mad_class_is_smp(arrival->header.mgmt_class) ? SMP_QPN : MAD_QPN;

	return arrival->header.base_version == MAD_BASE_VERSION &&
	       arrival->packet->destination_qpn == qpn &&
	       (qpn == SMP_QPN) == (arrival->packet->source_qpn == SMP_QPN);
}

static struct mad_address sender_of(const struct subnet_packet *packet, uint8_t lmc)
{
	return (struct mad_address){ .lid = packet->slid,
				     .qpn = packet->source_qpn,
				     .qkey = packet->qkey,
				     .sl = packet->sl,
				     .path_bits = packet->dlid & ((1U << lmc) - 1),
				     .has_grh = packet->grh.present,
				     .hop_limit = packet->grh.hop_limit,
				     .traffic_class = packet->grh.traffic_class,
				     .flow_label = packet->grh.flow_label,
				     .gid = packet->grh.source };
}

static void deliver(struct subnet *subnet, struct subnet_packet *packet)
{
	struct journey journey;
	bool arrives = travel(subnet, packet, &journey);

	count_crossings(subnet, &journey, PACKET_BYTES + (packet->grh.present ? GRH_BYTES : 0));
	if (!arrives) {
		subnet->counters.dropped_no_route++;
		return;
	}
	packet->slid = journey.slid;

	struct subnet_port *port = &subnet->ports[journey.at];
	struct arrival arrival = { port, journey.came_by, packet, mad_header_decode(packet->mad),
				   sender_of(packet, port->own.info.lmc) };

	if (!is_well_formed(&arrival))
		subnet->counters.dropped_malformed++;
	else if (!keys_admit(&arrival))
		subnet->counters.dropped_bad_key++;
	else if (!sma_receive(&arrival) && !pma_receive(&arrival))
		agents_receive(&arrival);
}

static bool deliver_next(struct subnet *subnet, struct list *lane)
{
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a flight leaves its lane before it is freed
	struct flight *flight = list_first(lane, struct flight, in_lane);

	if (!flight)
		return false;
	list_remove(&flight->in_lane);
	deliver(subnet, &flight->packet);
	free(flight);
	return true;
}

void subnet_settle(struct subnet *subnet)
{
	while (deliver_next(subnet, &subnet->smps))
		;
}

void subnet_deliver_waiting(struct subnet *subnet)
{
	struct list waiting;

	list_init(&waiting);
	list_splice(&waiting, &subnet->others);
	while (deliver_next(subnet, &waiting))
		;
}

static void carry_all(struct timer *timer)
{
	struct subnet *subnet = container_of(timer, struct subnet, carrier);

	for (int i = 0; i < PACKETS_PER_TURN; i++)
		if (!deliver_next(subnet, &subnet->smps) &&
		    !deliver_next(subnet, &subnet->others)) {
			timer_stop(subnet->timers, timer);
			return;
		}
	timer_start(subnet->timers, timer, subnet->host->now_ns() + 1);
}

void subnet_carry(struct subnet *subnet, const struct subnet_packet *packet)
{
	struct flight *flight = malloc(sizeof *flight);

	if (!flight) {
		subnet->counters.dropped_no_memory++;
		return;
	}
	flight->packet = *packet;
	list_append(packet->destination_qpn == SMP_QPN ? &subnet->smps : &subnet->others,
		    &flight->in_lane);
	if (!subnet->carrier.running)
		timer_start(subnet->timers, &subnet->carrier, 0);
}

void switch_init(struct subnet *subnet)
{
	list_init(&subnet->smps);
	list_init(&subnet->others);
	timer_init(&subnet->carrier, carry_all);
}

void switch_discard_packets(struct subnet *subnet)
{
	list_splice(&subnet->smps, &subnet->others);
	list_for_each_safe(flight, &subnet->smps, struct flight, in_lane)
		free(flight);
	list_init(&subnet->smps);
	timer_stop(subnet->timers, &subnet->carrier);
}
