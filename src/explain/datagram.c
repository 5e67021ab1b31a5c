#include "explain/datagram.h"

#include "explain/handshake.h"
#include "explain/neighbour.h"

static struct binding find_service(struct analysis *analysis, const struct ib_packet *packet)
{
	struct binding binding =
		analysis_find(analysis, key_of(TOPIC_SERVICE_QP, packet->source,
					       packet->destination, packet->header.dest_qpn));

	if (binding.target)
		return binding;
	binding = analysis_find(analysis, key_of(TOPIC_SERVICE_QP, packet->destination,
						 packet->source, packet->header.source_qpn));
	return (struct binding){ binding.target, SERVER };
}

static struct binding find_exchange(struct analysis *analysis, const struct ib_packet *packet)
{
	uint64_t from = packet->header.source_qpn, to = packet->header.dest_qpn;
	struct key key =
		key_of(TOPIC_DATAGRAMS, packet->source, packet->destination, from << 32 | to);
	struct binding binding = analysis_find(analysis, key);
	struct story *story;

	if (binding.target)
		return binding;
	story = analysis_begin(analysis, packet->protocol, KIND_UD, packet->source,
			       packet->destination);
	story->parties[SERVER].qpn = packet->header.dest_qpn;
	story->parties[SERVER].has_qpn = !gid_is_multicast(packet->destination);
	analysis_bind(analysis,
		      key_of(TOPIC_DATAGRAMS, packet->destination, packet->source, to << 32 | from),
		      story, SERVER);
	analysis_bind(analysis, key, story, CLIENT);
	return (struct binding){ story, CLIENT };
}

void datagram_take(struct analysis *analysis, const struct ib_packet *packet)
{
	if (packet->protocol == PROTOCOL_IB &&
	    neighbour_take_ipoib(analysis, packet->payload, false))
		return;

	struct binding binding = find_service(analysis, packet);

	if (!binding.target)
		binding = find_exchange(analysis, packet);

	struct story *story = binding.target;
	struct party *sender = &story->parties[binding.side];

	sender->qpn = packet->header.source_qpn;
	sender->has_qpn = true;
	story_draw(story, (struct step){ analysis->now, binding.side, RUNG_DATA, "datagram", 0 },
		   "%s", story_is_summing(story) ? "" : in_bytes(packet->payload.length).text);
	story_count(story, binding.side, WORK_SEND, 1, packet->payload.length);
	if (story->handshake && binding.side == CLIENT &&
	    packet->header.qkey != handshake_qkey(story))
		mark(&story->wrong_qkey, analysis->now);
}

void datagram_conclude(struct story *story)
{
	const struct tally *tally = &story->tally;
	struct phrase datagrams =
		counted(tally->messages[CLIENT][WORK_SEND] + tally->messages[SERVER][WORK_SEND],
			"datagram");

	if (story->wrong_qkey.count)
		story_judge(story, OUTCOME_FAILED, "wrong_qkey", story->wrong_qkey,
			    "The client sent %s with another Q_Key than the server's %#" PRIx32
			    " (%s), which a receiver drops in silence.",
			    counted(story->wrong_qkey.count, "datagram").text,
			    handshake_qkey(story), in_packets(&story->wrong_qkey).text);
	if (story->handshake)
		story_judge(story, OUTCOME_ANSWERED, "resolved", (struct marks){ 0 },
			    "The server named its QP, and %s followed.", datagrams.text);
	else
		story_judge(story, OUTCOME_OPEN, "datagrams", (struct marks){ 0 },
			    "%s. Nothing acknowledges one, so a capture cannot tell if it arrived.",
			    datagrams.text);
}
