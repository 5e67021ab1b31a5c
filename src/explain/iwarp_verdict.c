/* What became of an iWARP connection, in words. */
#include "explain/iwarp_state.h"

static struct phrase name_of(const struct iwarp *iwarp, enum side side)
{
	return story_name(iwarp->story, iwarp_side(iwarp, side));
}

/* The first FIN or RST. */
struct ending {
	struct moment moment;
	enum side by;
	bool reset;
};

static struct ending ending_of(const struct tcp_flow *flow)
{
	struct ending ending = { flow->reset, flow->resetter, true };

	for (enum side side = CLIENT; side < SIDES; side++) {
		struct moment fin = flow->halves[side].fin;

		if (fin.packet && (!ending.moment.packet || fin.packet < ending.moment.packet))
			ending = (struct ending){ fin, side, false };
	}
	return ending;
}

static struct phrase refused_text(const struct terminate *terminate)
{
	const struct ddp_header *segment = &terminate->segment;
	const struct rdmap_read_request *read = &terminate->request;

	if (terminate->has_request)
		return phrase(" It refused a Read of %s at %#" PRIx64 ", STag %#" PRIx32 ".",
			      in_bytes(read->size).text, read->source_offset, read->source_stag);
	if (terminate->has_segment && segment->tagged)
		return phrase(" It refused a %s at %#" PRIx64 ", STag %#" PRIx32 ".",
			      rdmap_label(segment->opcode), segment->offset, segment->stag);
	if (terminate->has_segment)
		return phrase(" It refused %s number %" PRIu32 ".", rdmap_label(segment->opcode),
			      segment->msn);
	return phrase("%s", "");
}

static void judge_terminate(const struct iwarp *iwarp)
{
	enum terminate_cause cause = iwarp->terminate.cause;
	struct phrase why =
		phrase("%s (layer %u, type %u, code %u)", terminate_cause_text(cause),
		       terminate_layer(cause), terminate_type(cause), terminate_code(cause));

	story_judge(iwarp->story, OUTCOME_FAILED, "terminated", marks_of(iwarp->terminated),
		    "%s ended it with a Terminate (packet %" PRIu64 "): %s.%s",
		    name_of(iwarp, iwarp->terminator).text, iwarp->terminated.packet,
		    iwarp->has_cause ? why.text : "the snap length cut the cause off",
		    refused_text(&iwarp->terminate).text);
}

static void judge_unanswered(const struct analysis *analysis, const struct iwarp *iwarp,
			     struct ending ending)
{
	struct story *story = iwarp->story;
	struct marks marks = marks_of(ending.moment.packet ? ending.moment : iwarp->request);
	struct phrase how =
		phrase("%s the connection (packet %" PRIu64 ") %s after the MPA request",
		       ending.reset ? "reset" : "closed", ending.moment.packet,
		       in_time(ending.moment.ns - iwarp->request.ns).text);

	if (ending.moment.packet && iwarp_side(iwarp, ending.by) == SERVER)
		story_judge(
			story, OUTCOME_REFUSED, "closed_before_reply", marks,
			"The server %s, with no reply. Its program ended or dropped the request, "
			"its backlog is full, or it does not speak this MPA.",
			how.text);
	else if (ending.moment.packet)
		story_judge(story, OUTCOME_ABANDONED, "gave_up", marks,
			    "The client %s, which the server had not answered.", how.text);
	else if (analysis_outlasts(analysis, iwarp->request.ns))
		story_judge(
			story, OUTCOME_UNANSWERED, "mpa_req_unanswered", marks,
			"The server never answered the MPA request (%s): its application neither "
			"accepted nor rejected it.",
			in_packets(&marks).text);
	else
		story_judge(story, OUTCOME_INCOMPLETE, "capture_ends", marks,
			    "The capture ends before the answer to the MPA request (%s) is due.",
			    in_packets(&marks).text);
}

