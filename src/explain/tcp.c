#include "explain/tcp.h"

#include "explain/iwarp.h"
#include "wire/tcp_frame.h"

/* Past these, a gap is taken for good. */
enum { MOST_HELD_SEGMENTS = 4096, MOST_HELD_BYTES = 32 << 20 };

struct held {
	struct held *next;
	struct moment arrived;
	uint32_t sequence;
	size_t captured, length;
	uint8_t bytes[];
};

static int32_t beyond(uint32_t sequence, uint32_t base)
{
	return (int32_t)(sequence - base);
}

/* Passes on what is new of a segment that starts at or before the next byte. */
static void deliver(struct analysis *analysis, struct tcp_flow *flow, enum side from,
		    uint32_t sequence, struct extent extent)
{
	struct tcp_half *half = &flow->halves[from];

	extent = extent_after(extent, half->next - sequence);
	if (!extent.length)
		return;
	iwarp_take(analysis, flow, from, extent);
	half->next += (uint32_t)extent.length;
}

static void release_held(struct analysis *analysis, struct tcp_flow *flow, enum side from)
{
	struct tcp_half *half = &flow->halves[from];
	struct moment now = analysis->now;

	while (half->held && beyond(half->held->sequence, half->next) <= 0) {
		struct held *held = half->held;

		half->held = held->next;
		half->held_count--;
		analysis->now = held->arrived;
		deliver(analysis, flow, from, held->sequence,
			(struct extent){ held->bytes, held->captured, held->length });
		analysis->tcp_bytes_held -= sizeof *held + held->captured;
		pool_free(&analysis->pool, held);
	}
	analysis->now = now;
}

/* The bytes before the first held segment will not come. */
static void skip_gap(struct analysis *analysis, struct tcp_flow *flow, enum side from)
{
	struct tcp_half *half = &flow->halves[from];

	mark(&half->missed, half->held->arrived);
	deliver(analysis, flow, from, half->next,
		(struct extent){ half->held->bytes, 0, half->held->sequence - half->next });
	release_held(analysis, flow, from);
}

static void hold(struct analysis *analysis, struct tcp_half *half, uint32_t sequence,
		 struct extent extent)
{
	struct held *held = pool_resize(&analysis->pool, NULL, sizeof *held + extent.captured);
	struct held **place = &half->held;

	if (half->held && beyond(sequence, half->last_held->sequence) >= 0)
		place = &half->last_held->next;
	while (*place && beyond(sequence, (*place)->sequence) >= 0)
		place = &(*place)->next;
	*held = (struct held){ *place, analysis->now, sequence, extent.captured, extent.length };
	memcpy(held->bytes, extent.bytes, extent.captured);
	*place = held;
	if (!held->next)
		half->last_held = held;
	half->held_count++;
	analysis->tcp_bytes_held += sizeof *held + extent.captured;
}

static void take_bytes(struct analysis *analysis, struct tcp_flow *flow, enum side from,
		       uint32_t sequence, struct extent extent)
{
	struct tcp_half *half = &flow->halves[from];
	int32_t ahead = beyond(sequence, half->next);

	flow->carried = true;
	if (ahead > 0) {
		hold(analysis, half, sequence, extent);
		while (half->held && (half->held_count > MOST_HELD_SEGMENTS ||
				      analysis->tcp_bytes_held > MOST_HELD_BYTES))
			skip_gap(analysis, flow, from);
		return;
	}
	/* A keep-alive repeats one byte. */
	if ((ahead < 0 && extent.length > 1) || half->held)
		mark(&half->resent, analysis->now);
	deliver(analysis, flow, from, sequence, extent);
	release_held(analysis, flow, from);
}

static uint64_t ports_of(uint16_t from, uint16_t to)
{
	return (uint32_t)from << 16 | to;
}

static struct binding begin_flow(struct analysis *analysis, const struct dissection *packet)
{
	struct tcp_flow *flow = pool_new(&analysis->pool, struct tcp_flow);
	uint8_t flags = packet->tcp.flags;
	enum side from = flags & TCP_IS_SYN && flags & TCP_IS_ACK ? SERVER : CLIENT;

