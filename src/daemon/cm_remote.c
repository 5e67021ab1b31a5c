#include "daemon/cm_remote.h"

#include "daemon/cm_grace.h"
#include "daemon/cm_second_try.h"
#include "daemon/cm_wire.h"
#include "daemon/netdev.h"
#include "wire/cm_ip.h"

struct roce_packet cm_remote_packet(const struct cm_packet *packet, uint32_t psn)
{
	return (struct roce_packet){ .opcode = ROCE_UD + ROCE_SEND_ONLY,
				     .pkey = DEVICE_PKEY,
				     .dest_qpn = MAD_QPN,
				     .psn = psn & QPN_MASK,
				     .qkey = MAD_QKEY,
				     .source_qpn = MAD_QPN,
				     .payload = packet->mad,
				     .payload_size = MAD_SIZE };
}

void cm_remote_send(struct node *node, const struct cm_packet *packet, uint32_t psn)
{
	const struct roce_route route = { .source = packet->source,
					  .destination = packet->destination };
	const struct roce_packet carrier = cm_remote_packet(packet, psn);
	struct udp_sender *sender = node->netdev->sockets.sender;

	udp_send(sender, &route, &carrier);
	udp_flush(sender);
}

/* An address by which only the fabric reaches the node, such as 127.0.0.1. */
static bool is_inner(struct node *node, const struct gid *address)
{
	int index = device_gid_index(&node->id.device, address);

	return index < 0 ? node_owning(node, address) == node
			 : node->id.device.gids[index].ifindex != node->id.device.netdev;
}

/*
 * A request names both ends again, and those names are what the core goes by. With them another
 * host must not reach a listener on loopback, pass for a node, or aim a QP of ours at one.
 */
static bool poses_as_insider(struct node *node, const struct cm_mad *mad)
{
	const struct cm_mad_path *path = &mad->req.primary;
	struct cm_ip_header header;

	if (mad->kind == CM_MAD_REQ &&
	    (!node_finds_on_wire(node, &path->local_gid) || is_inner(node, &path->remote_gid)))
		return true;
	if ((mad->kind != CM_MAD_REQ && mad->kind != CM_MAD_SIDR_REQ) ||
	    cm_ip_header_decode(&header, mad->private_data, cm_mad_private_size(mad->kind)))
		return false;
	return is_inner(node, &header.destination) || node_owning(node, &header.source);
}

/* The counter of the reason not to take the packet, or NULL. */
static uint64_t *screen(struct node *node, const struct roce_route *route,
			const struct roce_packet *packet, struct cm_mad *mad)
{
	struct transport_counters *counters = &node->netdev->sockets.counters;

	if (packet->opcode != ROCE_UD + ROCE_SEND_ONLY)
		return &counters->dropped_malformed;
	if (packet->qkey != MAD_QKEY)
		return &counters->dropped_bad_qkey;
	if (packet->payload_size != MAD_SIZE || cm_mad_decode(mad, packet->payload, MAD_SIZE))
		return &counters->dropped_malformed;
	if (is_inner(node, &route->destination))
		return &counters->dropped_wrong_destination;
	if (!node_finds_on_wire(node, &route->source) || poses_as_insider(node, mad))
		return &counters->dropped_wrong_source;
	return NULL;
}

void cm_remote_receive(struct node *node, const struct roce_route *route,
		       const struct roce_packet *packet)
{
	struct cm_packet taken = { .source = route->source, .destination = route->destination };
	struct cm_mad mad;
	uint64_t *drops = screen(node, route, packet, &mad);

	if (drops) {
		++*drops;
		return;
	}
	if (cm_second_try_take(cm_station_of(node), &route->source, &mad))
		return;
	memcpy(taken.mad, packet->payload, MAD_SIZE);
	if (!cm_grace_hold_arrival(cm_station_of(node), &taken, &mad, packet->psn))
		cm_wire_take(cm_station_of(node), &taken, packet->psn);
}
