/* What a node's programs have put on its cable, from the counters in their segments. */
#include "daemon/adapter_endpoint.h"
#include "daemon/subnet_service.h"

struct port_traffic adapter_traffic(const struct node *node, uint32_t adapter_index)
{
	const struct switchboard *switchboard = switchboard_of(node);
	struct transport_counters sum = switchboard->departed;

	(void)adapter_index;
	for (size_t slot = 0; slot < QPN_SLOTS; slot++)
		if (switchboard->slots[slot])
			counters_add(&sum, &switchboard->slots[slot]->segment->tables.counters);
	return (struct port_traffic){ sum.sent_bytes, sum.sent_messages,
				      sum.received_bytes + sum.read_bytes, sum.received_messages };
}
