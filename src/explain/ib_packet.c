#include "explain/ib_packet.h"

#include <netinet/ip.h>

#include "explain/datagram.h"
#include "explain/handshake.h"
#include "explain/pairing.h"
#include "explain/queries.h"
#include "explain/transfer.h"
#include "wire/mad.h"

enum {
	SERVICE_MASK = 0xe0,
	OPCODE_CNP = 0x81,		     /* a congestion notification */
	LONGEST_HEADER = ROCE_BTH_SIZE + 32, /* of an XRC atomic */
	SHORTEST_PACKET = ROCE_BTH_SIZE + ROCE_ICRC_SIZE,
	BTH_PKEY_OFFSET = 2,
	BTH_QPN_OFFSET = 5,
};

static uint32_t destination_qpn(struct extent extent)
{
	const uint8_t *qpn = extent.bytes + BTH_QPN_OFFSET;

	return (uint32_t)qpn[0] << 16 | qpn[1] << 8 | qpn[2];
}

static enum kind kind_of(uint8_t service)
{
	return service == ROCE_UD    ? KIND_UD
	       : service == ROCE_UC  ? KIND_UC
	       : service == ROCE_XRC ? KIND_XRC
				     : KIND_RC;
}

/* The decoder wants a whole packet, but reads only its headers: it gets a padded copy of those. */
static bool decode(struct ib_packet *packet, struct extent extent)
{
	uint8_t copy[LONGEST_HEADER + ROCE_MAX_PAYLOAD];

	packet->kind = kind_of(extent.bytes[0] & SERVICE_MASK);
	packet->operation = extent.bytes[0] % ROCE_OPERATIONS;
	memset(copy, 0, LONGEST_HEADER);
	memcpy(copy, extent.bytes, MIN_OF(extent.captured, LONGEST_HEADER));
	if (extent.length > sizeof copy ||
	    roce_packet_decode(&packet->header, copy, extent.length) < 0)
		return false;

	size_t header_size = (size_t)(packet->header.payload - copy);

	packet->header.payload = NULL;
	packet->whole_header = extent.captured >= header_size;
	packet->payload =
		extent_first(extent_after(extent, header_size), packet->header.payload_size);
	return true;
}

static void take_management(struct analysis *analysis, const struct ib_packet *packet)
{
	if (packet->payload.length != MAD_SIZE) {
		mark(&analysis->malformed, analysis->now);
		return;
	}
	if (packet->payload.captured < MAD_HEADER_SIZE) {
		mark(&analysis->cut, analysis->now);
		return;
	}

	struct mad_header header = mad_header_decode(packet->payload.bytes);

	if (header.mgmt_class == MAD_CLASS_CM)
		handshake_take(analysis, packet);
	else if (header.mgmt_class == MAD_CLASS_SA)
		queries_take(analysis, packet, &header);
}

/* Its receiver drops it, and none of its fields can be trusted, so it changes no state. */
static void take_damaged(struct analysis *analysis, const struct ib_packet *packet, uint32_t qpn,
			 bool decoded)
{
	struct binding binding = decoded && qpn == MAD_QPN ? handshake_find(analysis, packet)
							   : pairing_find(analysis, packet, qpn);
	struct story *story = binding.target;

	mark(story ? &story->damaged : &analysis->damaged, analysis->now);
	if (!story)
		return;
	story_draw(story, (struct step){ analysis->now, binding.side, RUNG_TROUBLE, "damaged", 0 },
		   "wrong ICRC");
	story_mark_lost(story, analysis->now.packet);
}

static void take_one(struct analysis *analysis, const struct dissection *dissection,
		     struct extent extent, bool damaged)
{
	struct ib_packet packet = {
		.protocol = dissection->content == CONTENT_ROCE ? PROTOCOL_ROCE : PROTOCOL_IB,
		.source = &dissection->route.source,
		.destination = &dissection->route.destination,
	};
	uint32_t qpn = destination_qpn(extent);
	bool decoded = decode(&packet, extent_first(extent, extent.length - ROCE_ICRC_SIZE));
	bool notifies = extent.bytes[0] == OPCODE_CNP;

