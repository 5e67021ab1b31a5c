/*
 * The performance agent of an adapter or of the switch. A cable's traffic is counted once, and each
 * of its ends shows the part since that end's counters were cleared.
 */
#include "subnet/state.h"

enum { RESPONSE_TIME = 18, WORD_SIZE = 4 };

struct reading {
	struct port_end *end;
	uint64_t totals[PMA_TRAFFIC_COUNTERS];
};

static bool take_reading(struct subnet_port *port, uint8_t number, struct reading *reading)
{
	bool at_switch = is_switch(port);
	struct port_traffic data = { 0 };

	if (number > (at_switch ? SUBNET_PORTS - 1 : ADAPTER_PORT))
		return false;
	if (at_switch)
		port = &port->subnet->ports[number];
	if (port->context)
		data = port->subnet->host->traffic(port->context);

	uint64_t up_words = (data.sent_bytes + port->mads.sent_bytes) / WORD_SIZE;
	uint64_t down_words = (data.received_bytes + port->mads.received_bytes) / WORD_SIZE;
	uint64_t up = data.sent_packets + port->mads.sent_packets;
	uint64_t down = data.received_packets + port->mads.received_packets;

	if (!port->present)
		*reading = (struct reading){ .end = &port->facing };
	else if (at_switch)
		*reading = (struct reading){ &port->facing, { down_words, up_words, down, up } };
	else
		*reading = (struct reading){ &port->own, { up_words, down_words, up, down } };
	return true;
}

/* Clears the counter first if it has its bit in `clear`. */
static uint64_t read_counter(const struct reading *reading, int counter, unsigned clear)
{
	uint64_t total = reading->totals[counter], *cleared = &reading->end->cleared[counter];

	if (clear >> counter & 1)
		*cleared = total;
	return total - MIN_OF(total, *cleared);
}

static uint16_t narrow_counters(struct subnet_port *port, bool sets, const uint8_t *in,
				uint8_t *out)
{
	struct port_counters counters = port_counters_decode(in);
	unsigned clear = sets ? counters.select : 0;
	struct reading reading;

	if (!take_reading(port, counters.port, &reading))
		return MAD_STATUS_BAD_VALUE;
	if (clear & PMA_SELECT_LINK_DOWNED)
		reading.end->link_downed = 0;
	counters.link_downed = reading.end->link_downed;
	for (int i = 0; i < PMA_TRAFFIC_COUNTERS; i++) {
		uint64_t count = read_counter(&reading, i, clear >> PMA_SELECT_TRAFFIC_SHIFT);

		counters.traffic[i] = (uint32_t)MIN_OF(count, UINT32_MAX);
	}
	port_counters_encode(&counters, out);
	return 0;
}

static uint16_t wide_counters(struct subnet_port *port, bool sets, const uint8_t *in, uint8_t *out)
{
	struct wide_counters counters = wide_counters_decode(in);
	struct reading reading;

	if (!take_reading(port, counters.port, &reading))
		return MAD_STATUS_BAD_VALUE;
	for (int i = 0; i < PMA_TRAFFIC_COUNTERS; i++)
		counters.traffic[i] = read_counter(&reading, i, sets ? counters.select : 0);
	wide_counters_encode(&counters, out);
	return 0;
}

static uint16_t perform(const struct arrival *arrival, uint8_t *out)
{
	static const struct class_port_info about = { .base_version = MAD_BASE_VERSION,
						      .class_version = PMA_CLASS_VERSION,
						      .capabilities = PMA_HAS_WIDE_COUNTERS,
						      .response_time = RESPONSE_TIME };
	const struct mad_header *header = &arrival->header;
	const uint8_t *in = arrival->packet->mad + PMA_DATA_OFFSET;
	bool sets = header->method == MAD_METHOD_SET;

	if (header->class_version != PMA_CLASS_VERSION)
		return MAD_STATUS_BAD_VERSION;
	if (header->attribute == PMA_PORT_COUNTERS)
		return narrow_counters(arrival->port, sets, in, out);
	if (header->attribute == PMA_WIDE_COUNTERS)
		return wide_counters(arrival->port, sets, in, out);
	if (header->attribute != PMA_CLASS_PORT_INFO || sets)
		return MAD_STATUS_BAD_ATTRIBUTE;
	class_port_info_encode(&about, out);
	return 0;
}

bool pma_receive(const struct arrival *arrival)
{
	const struct mad_header *header = &arrival->header;
	uint8_t mad[MAD_SIZE] = { 0 };

	if (header->mgmt_class != MAD_CLASS_PERFORMANCE ||
	    (header->method != MAD_METHOD_GET && header->method != MAD_METHOD_SET))
		return false;
	mad_answer(arrival, mad, perform(arrival, mad + PMA_DATA_OFFSET));
	return true;
}
