#include "explain/queries.h"

#include "wire/rmpp.h"
#include "wire/sa.h"

enum { MOST_PENDING = 64 };

struct query {
	uint64_t tid;
	const char *label;
	char *subject; /* "the path to fe80::1" */
	struct marks sent;
};

struct queries {
	struct query *pending;
	uint32_t pending_count;
	uint64_t answered;
	struct marks repeats, refusals, unfollowed;
	const char *first_refusal;
};

static const char *label_of(const struct mad_header *header)
{
	if (header->attribute == SA_PATH_RECORD)
		return "path query";
	if (header->attribute != SA_MEMBER_RECORD)
		return "query";
	return header->method == MAD_METHOD_SET	     ? "join"
	       : header->method == MAD_METHOD_DELETE ? "leave"
						     : "group query";
}

static struct phrase subject_of(const struct mad_header *header, struct extent mad)
{
	const uint8_t *data = extent_after(mad, SA_DATA_OFFSET).bytes;

	if (mad.captured == MAD_SIZE && header->attribute == SA_PATH_RECORD) {
		struct path_record path = path_record_decode(data);

		return gid_is_zero(&path.dgid) ? phrase("LID %u", path.dlid)
					       : address_text(&path.dgid);
	}
	if (mad.captured == MAD_SIZE && header->attribute == SA_MEMBER_RECORD) {
		struct member_record member = member_record_decode(data);

		return address_text(&member.mgid);
	}
	return phrase("attribute %#x", header->attribute);
}

static struct phrase status_text(uint16_t status)
{
	static const char *const names[] = {
		[SA_STATUS_NO_RESOURCES >> 8] = "no resources",
		[SA_STATUS_INVALID >> 8] = "invalid request",
		[SA_STATUS_NO_RECORDS >> 8] = "no such record",
		[SA_STATUS_TOO_MANY_RECORDS >> 8] = "too many records",
		[SA_STATUS_INVALID_GID >> 8] = "invalid GID",
		[SA_STATUS_TOO_FEW_COMPONENTS >> 8] = "too few components",
	};
	size_t code = status >> 8;

	return phrase("%s, status %#x",
		      code && code < ARRAY_SIZE(names) ? names[code]
		      : status & MAD_STATUS_BUSY       ? "busy"
						       : "not supported",
		      status);
}

static struct query *find_pending(const struct queries *queries, uint64_t tid)
{
	for (uint32_t i = 0; i < queries->pending_count; i++)
		if (queries->pending[i].tid == tid)
			return &queries->pending[i];
	return NULL;
}

static void take_query(struct story *story, const struct mad_header *header, struct extent mad,
		       struct moment now)
{
	struct queries *queries = story->queries;
	struct query *query = find_pending(queries, header->tid);
	struct step step = { now, CLIENT, RUNG_DATA, label_of(header), (uint32_t)header->tid };

	if (query) {
		step.role = RUNG_TROUBLE;
		story_draw(story, step, "again after %s",
			   in_time(now.ns - query->sent.last.ns).text);
		mark(&query->sent, now);
		return;
	}

	struct phrase subject = subject_of(header, mad);

	story_draw(story, step, "for %s", subject.text);
	if (queries->pending_count == MOST_PENDING) {
		mark(&queries->unfollowed, now);
		return;
	}
	queries->pending =
		pool_grow(story->pool, queries->pending, queries->pending_count, sizeof *query);
	queries->pending[queries->pending_count++] =
		(struct query){ header->tid, step.label,
				pool_print(story->pool, "%s", subject.text), marks_of(now) };
}

