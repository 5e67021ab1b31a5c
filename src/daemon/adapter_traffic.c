/* What programs have put on the cables of a subnet, from the meters in their segments. */
#include "daemon/adapter_endpoint.h"
#include "daemon/fabric.h"
#include "daemon/subnet_service.h"

/* Of the processes that have gone. */
static struct port_traffic departed[METERED_CABLES];

static void add_meter(struct port_traffic *sum, const struct endpoint *endpoint, size_t port)
{
	const struct cable_meter *meter = &endpoint->segment->tables.cables[port];

	sum->sent_bytes += meter->up.bytes;
	sum->sent_packets += meter->up.packets;
	sum->received_bytes += meter->down.bytes;
	sum->received_packets += meter->down.packets;
}

void traffic_keep(const struct endpoint *endpoint)
{
	for (size_t port = 0; port < METERED_CABLES && fabric.kind == DEVICE_IB; port++)
		add_meter(&departed[port], endpoint, port);
}

struct port_traffic adapter_traffic(uint8_t port)
{
	struct port_traffic sum = departed[port];

	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (endpoint_of(client))
			add_meter(&sum, endpoint_of(client), port);
	return sum;
}