	flow->parties[from] = (struct party){ .address = packet->route.source,
					      .port = packet->route.source_port,
					      .has_port = true };
	flow->parties[other(from)] = (struct party){ .address = packet->route.destination,
						     .port = packet->tcp.destination_port,
						     .has_port = true };
	list_append(&analysis->tcp_flows, &flow->link);
	for (enum side side = CLIENT; side < SIDES; side++) {
		const struct party *sender = &flow->parties[side],
				   *peer = &flow->parties[other(side)];

		analysis_bind(analysis,
			      key_of(TOPIC_TCP, &sender->address, &peer->address,
				     ports_of(sender->port, peer->port)),
			      flow, side);
	}
	return (struct binding){ flow, from };
}

static struct binding find_flow(struct analysis *analysis, const struct dissection *packet)
{
	struct binding binding = analysis_find(
		analysis,
		key_of(TOPIC_TCP, &packet->route.source, &packet->route.destination,
		       ports_of(packet->route.source_port, packet->tcp.destination_port)));
	const struct tcp_flow *flow = binding.target;
	bool opens = (packet->tcp.flags & (TCP_IS_SYN | TCP_IS_ACK)) == TCP_IS_SYN;

	/* The same ports may serve another connection later. */
	if (!flow ||
	    (opens && (!flow->syns.count || flow->initial_sequence != packet->tcp.sequence ||
		       flow->reset.packet || flow->halves[CLIENT].fin.packet)))
		return begin_flow(analysis, packet);
	return binding;
}

static void take_acknowledgement(struct analysis *analysis, struct tcp_flow *flow, enum side from,
				 const struct dissection *packet)
{
	struct tcp_half *peer = &flow->halves[other(from)];

	while (peer->held && beyond(packet->tcp.acknowledged, peer->held->sequence) >= 0)
		skip_gap(analysis, flow, other(from));
	if (!packet->tcp.window && !(packet->tcp.flags & (TCP_IS_RST | TCP_IS_SYN | TCP_IS_FIN)))
		mark(&flow->halves[from].full_window, analysis->now);
}

void tcp_take(struct analysis *analysis, const struct dissection *packet)
{
	struct binding binding = find_flow(analysis, packet);
	struct tcp_flow *flow = binding.target;
	enum side from = binding.side;
	struct tcp_half *half = &flow->halves[from];
	uint8_t flags = packet->tcp.flags;
	uint32_t sequence = packet->tcp.sequence + !!(flags & TCP_IS_SYN);

	flow->packets++;
	flow->last = analysis->now;
	if (flags & TCP_IS_SYN && flags & TCP_IS_ACK && !flow->accepted.packet) {
		flow->accepted = analysis->now;
	} else if (flags & TCP_IS_SYN && !(flags & TCP_IS_ACK)) {
		flow->initial_sequence = packet->tcp.sequence;
		mark(&flow->syns, analysis->now);
	}
	if (!half->started && (flags & TCP_IS_SYN || packet->payload.length)) {
		half->started = true;
		half->next = sequence;
	}
	if (flags & TCP_IS_ACK)
		take_acknowledgement(analysis, flow, from, packet);
	if (packet->payload.length && !(flags & TCP_IS_RST) && !iwarp_is_ruled_out(flow))
		take_bytes(analysis, flow, from, sequence, packet->payload);
	if (flags & TCP_IS_RST && !flow->reset.packet) {
		flow->reset = analysis->now;
		flow->resetter = from;
		iwarp_take_end(analysis, flow, from, "RST");
	} else if (flags & TCP_IS_FIN && !half->fin.packet) {
		half->fin = analysis->now;
		iwarp_take_end(analysis, flow, from, "FIN");
	}
}

void tcp_conclude(struct analysis *analysis)
{
	bool other_traffic = false;

	list_for_each(flow, &analysis->tcp_flows, struct tcp_flow, link) {
		for (enum side side = CLIENT; side < SIDES; side++)
			while (flow->halves[side].held)
				skip_gap(analysis, flow, side);
		other_traffic |= !iwarp_conclude(analysis, flow) && flow->carried;
	}

	bool alone = !other_traffic && !analysis->result.rdma_packets;

	/* A failed attempt shows no MPA. It counts if its client speaks iWARP, or if it is all. */
	list_for_each(flow, &analysis->tcp_flows, struct tcp_flow, link)
		if (flow->syns.count && !flow->carried &&
		    (alone ||
		     analysis_knows_host(analysis, PROTOCOL_IWARP, &flow->parties[CLIENT].address)))
			iwarp_conclude_silent(analysis, flow);
}
