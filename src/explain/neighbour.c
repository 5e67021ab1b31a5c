#include "explain/neighbour.h"

#include <net/ethernet.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>

#include "wire/ip_header.h"

struct neighbour {
	struct marks waiting;  /* the requests since the last reply */
	struct marks repeated; /* the first such run that took several */
	struct marks replies, connected_replies;
	int64_t slowest_ns;
};

struct notice {
	enum kind kind;
	bool is_reply, ipoib;
	struct gid asker, target;
};

static bool read_arp(struct notice *notice, struct extent extent)
{
	struct reader reader = reader_over(extent.bytes, extent.captured);
	uint16_t hardware = read_be16(&reader), protocol = read_be16(&reader);
	uint8_t link_size = read_u8(&reader), ip_size = read_u8(&reader);
	uint16_t operation = read_be16(&reader);
	const uint8_t *sender = read_span(&reader, link_size + IPV4_ADDRESS_SIZE);
	const uint8_t *receiver = read_span(&reader, link_size + IPV4_ADDRESS_SIZE);

	if (reader.overrun || protocol != ETHERTYPE_IP || ip_size != IPV4_ADDRESS_SIZE ||
	    (operation != ARPOP_REQUEST && operation != ARPOP_REPLY))
		return false;
	notice->kind = KIND_ARP;
	notice->ipoib |= hardware == ARPHRD_INFINIBAND;
	notice->is_reply = operation == ARPOP_REPLY;
	notice->asker = gid_from_ipv4((notice->is_reply ? receiver : sender) + link_size);
	notice->target = gid_from_ipv4((notice->is_reply ? sender : receiver) + link_size);
	return true;
}

static bool read_discovery(struct notice *notice, const struct dissection *packet)
{
	struct reader reader = reader_over(packet->payload.bytes, packet->payload.captured);
	uint8_t type = (uint8_t)(read_be64(&reader) >> 56);

	read_bytes(&reader, &notice->target, sizeof notice->target);
	notice->kind = KIND_ND;
	notice->is_reply = type == ND_NEIGHBOR_ADVERT;
	notice->asker = notice->is_reply ? packet->route.destination : packet->route.source;
	return !reader.overrun && (notice->is_reply || type == ND_NEIGHBOR_SOLICIT);
}

/* A host that announces an address, or probes whether it is free, hopes for no reply. */
static bool expects_reply(const struct notice *notice)
{
	struct gid nobody = gid_from_ipv4(&(uint32_t){ 0 });

	return !gid_equal(&notice->asker, &notice->target) && !gid_is_zero(&notice->asker) &&
	       !gid_equal(&notice->asker, &nobody);
}

static void take_reply(struct story *story, struct moment now, bool connected)
{
	struct neighbour *neighbour = story->neighbour;

	story_draw(story,
		   (struct step){ now, SERVER,
				  neighbour->replies.count ? RUNG_REPEAT : RUNG_CONTROL, "reply",
				  0 },
		   "%s", connected ? "over a connection" : "");
	mark(&neighbour->replies, now);
	if (connected && story->kind == KIND_ARP)
		mark(&neighbour->connected_replies, now);
	if (neighbour->waiting.count)
		neighbour->slowest_ns =
			MAX_OF(neighbour->slowest_ns, now.ns - neighbour->waiting.first_ns);
	if (neighbour->waiting.count > 1 && !neighbour->repeated.count &&
	    neighbour->waiting.last.ns - neighbour->waiting.first_ns > PATIENCE_NS / 10)
		neighbour->repeated = neighbour->waiting;
	neighbour->waiting = (struct marks){ 0 };
}

bool neighbour_take(struct analysis *analysis, const struct dissection *packet, bool connected)
{
	struct notice notice = { .ipoib = packet->ipoib };

	if (!(packet->content == CONTENT_ARP && read_arp(&notice, packet->payload)) &&
	    !(packet->content == CONTENT_ICMPV6 && read_discovery(&notice, packet)))
		return false;

	struct key key = key_of(TOPIC_NEIGHBOUR, &notice.asker, &notice.target, 0);
	struct story *story = analysis_find(analysis, key).target;

	if (notice.is_reply) {
		if (story)
			take_reply(story, analysis->now, connected);
		return true;
	}
	if (!expects_reply(&notice))
		return true;
	if (!story) {
		story = analysis_begin(analysis, notice.ipoib ? PROTOCOL_IPOIB : PROTOCOL_IP,
				       notice.kind, &notice.asker, &notice.target);
		story->neighbour = pool_new(story->pool, struct neighbour);
		analysis_bind(analysis, key, story, CLIENT);
	}
	story_draw(story,
		   (struct step){ analysis->now, CLIENT,
				  story->rung_count ? RUNG_REPEAT : RUNG_CONTROL, "request", 0 },
		   "who has %s?", address_text(&notice.target).text);
	mark(&story->neighbour->waiting, analysis->now);
	return true;
}

bool neighbour_take_ipoib(struct analysis *analysis, struct extent payload, bool connected)
{
	struct dissection inner;

	dissect_ipoib(&inner, payload);
	return neighbour_take(analysis, &inner, connected);
}

static bool matters_to_rdma(struct analysis *analysis, const struct story *story)
{
	const struct gid *asker = &story->parties[CLIENT].address;

	return !analysis->result.rdma_packets ||
	       analysis_knows_host(analysis, PROTOCOL_ROCE, asker) ||
	       analysis_knows_host(analysis, PROTOCOL_IWARP, asker);
}

void neighbour_conclude(struct analysis *analysis, struct story *story)
{
	const struct neighbour *neighbour = story->neighbour;
	const struct marks *waiting = &neighbour->waiting;
	const char *question = story->kind == KIND_ARP ? "ARP request" : "neighbour solicitation";
	struct phrase target = story_name(story, SERVER);
	bool overdue = waiting->count > 1 ||
		       (waiting->count && analysis_outlasts(analysis, waiting->last.ns));

	if (story->protocol == PROTOCOL_IP && !(overdue && matters_to_rdma(analysis, story))) {
		story->left_out = true;
	} else if (overdue) {
		story_judge(
			story, OUTCOME_UNANSWERED, "no_reply", *waiting,
			"The %s for %s, sent %s (%s), got no reply. %s", question, target.text,
			in_times(waiting->count).text, in_packets(waiting).text,
			story->protocol == PROTOCOL_IP
				? "Nobody on this link has the address, so RDMA cannot reach it."
				: "Nobody has the address, its owner has not joined the group, or "
				  "the reply waits for a path or a connection.");
	} else if (neighbour->replies.count) {
		story_judge(story, OUTCOME_ANSWERED, "resolved", neighbour->replies,
			    "%s replied to the %s within %s (%s).", target.text, question,
			    in_time(neighbour->slowest_ns).text,
			    in_packets(&neighbour->replies).text);
	} else {
		story_judge(story, OUTCOME_INCOMPLETE, "capture_ends", *waiting,
			    "The capture ends before the reply to the %s (%s) is due.", question,
			    in_packets(waiting).text);
	}
	if (neighbour->repeated.count)
		story_find(story, SEVERITY_WARNING, "request_repeated", neighbour->repeated,
			   "The %s had to be repeated (%s).", question,
			   in_packets(&neighbour->repeated).text);
	if (neighbour->connected_replies.count)
		story_find(
			story, SEVERITY_WARNING, "reply_on_connection",
			neighbour->connected_replies,
			"The ARP reply went over a connection (%s). It must be a datagram, or it "
			"waits whenever that connection does.",
			in_packets(&neighbour->connected_replies).text);
}