static void take_answer(struct story *story, const struct mad_header *header, struct moment now)
{
	struct queries *queries = story->queries;
	struct query *query = find_pending(queries, header->tid);

	if (!query) {
		story_draw(story, (struct step){ now, SERVER, RUNG_DATA, "answer", 0 }, "%s", "");
		return;
	}
	story_draw(story,
		   (struct step){ now, SERVER, header->status ? RUNG_TROUBLE : RUNG_DATA,
				  header->status ? "refusal" : "answer", (uint32_t)header->tid },
		   "%s", header->status ? status_text(header->status).text : "");
	queries->answered++;
	if (query->sent.count > 1)
		mark(&queries->repeats, query->sent.last);
	if (header->status && !queries->refusals.count)
		queries->first_refusal = pool_print(
			story->pool, "the %s for %s (packet %" PRIu64 "): %s", query->label,
			query->subject, query->sent.packets[0], status_text(header->status).text);
	if (header->status)
		mark(&queries->refusals, now);
	pool_free(story->pool, query->subject);
	queries->pending_count--;
	memmove(query, query + 1,
		(size_t)(queries->pending + queries->pending_count - query) * sizeof *query);
}

void queries_take(struct analysis *analysis, const struct ib_packet *packet,
		  const struct mad_header *header)
{
	struct extent mad = packet->payload;
	bool answers = mad_is_response(header);
	const struct gid *asker = answers ? packet->destination : packet->source;
	const struct gid *administrator = answers ? packet->source : packet->destination;
	struct key key = key_of(TOPIC_QUERIES, asker, administrator, 0);
	struct story *story = analysis_find(analysis, key).target;

	/* Neither the administrator's own reports nor the acknowledgements of a long answer ask. */
	if ((header->method & ~MAD_METHOD_RESPONSE) == MAD_METHOD_REPORT ||
	    (mad.captured >= RMPP_HEADER_END && rmpp_is_active(mad.bytes) &&
	     rmpp_header_decode(mad.bytes + MAD_HEADER_SIZE).type != RMPP_DATA))
		return;
	if (!story) {
		story = analysis_begin(analysis, packet->protocol, KIND_SA, asker, administrator);
		story->queries = pool_new(story->pool, struct queries);
		analysis_bind(analysis, key, story, CLIENT);
	}
	if (answers)
		take_answer(story, header, analysis->now);
	else
		take_query(story, header, mad, analysis->now);
}

void queries_conclude(struct analysis *analysis, struct story *story)
{
	const struct queries *queries = story->queries;
	const struct query *oldest = queries->pending_count ? queries->pending : NULL;

	if (oldest && (oldest->sent.count > 1 || analysis_outlasts(analysis, oldest->sent.last.ns)))
		story_judge(
			story, OUTCOME_UNANSWERED, "query_unanswered", oldest->sent,
			"The subnet administrator never answered the %s for %s, sent %s (%s). No "
			"subnet manager runs at %s, or the packets are lost.",
			oldest->label, oldest->subject, in_times(oldest->sent.count).text,
			in_packets(&oldest->sent).text, story_name(story, SERVER).text);
	if (queries->refusals.count)
		story_judge(story, OUTCOME_REFUSED, "query_refused", queries->refusals,
			    "The subnet administrator refused %s (%s).", queries->first_refusal,
			    in_packets(&queries->refusals).text);
	if (oldest && !queries->answered)
		story_judge(story, OUTCOME_INCOMPLETE, "capture_ends", oldest->sent,
			    "The capture ends before the answer to the %s (%s) is due.",
			    oldest->label, in_packets(&oldest->sent).text);
	story_judge(story, OUTCOME_ANSWERED, "answered", (struct marks){ 0 },
		    "The subnet administrator answered %s.",
		    counted(queries->answered, "request").text);
	if (queries->repeats.count)
		story_find(story, SEVERITY_WARNING, "query_repeated", queries->repeats,
			   "%s had to be repeated (%s).",
			   counted(queries->repeats.count, "request").text,
			   in_packets(&queries->repeats).text);
	if (queries->unfollowed.count)
		story_find(story, SEVERITY_WARNING, "queries_not_followed", queries->unfollowed,
			   "The verdict leaves out %s (%s), sent while %d others were unanswered.",
			   counted(queries->unfollowed.count, "request").text,
			   in_packets(&queries->unfollowed).text, MOST_PENDING);
}