static bool carried_fpdus(const struct iwarp *iwarp)
{
	return iwarp->directions[CLIENT].deframer.position ||
	       iwarp->directions[SERVER].deframer.position;
}

static void judge(const struct analysis *analysis, const struct tcp_flow *flow)
{
	const struct iwarp *iwarp = flow->iwarp;
	struct story *story = iwarp->story;
	struct ending ending = ending_of(flow);
	struct marks end = marks_of(ending.moment);
	struct phrase opening =
		iwarp->request.packet && iwarp->reply.packet
			? phrase("Established in %s",
				 in_time(iwarp->reply.ns - story->first.ns).text)
			: phrase("The capture %s", story->roles_known ? "lacks part of the set-up"
								      : "begins in mid-connection");

	if (iwarp->rejected)
		story_judge(
			story, OUTCOME_REFUSED, "rejected_by_application", marks_of(iwarp->reply),
			"The application of the server rejected it%s%s (MPA reply, packet %" PRIu64
			").",
			*iwarp->reply_data ? ", with " : "", iwarp->reply_data,
			iwarp->reply.packet);
	else if (iwarp->bad_reply.packet)
		story_judge(story, OUTCOME_FAILED, "not_iwarp", marks_of(iwarp->bad_reply),
			    "The server's answer (packet %" PRIu64
			    ") is no MPA reply, so something "
			    "other than iWARP listens on that port.",
			    iwarp->bad_reply.packet);
	else if (iwarp->terminated.packet)
		judge_terminate(iwarp);
	else if (iwarp->request.packet && !carried_fpdus(iwarp) &&
		 (!iwarp->reply.packet ||
		  (ending.moment.packet && ending.moment.packet < iwarp->reply.packet)))
		judge_unanswered(analysis, iwarp, ending);
	else if (!ending.moment.packet)
		story_judge(story, OUTCOME_OPEN, "established", marks_of(iwarp->reply),
			    "%s; still open when the capture ends.", opening.text);
	else if (ending.reset)
		story_judge(
			story, OUTCOME_FAILED, "reset", end,
			"%s; %s reset the connection (%s), so its QP failed or was destroyed, or "
			"its program died.",
			opening.text, name_of(iwarp, ending.by).text, in_packets(&end).text);
	else
		story_judge(story, OUTCOME_CLOSED, "disconnected", end,
			    "%s; %s disconnected (FIN, %s).", opening.text,
			    name_of(iwarp, ending.by).text, in_packets(&end).text);
}

static void warn(struct story *story, const char *code, const struct marks *marks,
		 const struct phrase *who, const char *what, const char *meaning)
{
	if (marks->count)
		story_find(story, SEVERITY_WARNING, code, *marks, "%s %s %s (%s)%s.", who->text,
			   what, in_times(marks->count).text, in_packets(marks).text, meaning);
}

static void find_troubles(const struct analysis *analysis, const struct tcp_flow *flow,
			  enum side side)
{
	const struct iwarp *iwarp = flow->iwarp;
	const struct direction *direction = &iwarp->directions[side];
	const struct tcp_half *half = &flow->halves[side];
	struct story *story = iwarp->story;
	struct phrase who = name_of(iwarp, side);
	bool all_seen = !direction->lost.count && !iwarp->directions[other(side)].lost.count &&
			!iwarp->terminated.packet && iwarp->reply.packet;