	if (damaged) {
		take_damaged(analysis, &packet, qpn, decoded);
		return;
	}
	if (notifies || (dissection->route.traffic_class & IPTOS_ECN_MASK) == IPTOS_ECN_CE) {
		struct story *story = pairing_find(analysis, &packet, qpn).target;

		if (story)
			mark(&story->congested, analysis->now);
	}
	if (!decoded && !notifies)
		mark(&analysis->malformed, analysis->now);
	else if (decoded && packet.kind != KIND_UD)
		transfer_take(analysis, &packet);
	else if (decoded && !packet.whole_header)
		mark(&analysis->cut, analysis->now);
	else if (decoded && (qpn == MAD_QPN || packet.header.source_qpn == MAD_QPN))
		take_management(analysis, &packet);
	else if (decoded && qpn != SMP_QPN)
		datagram_take(analysis, &packet);
}

/* On its sender, or on a virtual link, a batch for UDP segmentation shows as one datagram. */
static size_t segment_size(struct analysis *analysis, const struct dissection *dissection)
{
	struct extent all = dissection->payload;
	size_t most = MIN_OF(all.length - SHORTEST_PACKET,
			     LONGEST_HEADER + ROCE_MAX_PAYLOAD + ROCE_ICRC_SIZE);

	for (size_t size = SHORTEST_PACKET; size <= most; size += 4)
		if (memcmp(all.bytes + BTH_PKEY_OFFSET, all.bytes + size + BTH_PKEY_OFFSET, 6) ==
			    0 &&
		    icrc_is_right(&analysis->icrc_checker, &dissection->route, all.bytes, size))
			return size;
	return 0;
}

static bool has_icrc(const struct dissection *dissection)
{
	struct extent all = dissection->payload;

	/* A card that is still to add it leaves zeroes. */
	return dissection->content == CONTENT_ROCE && dissection->plain_ip &&
	       all.captured == all.length &&
	       memcmp(all.bytes + all.length - ROCE_ICRC_SIZE, &(uint32_t){ 0 }, ROCE_ICRC_SIZE) !=
		       0;
}

void ib_packet_take(struct analysis *analysis, const struct dissection *dissection)
{
	struct extent rest = dissection->payload;
	size_t size = rest.length;
	bool damaged = false;

	analysis->result.rdma_packets++;
	if (rest.length < SHORTEST_PACKET || rest.captured < ROCE_BTH_SIZE) {
		mark(rest.length < SHORTEST_PACKET ? &analysis->malformed : &analysis->cut,
		     analysis->now);
		return;
	}
	if (has_icrc(dissection)) {
		if (!icrc_is_right(&analysis->icrc_checker, &dissection->route, rest.bytes, size))
			size = segment_size(analysis, dissection);
		analysis->right_icrcs += size > 0;
	}
	if (!size) {
		/* If most are wrong the capture was rewritten, and the packets were sound. */
		size = rest.length;
		damaged = analysis->right_icrcs > analysis->wrong_icrcs.count;
		mark(&analysis->wrong_icrcs, analysis->now);
		if (!damaged)
			mark(&analysis->trusted_anyway, analysis->now);
	}
	for (; rest.length >= SHORTEST_PACKET; rest = extent_after(rest, size))
		take_one(analysis, dissection, extent_first(rest, size), damaged);
}

void ib_packet_conclude(struct analysis *analysis, struct story *story)
{
	if (story->queries)
		queries_conclude(analysis, story);
	/* The earliest error is the cause, and the first verdict stands. */
	if (story->handshake)
		handshake_conclude_setup(analysis, story);
	if (story->transfer)
		transfer_conclude(analysis, story);
	if (story->handshake)
		handshake_conclude_teardown(analysis, story);
	if (story->kind == KIND_UD || story->kind == KIND_SIDR)
		datagram_conclude(story);
	story_judge(story, OUTCOME_OPEN, "data_only", (struct marks){ 0 },
		    "Data flows, with no set-up or close in the capture: it began later, or the "
		    "programs use no connection manager.");
	if (story->damaged.count)
		story_find(story, SEVERITY_WARNING, "damaged", story->damaged,
			   "%s had a wrong ICRC (%s), which a receiver drops in silence.",
			   counted(story->damaged.count, "packet").text,
			   in_packets(&story->damaged).text);
	if (story->congested.count)
		story_find(story, SEVERITY_WARNING, "congestion", story->congested,
			   "The network signalled congestion, by ECN or CNP, %s (%s).",
			   in_times(story->congested.count).text,
			   in_packets(&story->congested).text);
}
