#include "transport/meter.h"

#include "transport/subnet.h"

enum {
	EVERY_PACKET = 8 + 12 + 4, /* LRH, BTH and ICRC */
	RETH = 16,
	AETH = 4,
	DETH = 8,
	ATOMIC_ETH = 28,
	ATOMIC_RESULT = 8,
	IMMEDIATE = 4,
};

static struct cable_load load_of(const struct address *to, uint32_t packets, uint32_t length,
				 uint32_t extensions)
{
	uint64_t each = EVERY_PACKET + (to->has_grh ? GRH_SIZE : 0);

	return (struct cable_load){ packets * each + align_up(length, 4) + extensions, packets };
}

static void add(struct cable_load *sum, struct cable_load more)
{
	sum->bytes += more.bytes;
	sum->packets += more.packets;
}

static void count_down(struct hca *hca, unsigned port, struct cable_load load)
{
	if (port < SUBNET_PORTS && port_carries_data(&hca->subnet->ports[port]))
		add(&hca->tables->cables[port].down, load);
}

static void count_copies(struct hca *hca, unsigned group, struct cable_load load)
{
	for (unsigned word = 0; word < ARRAY_SIZE(hca->subnet->multicast[group]); word++) {
		for (unsigned mask = hca->subnet->multicast[group][word]; mask; mask &= mask - 1) {
			unsigned port = word * 16 + (unsigned)__builtin_ctz(mask);

			if (port != hca->tables->subnet_port)
				count_down(hca, port, load);
		}
	}
}

/* Gives the port that it is routed to. */
static uint8_t count_sent(struct hca *hca, uint16_t lid, struct cable_load load)
{
	uint8_t own = hca->tables->subnet_port, port = subnet_route(hca->subnet, own, lid);
	unsigned group = (unsigned)lid - LID_FIRST_MULTICAST;

	if (port == own || !port_carries_data(subnet_own_port(hca)))
		return SUBNET_NO_PORT;
	add(&hca->tables->cables[own].up, load);
	if (group < SUBNET_GROUPS)
		count_copies(hca, group, load);
	else
		count_down(hca, port, load);
	return port;
}

/* The first and the last packet of a read's response have an AETH. */
static uint32_t response_extensions(unsigned flags, uint32_t packets)
{
	unsigned ends = !!(flags & TRAIN_FIRST) + !!(flags & TRAIN_LAST);

	return AETH * MIN_OF(ends, packets);
}

static uint32_t extensions_of(const struct train *train, uint32_t packets)
{
	bool has_immediate =
		train->flags & TRAIN_LAST && train->flags & (TRAIN_IMMEDIATE | TRAIN_INVALIDATE);

	switch (train->op) {
	case TRAIN_SEND:
		return has_immediate * IMMEDIATE;
	case TRAIN_WRITE:
		return has_immediate * IMMEDIATE + (train->flags & TRAIN_FIRST ? RETH : 0);
	case TRAIN_READ:
		return RETH;
	case TRAIN_ACK:
		return AETH;
	case TRAIN_READ_RESPONSE:
		return response_extensions(train->flags, packets);
	case TRAIN_ATOMIC_RESPONSE:
		return AETH + ATOMIC_RESULT;
	default:
		return ATOMIC_ETH;
	}
}

static void count_train(struct hca *hca, const struct address *to, struct cable_load load,
			bool with_ack)
{
	if (with_ack)
		add(&load, load_of(to, 1, 0, AETH));
	count_sent(hca, to->dlid, load);
}

void meter_train(struct hca *hca, const struct address *to, const struct train *train)
{
	uint32_t packets = packets_for(train->length, train->mtu);
	struct cable_load load = { 0 };

	if (train->service == IBV_QPT_UD)
		load = load_of(to, 1, train->length - GRH_SIZE, DETH + extensions_of(train, 1));
	else if (train->op != TRAIN_PLACED)
		load = load_of(to, packets, train->length, extensions_of(train, packets));
	count_train(hca, to, load, train->flags & TRAIN_WITH_ACK);
}

void meter_send(struct hca *hca, const struct address *to, uint32_t length, bool with_ack)
{
	count_train(hca, to, load_of(to, 1, length, 0), with_ack);
}

void meter_placement(struct hca *hca, const struct address *to, bool is_write, uint32_t length,
		     uint32_t packets)
{
	struct cable_load request =
		is_write ? load_of(to, packets, length, RETH) : load_of(to, 1, 0, RETH);
	struct cable_load answer =
		is_write ? load_of(to, 1, 0, AETH)
			 : load_of(to, packets, length, response_extensions(TRAIN_ONLY, packets));
	uint8_t peer = count_sent(hca, to->dlid, request);

	if (peer == SUBNET_NO_PORT)
		return;
	add(&hca->tables->cables[peer].up, answer);
	add(&hca->tables->cables[hca->tables->subnet_port].down, answer);
}
