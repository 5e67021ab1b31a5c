/* What became of a request to the connection manager, in words. */
#include "explain/handshake_state.h"

static struct marks copies(const struct story *story, enum cm_mad_kind kind, enum side from)
{
	const struct message *message = handshake_message(story, kind, from);

	return message ? message->sent : (struct marks){ 0 };
}

/* "sent 16 times in 65 s (packets 8, 9, 10 ... 23)". */
static struct phrase sending(const struct marks *sent)
{
	if (sent->count == 1)
		return phrase("sent once (%s)", in_packets(sent).text);
	return phrase("sent %s in %s (%s)", in_times(sent->count).text,
		      in_time(sent->last.ns - sent->first_ns).text, in_packets(sent).text);
}

static bool is_overdue(const struct analysis *analysis, const struct marks *sent)
{
	return sent->count > 1 || analysis_outlasts(analysis, sent->last.ns);
}

static void mark_all_lost(struct story *story, const struct marks *sent)
{
	for (uint64_t i = 0; i < MIN_OF(sent->count, MARKS_KEPT); i++)
		story_mark_lost(story, sent->packets[i]);
}

static const char *service_of(const struct story *story)
{
	return story->service ? story->service : "that service";
}

static void judge_stale(struct story *story, const struct refusal *refusal)
{
	enum side accused = other(refusal->from);
	const struct story *earlier = story->handshake->predecessors[accused];
	struct marks marks = marks_of(refusal->sent);
	struct phrase opening = phrase("%s refused it as stale (REJ reason 10, packet %" PRIu64 ")",
				       story_name(story, refusal->from).text, refusal->sent.packet);

	if (refusal->of_repeat)
		story_judge(
			story, OUTCOME_REFUSED, "duplicate_taken_for_stale", marks,
			"%s, but only after the same REQ had come again. Unless it has an older "
			"connection to that QP, it took a duplicate for a stale connection, which "
			"is a fault of its connection manager.",
			opening.text);
	else
		story_judge(
			story, OUTCOME_REFUSED, "stale", marks,
			"%s: it still has %s to the same QP number, so %s restarted or reused the "
			"QP without disconnecting. A new attempt succeeds once that one is closed.",
			opening.text,
			earlier ? phrase("connection %" PRIu64, earlier->number).text
				: "a connection",
			story_name(story, accused).text);
}

static void judge_refusal(struct story *story, const struct refusal *refusal)
{
	bool sidr = story->kind == KIND_SIDR;
	unsigned reason = refusal->reason;
	struct marks marks = marks_of(refusal->sent);
	struct phrase who = story_name(story, refusal->from);
	struct phrase proof =
		phrase("%s %u, packet %" PRIu64, sidr ? "SIDR_REP status" : "REJ reason", reason,
		       refusal->sent.packet);

	if (!refusal->has_reason && !sidr)
		story_judge(story, OUTCOME_REFUSED, "rejected", marks,
			    "%s refused it (REJ, %s); the snap length cut the reason off.",
			    who.text, in_packets(&marks).text);
	else if (reason == (sidr ? CM_SIDR_UNSUPPORTED : CM_REJ_INVALID_SERVICE_ID))
		story_judge(story, OUTCOME_REFUSED, "no_listener", marks,
			    "%s refused it: nobody listens on %s (%s%s).", who.text,
			    service_of(story), sidr ? "" : "invalid service id: ", proof.text);
	else if (reason == (sidr ? CM_SIDR_REJECT : CM_REJ_CONSUMER))
		story_judge(story, OUTCOME_REFUSED, "rejected_by_application", marks,
			    "The application of %s rejected it%s%s (%s).", who.text,
			    *refusal->private_data ? ", with " : ", or ended without accepting",
			    refusal->private_data, proof.text);
	else if (!sidr && reason == CM_REJ_STALE)
		judge_stale(story, refusal);
	else if (!sidr && reason == CM_REJ_TIMEOUT)
		story_judge(story, OUTCOME_ABANDONED, "gave_up", marks,
			    "%s gave up after %s, or its program ended (%s).", who.text,
			    in_time(refusal->sent.ns - story->first.ns).text, proof.text);
	else
		story_judge(story, OUTCOME_REFUSED, "rejected", marks, "%s refused it: %s (%s).",
			    who.text,
			    sidr ? cm_sidr_status_name(reason) : cm_rej_reason_name(reason),
			    proof.text);
}

static bool is_established(const struct story *story)
{
	return handshake_message(story, CM_MAD_RTU, CLIENT) || story->transfer ||
	       handshake_message(story, CM_MAD_DREQ, CLIENT);
}

