/*
 * Every MAD of an ib fabric passes here between its port and the switch, to be captured and, if it
 * is to or from the SA, judged by the fault rules. Those of the CM have been through cm_wire.c.
 */
#include <stdio.h>

#include "base/os.h"
#include "daemon/adapter_service.h"
#include "daemon/loop.h"
#include "daemon/subnet_service.h"
#include "daemon/tap_service.h"
#include "tap/courier.h"
#include "wire/sa.h"

enum { LABEL_SIZE = 32 };

static struct courier courier;
static uint64_t losses;

static void capture(struct tap_parties parties, const struct subnet_packet *packet, bool is_corrupt)
{
	static uint32_t next_psn;
	const struct ib_route route = {
		.slid = packet->slid,
		.dlid = packet->dlid,
		.lane = packet->destination_qpn == SMP_QPN ? IB_MANAGEMENT_LANE : 0,
		.sl = packet->sl,
		.has_grh = packet->grh.present,
		.traffic_class = packet->grh.traffic_class,
		.hop_limit = packet->grh.hop_limit,
		.flow_label = packet->grh.flow_label,
		.source = packet->grh.source,
		.destination = packet->grh.destination,
	};

	tap_capture_native(parties, &route,
			   &(struct roce_packet){ .opcode = ROCE_UD + ROCE_SEND_ONLY,
						  .pkey = packet->pkey,
						  .dest_qpn = packet->destination_qpn,
						  .psn = next_psn++ & QPN_MASK,
						  .qkey = packet->qkey,
						  .source_qpn = packet->source_qpn,
						  .payload = packet->mad,
						  .payload_size = MAD_SIZE },
			   is_corrupt);
}

static struct tap_parties parties_of(struct subnet *subnet, const struct subnet_packet *packet)
{
	uint8_t to = subnet_destination(subnet, packet);
	const struct subnet_port *port = to == SUBNET_NO_PORT ? NULL : subnet_port_at(subnet, to);

	return (struct tap_parties){ .one = packet->owner,
				     .other = port ? mad_recipient(port, packet) : 0 };
}

static void pass_on(struct subnet *subnet, const struct subnet_packet *packet)
{
	capture(parties_of(subnet, packet), packet, false);
	subnet_carry(subnet, packet);
}

static void arrive_late(struct courier *unused, void *packet)
{
	(void)unused;
	pass_on(fabric_subnet(), packet);
}

static const char *name_at(uint8_t port)
{
	const struct node *node = port == SUBNET_NO_PORT ? NULL : node_at_port(port);

	return node ? node->id.name : port ? "nobody" : "switch";
}

static void describe(const struct mad_header *header, char text[LADDER_LINE_SIZE])
{
	uint8_t method = header->method & ~MAD_METHOD_RESPONSE;
	bool is_group = header->attribute == SA_MEMBER_RECORD;
	int used = snprintf(text, LADDER_LINE_SIZE, "%08x ", (uint32_t)header->tid);

	text += used;
	if (mad_is_response(header))
		snprintf(text, LABEL_SIZE, "status %#x", header->status);
	else if (header->attribute == SA_PATH_RECORD)
		snprintf(text, LABEL_SIZE, "path");
	else if (is_group && (method == MAD_METHOD_SET || method == MAD_METHOD_DELETE))
		snprintf(text, LABEL_SIZE, "%s", method == MAD_METHOD_SET ? "join" : "leave");
	else
		snprintf(text, LABEL_SIZE, "method %#x attribute %#x", method, header->attribute);
}

static void judge(struct subnet *subnet, const struct subnet_packet *packet,
		  const struct mad_header *header)
{
	uint8_t to = subnet_destination(subnet, packet);
	struct tap_parties parties = parties_of(subnet, packet);
	const struct node *sender = node_at_port(packet->from);
	char description[LADDER_LINE_SIZE];

	describe(header, description);

	const struct fault_verdict verdict = tap_judge_arrow(
		parties,
		&(struct packet_facts){ .kind = PACKET_SA,
					.from = name_at(packet->from),
					.to = name_at(to),
					.sender_adapter = sender ? sender->id.device.index : 0 },
		&(struct ladder_arrow){ "SA", description, !mad_is_response(header) });

	if (verdict.drop)
		capture(parties, packet, verdict.corrupt);
	if (verdict.corrupt && to != SUBNET_NO_PORT && node_at_port(to))
		adapter_count_bad_icrc(node_at_port(to));
	if (!courier.count && !verdict.drop && !verdict.copies && !verdict.delay_ns &&
	    !verdict.reorder_ns) {
		pass_on(subnet, packet);
		return;
	}
	if (!courier.deliver)
		courier_init(&courier, &loop_timers, sizeof *packet, arrive_late);
	if (courier_send(&courier, packet, (uint64_t)packet->from << 8 | to, &verdict,
			 os_now_ns()) < 0)
		losses++;
}

void subnet_wire_transmit(struct subnet *subnet, const struct subnet_packet *packet)
{
	const struct mad_header header = mad_header_decode(packet->mad);

	if (!tap_is_on() || header.mgmt_class == MAD_CLASS_CM)
		subnet_carry(subnet, packet);
	else if (header.mgmt_class == MAD_CLASS_SA)
		judge(subnet, packet, &header);
	else
		pass_on(subnet, packet);
}

void subnet_wire_deliver_due(void)
{
	if (fabric_subnet())
		subnet_deliver_waiting(fabric_subnet());
}

uint64_t subnet_wire_losses(void)
{
	return losses;
}

void subnet_wire_stop(void)
{
	if (courier.deliver)
		courier_finish(&courier);
}
