/* What became of a connection's data, in words. A status is that of the requester's completion. */
#include "explain/handshake.h"
#include "explain/transfer_state.h"

struct judged {
	const struct analysis *analysis;
	struct story *story;
	const struct flow *flow;
	struct phrase asker, answerer;
};

static void judge_refusal(const struct judged *j)
{
	static const struct {
		const char *code, *name, *advice;
	} errors[] = {
		{ "unknown_nak", "an error that the specification does not list", "" },
		[NAK_INVALID_REQUEST] = { "invalid_request", "an invalid request",
					  " A send is longer than the receive, the QP does not "
					  "allow the operation, or too many reads are outstanding. "
					  "The "
					  "requester gets status 9 (REM_INV_REQ_ERR)." },
		[NAK_ACCESS] = { "access_error", "a remote access error",
				 " The rkey is wrong or no longer valid, the range is outside its "
				 "region, or the region lacks that right. The requester gets "
				 "status 10 (REM_ACCESS_ERR)." },
		[NAK_OPERATION] = { "operation_error", "a remote operation error",
				    " The fault is the responder's own, such as a bad lkey in its "
				    "receive. The requester gets status 11 (REM_OP_ERR)." },
	};
	const struct flow *flow = j->flow;
	size_t index = flow->refusal_code < ARRAY_SIZE(errors) ? flow->refusal_code : 0;

	story_judge(j->story, OUTCOME_FAILED, errors[index].code, marks_of(flow->refusal),
		    "%s refused %s with a NAK for %s (packet %" PRIu64 ").%s", j->answerer.text,
		    request_text(&flow->refused).text, errors[index].name, flow->refusal.packet,
		    errors[index].advice);
}

static void judge_rnr(const struct judged *j)
{
	const struct flow *flow = j->flow;
	const struct marks *naks = &flow->rnr_naks;
	struct phrase said =
		phrase("%s (%s), asking for a wait of %s", counted(naks->count, "RNR NAK").text,
		       in_packets(naks).text, in_time(rnr_delay_ns(flow->rnr_timer)).text);

	if (flow->stall.packet && !flow->refusal.packet)
		story_judge(
			j->story, OUTCOME_FAILED, "rnr_unresolved", *naks,
			"%s never posted a receive for %s: it sent %s. A sender with a limited "
			"rnr_retry ends with status 13 (RNR_RETRY_EXC_ERR); one with 7 waits for "
			"ever.",
			j->answerer.text, request_text(&flow->stalled).text, said.text);
	else
		story_find(j->story, SEVERITY_WARNING, "rnr_stall", *naks,
			   "%s had no receive posted, which stalled %s for %s in all: it sent %s.",
			   j->answerer.text, j->asker.text, in_time(flow->stalled_ns).text,
			   said.text);
}

/* Gives whether it had anything to say. */
static bool judge_silence(const struct judged *j)
{
	const struct flow *flow = j->flow;
	const struct request *oldest = flow_oldest(flow), *resent = &flow->streak_request;
	const struct marks *streak = &flow->streak;
	unsigned retries = j->story->handshake ? handshake_retry_count(j->story) : RETRIES_AT_MOST;
	bool unacknowledged = oldest && streak->count && resent->sent.packet == oldest->sent.packet;

	if (flow->refusal.packet || flow->stall.packet)
		return false;

	/* A capture of a lossy link may well end just after a retransmission. */
	bool final = streak->count >= MIN_OF(retries, 3) ||
		     analysis_outlasts(j->analysis, streak->last.ns) ||
		     (j->story->handshake && !handshake_is_live(j->story));

	if (unacknowledged && final) {
		story_judge(
			j->story, OUTCOME_FAILED, "never_acknowledged", *streak,
			"%s never acknowledged %s, though it was retransmitted %s in %s (%s). Its "
			"QP is gone or not ready, or the path loses these packets. When the "
			"retries run out, %s gets status 12 (RETRY_EXC_ERR).",
			j->answerer.text, request_text(oldest).text, in_times(streak->count).text,
			in_time(streak->last.ns - oldest->sent.ns).text, in_packets(streak).text,
			j->asker.text);
		return true;
	}
	if (!unacknowledged && streak->count >= MAX_OF(retries, 2) && !flow->moved_on) {
		story_judge(
			j->story, OUTCOME_FAILED, "acknowledgements_lost", *streak,
			"%s retransmitted PSN %" PRIu32 " %s (%s) although %s acknowledged it, so "
			"the acknowledgements do not arrive. That uses up the retries, which gives "
			"status 12 (RETRY_EXC_ERR).",
			j->asker.text, resent->psn, in_times(streak->count).text,
			in_packets(streak).text, j->answerer.text);
		return true;
	}
	if (oldest && oldest->wants_ack && analysis_outlasts(j->analysis, flow->last_request.ns))
		story_find(j->story, SEVERITY_WARNING, "unacknowledged", marks_of(oldest->sent),
			   "The capture has no acknowledgement of %s%s.", request_text(oldest).text,
			   flow->answered ? ""
					  : " or of any other; it may hold one direction only");
	return false;
}

static void find_losses(const struct judged *j)
{
	const struct flow *flow = j->flow;
	struct phrase causes = { "" };

	if (flow->sequence_naks.count)
		phrase_add(&causes, "%s for a missing PSN (%s)",
			   counted(flow->sequence_naks.count, "NAK").text,
			   in_packets(&flow->sequence_naks).text);
	if (flow->timeouts.count)
		phrase_add(&causes, "%s with no answer (%s)",
			   counted(flow->timeouts.count, "timeout").text,
			   in_packets(&flow->timeouts).text);
	if (flow->resent.count)
		story_find(j->story, SEVERITY_WARNING, "retransmission", flow->resent,
			   "%s retransmitted %s, so packets are being lost: %s.", j->asker.text,
			   counted(flow->resent.count, "packet").text,
			   *causes.text ? causes.text : in_packets(&flow->resent).text);
	else if (flow->sequence_naks.count)
		story_find(j->story, SEVERITY_WARNING, "out_of_sequence", flow->sequence_naks,
			   "%s sent %s, and the capture has no retransmission.", j->answerer.text,
			   causes.text);
	else if (flow->skips.count)
		story_find(j->story, SEVERITY_WARNING, "gap", flow->skips,
			   "The PSNs of %s skip ahead %s (%s): packets were lost or reordered on "
			   "their way here, or the capture missed them.",
			   j->asker.text, in_times(flow->skips.count).text,
			   in_packets(&flow->skips).text);
}

void transfer_conclude(struct analysis *analysis, struct story *story)
{
	struct judged sides[SIDES];

	for (enum side side = CLIENT; side < SIDES; side++) {
		sides[side] =
			(struct judged){ analysis, story, &story->transfer->flows[side],
					 story_name(story, side), story_name(story, other(side)) };
		/* Before anything else: a NAK stops both directions, so it is the cause. */
		if (sides[side].flow->refusal.packet)
			judge_refusal(&sides[side]);
	}
	for (const struct judged *j = sides; j < sides + SIDES; j++) {
		const struct flow *flow = j->flow;

		if (flow->rnr_naks.count)
			judge_rnr(j);
		if (!judge_silence(j) || flow->timeouts.count > flow->streak.count ||
		    flow->sequence_naks.count)
			find_losses(j);
		if (flow->duplicates.count)
			story_find(
				story, SEVERITY_WARNING, "duplicate", flow->duplicates,
				"%s of %s came twice in a row (%s); a receiver ignores the copy.",
				counted(flow->duplicates.count, "packet").text, j->asker.text,
				in_packets(&flow->duplicates).text);
	}
}