static void judge_unanswered(const struct analysis *analysis, struct story *story,
			     const struct message *message, const char *code, const char *advice)
{
	const struct marks *sent = &message->sent;
	const char *name = cm_mad_name(message->kind);
	struct marks mra = copies(story, CM_MAD_MRA, other(message->from));
	struct phrase peer = story_name(story, other(message->from));

	if (!is_overdue(analysis, sent)) {
		story_judge(story, OUTCOME_INCOMPLETE, "capture_ends", *sent,
			    "The capture ends before the answer to the %s (%s) is due.", name,
			    in_packets(sent).text);
	} else if (mra.count && message->kind != CM_MAD_DREQ) {
		story_judge(story, OUTCOME_UNANSWERED, "application_silent", *sent,
			    "%s has the %s and asked for time (MRA, %s), but its application never "
			    "accepted or rejected it.",
			    peer.text, name, in_packets(&mra).text);
	} else {
		mark_all_lost(story, sent);
		story_judge(story, OUTCOME_UNANSWERED, code, *sent,
			    "%s never answered the %s, %s. %s", peer.text, name, sending(sent).text,
			    advice);
	}
}

static void find_repeats(struct story *story, const struct message *message)
{
	static const struct {
		enum cm_mad_kind answer;
		const char *repeated, *unheard;
	} asking[CM_MAD_KINDS] = {
		[CM_MAD_REQ] = { CM_MAD_REP, "req_repeated", "rep_lost" },
		[CM_MAD_REP] = { CM_MAD_RTU, "rep_repeated", "rtu_lost" },
		[CM_MAD_DREQ] = { CM_MAD_DREP, "dreq_repeated", "drep_lost" },
		[CM_MAD_LAP] = { CM_MAD_APR, "lap_repeated", "apr_lost" },
		[CM_MAD_SIDR_REQ] = { CM_MAD_SIDR_REP, "sidr_req_repeated", "sidr_rep_lost" },
	};
	const struct marks *sent = &message->sent;
	const char *name = cm_mad_name(message->kind);
	enum side peer = other(message->from);
	struct phrase sender = story_name(story, message->from);
	const struct message *answer = handshake_message(story, asking[message->kind].answer, peer);
	const struct message *rej = handshake_message(story, CM_MAD_REJ, peer);
	struct marks mra = copies(story, CM_MAD_MRA, peer);

	if (message->duplicates.count)
		story_find(story, SEVERITY_WARNING, "duplicate", message->duplicates,
			   "The %s of packet %" PRIu64 " came again as a duplicate (%s).", name,
			   sent->packets[0], in_packets(&message->duplicates).text);
	if (sent->count < 2 || !asking[message->kind].repeated || !(answer || rej))
		return;

	bool refused = !answer || (rej && rej->sent.packets[0] == message->unheard_answer);

	if (message->unheard_answer) {
		story_find(story, SEVERITY_WARNING,
			   refused ? "rej_lost" : asking[message->kind].unheard, *sent,
			   "The %s of packet %" PRIu64
			   " was lost or late, so %s repeated its %s: %s.",
			   cm_mad_name(refused ? CM_MAD_REJ : answer->kind),
			   message->unheard_answer, sender.text, name, sending(sent).text);
	} else if (mra.count && message->kind != CM_MAD_DREQ) {
		story_find(
			story, SEVERITY_WARNING, "slow_application", *sent,
			"The application of %s was slow to answer the %s, which was repeated until "
			"an MRA (%s) asked for time.",
			story_name(story, peer).text, name, in_packets(&mra).text);
	} else {
		story_mark_lost(story, sent->packets[0]);
		story_find(story, SEVERITY_WARNING, asking[message->kind].repeated, *sent,
			   "The %s of packet %" PRIu64
			   " got no answer, so it or its answer was lost, "
			   "and %s repeated it: %s.",
			   name, sent->packets[0], sender.text, sending(sent).text);
	}
}

static void find_oddities(struct story *story)
{
	const struct handshake *handshake = story->handshake;
	const struct refusal *earlier = &handshake->earlier_refusal;

	for (uint32_t i = 0; i < handshake->message_count; i++)
		find_repeats(story, &handshake->messages[i]);
	if (handshake->data_before_rtu) {
		struct marks rtu = copies(story, CM_MAD_RTU, CLIENT);

		story_find(story, SEVERITY_OK, "data_before_rtu", rtu,
			   "Data overtook the RTU (packet %" PRIu64 "), which is allowed.",
			   rtu.packets[0]);
	}
	if (handshake->ghost.count)
		story_find(story, SEVERITY_WARNING, "duplicate_taken_for_new", handshake->ghost,
			   "The server did not know a late copy of the REQ, and took it for a new "
			   "request (%s).",
			   in_packets(&handshake->ghost).text);
	if (earlier->sent.packet)
		story_find(story, SEVERITY_WARNING, "refused_at_first", marks_of(earlier->sent),
			   "The server refused the REQ at first (%s, packet %" PRIu64
			   "), and accepted it when it came again.",
			   cm_rej_reason_name(earlier->reason), earlier->sent.packet);
}