	warn(story, "retransmission", &half->resent, &who, "retransmitted a TCP segment",
	     ", so packets are being lost");
	warn(story, "zero_window", &half->full_window, &who, "closed its TCP window",
	     ": it does not take data as fast as it comes");
	warn(story, "damaged", &direction->wrong_crcs, &who, "sent an FPDU with a wrong CRC", "");
	warn(story, "not_fpdu", &direction->nonsense, &who, "sent bytes that are no FPDU", "");
	warn(story, "gap", &half->missed, &who, "sent bytes that the capture lacks",
	     ", so the counts are too low");
	if (direction->lost.count && !half->missed.count && !direction->nonsense.count)
		story_find(story, SEVERITY_OK, "headers_cut", direction->lost,
			   "The snap length hides FPDUs of %s (%s), so the counts are too low.",
			   who.text, in_packets(&direction->lost).text);
	if (all_seen && half->fin.packet &&
	    (direction->inside_message || deframer_is_inside(&direction->deframer)))
		story_find(story, SEVERITY_WARNING, "closed_in_message", marks_of(half->fin),
			   "%s closed in the middle of a message (packet %" PRIu64 ").", who.text,
			   half->fin.packet);
	if (all_seen && direction->open_reads &&
	    (ending_of(flow).moment.packet || analysis_outlasts(analysis, flow->last.ns)))
		story_find(
			story, SEVERITY_WARNING, "read_unanswered", marks_of(direction->last_read),
			"%s got no response to %s (the last in packet %" PRIu64 ").", who.text,
			counted(direction->open_reads, "Read").text, direction->last_read.packet);
}

static void name_service(struct story *story)
{
	if (story->roles_known)
		story->service = pool_print(story->pool, "port %u", story->parties[SERVER].port);
}

bool iwarp_conclude(struct analysis *analysis, struct tcp_flow *flow)
{
	struct story *story = flow->iwarp ? flow->iwarp->story : NULL;

	if (!story) {
		if (flow->iwarp && flow->iwarp->cut_short && !flow->halves[CLIENT].missed.count &&
		    !flow->halves[SERVER].missed.count)
			mark(&analysis->cut, flow->last);
		return false;
	}
	analysis->result.rdma_packets += flow->packets;
	story_touch(story, flow->last);
	name_service(story);
	judge(analysis, flow);
	if (flow->syns.count > 1)
		story_find(story, SEVERITY_WARNING, "syn_repeated", flow->syns,
			   "The SYN had to be repeated (%s): it was lost, or the backlog was full.",
			   in_packets(&flow->syns).text);
	find_troubles(analysis, flow, CLIENT);
	find_troubles(analysis, flow, SERVER);
	return true;
}

void iwarp_conclude_silent(struct analysis *analysis, struct tcp_flow *flow)
{
	static const char doubt[] = "Only TCP was spoken, so this need not have been iWARP.";
	struct story *story = iwarp_begin(analysis, flow, false);
	struct ending ending = ending_of(flow);
	struct marks end = marks_of(ending.moment);

	analysis->result.rdma_packets += flow->packets;
	name_service(story);
	if (ending.moment.packet)
		story_draw(story,
			   (struct step){ ending.moment, ending.by,
					  ending.reset ? RUNG_FAILURE : RUNG_CONTROL,
					  ending.reset ? "RST" : "FIN", 0 },
			   "%s", "");
	story_touch(story, flow->last);
	if (ending.moment.packet && !flow->accepted.packet && ending.by == SERVER)
		story_judge(story, OUTCOME_REFUSED, "no_listener", end,
			    "The server refused it: nobody listens on %s (TCP reset, %s). %s",
			    story->service, in_packets(&end).text, doubt);
	else if (ending.moment.packet)
		story_judge(story, OUTCOME_ABANDONED, "no_request", end,
			    "%s ended the connection before any MPA request (%s). %s",
			    story_name(story, ending.by).text, in_packets(&end).text, doubt);
	else if (!flow->accepted.packet &&
		 (flow->syns.count > 1 || analysis_outlasts(analysis, flow->last.ns)))
		story_judge(
			story, OUTCOME_UNANSWERED, "syn_unanswered", flow->syns,
			"The server never answered the SYN, sent %s (%s): the host is down, or a "
			"firewall drops it. %s",
			in_times(flow->syns.count).text, in_packets(&flow->syns).text, doubt);
	else
		story_judge(story, OUTCOME_INCOMPLETE, "capture_ends", flow->syns,
			    "The capture ends before any MPA request. %s", doubt);
}