void handshake_conclude_setup(struct analysis *analysis, struct story *story)
{
	const struct refusal *refusal = &story->handshake->refusal;
	bool sidr = story->kind == KIND_SIDR;
	const struct message *req =
		handshake_message(story, sidr ? CM_MAD_SIDR_REQ : CM_MAD_REQ, CLIENT);
	const struct message *rep =
		handshake_message(story, sidr ? CM_MAD_SIDR_REP : CM_MAD_REP, SERVER);
	const struct message *rtu = handshake_message(story, CM_MAD_RTU, CLIENT);
	bool gave_up = refusal->sent.packet && refusal->reason == CM_REJ_TIMEOUT && !sidr;
	unsigned attempts = story->handshake->cm_retries + 1U;

	if (refusal->sent.packet && !(gave_up && !rep && req && req->sent.count > 1))
		judge_refusal(story, refusal);
	else if (req && !rep && !is_established(story))
		judge_unanswered(analysis, story, req,
				 sidr ? "sidr_req_unanswered" : "req_unanswered",
				 story->protocol == PROTOCOL_ROCE
					 ? "The host is down or has no RDMA, or UDP port 4791 is "
					   "blocked. The client ends with UNREACHABLE."
					 : "The port is down, or the LID or P_Key is wrong. The "
					   "client ends with UNREACHABLE.");
	else if (rep && !sidr && !is_established(story))
		judge_unanswered(analysis, story, rep, "rep_unanswered",
				 "The client is gone, or the REP or the RTU is lost each time.");
	else if (rep && rtu && !story->transfer && story->handshake->has_terms && attempts > 1 &&
		 rep->sent.count >= attempts)
		story_judge(
			story, OUTCOME_FAILED, "rtu_never_arrived", rep->sent,
			"The client sent an RTU, but the server went on repeating its REP, %s. So "
			"no RTU arrived, and only the client takes the connection for established.",
			sending(&rep->sent).text);
	find_oddities(story);
}

/* "Established in 21 ms". */
static struct phrase opening(const struct story *story)
{
	struct marks req = copies(story, CM_MAD_REQ, CLIENT),
		     rtu = copies(story, CM_MAD_RTU, CLIENT);

	if (req.count && rtu.count)
		return phrase("Established in %s", in_time(rtu.last.ns - req.first_ns).text);
	return phrase(req.count ? "Established with no RTU in the capture"
				: "The capture begins in mid-connection");
}

void handshake_conclude_teardown(struct analysis *analysis, struct story *story)
{
	const struct message *dreq = NULL, *drep = NULL;

	if (story->kind == KIND_SIDR)
		return;
	for (uint32_t i = story->handshake->message_count; i-- > 0;) {
		const struct message *message = &story->handshake->messages[i];

		dreq = message->kind == CM_MAD_DREQ ? message : dreq;
		drep = message->kind == CM_MAD_DREP ? message : drep;
	}
	if (drep) {
		enum side closer = dreq ? dreq->from : other(drep->from);
		struct marks marks = { 0 };

		if (dreq)
			mark(&marks, (struct moment){ dreq->sent.packets[0], dreq->sent.first_ns });
		mark(&marks, drep->sent.last);
		story_judge(story, OUTCOME_CLOSED, "disconnected", marks,
			    "%s; %s disconnected (%s).", opening(story).text,
			    handshake_message(story, CM_MAD_DREQ, other(closer))
				    ? "both sides"
				    : story_name(story, closer).text,
			    in_packets(&marks).text);
	} else if (dreq) {
		judge_unanswered(
			analysis, story, dreq, "dreq_unanswered",
			"The DREQ or the DREP is lost, or the peer is gone or never calls "
			"rdma_disconnect. The sender gets DISCONNECTED only when its retries "
			"run out.");
	} else {
		story_judge(story, OUTCOME_OPEN, "established", copies(story, CM_MAD_RTU, CLIENT),
			    "%s; still open when the capture ends.", opening(story).text);
	}
}
