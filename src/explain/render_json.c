/* One JSON object, written a story at a time so that it is never all in memory. */
#include <jansson.h>
#include <stdlib.h>

#include "explain/captions.h"
#include "explain/render.h"

static double in_seconds(int64_t ns)
{
	return (double)ns / NS_PER_S;
}

static json_t *number_or_null(bool known, uint32_t number)
{
	return known ? json_integer(number) : json_null();
}

static json_t *party_json(const struct story *story, enum side side)
{
	const struct party *party = &story->parties[side];
	const uint64_t *messages = story->tally.messages[side];

	return json_pack("{ss so so sI sI sI sI sI}", "address", address_text(&party->address).text,
			 "port", number_or_null(party->has_port, party->port), "qpn",
			 number_or_null(party->has_qpn, party->qpn), "sends",
			 (json_int_t)messages[WORK_SEND], "writes",
			 (json_int_t)messages[WORK_WRITE], "reads", (json_int_t)messages[WORK_READ],
			 "atomics", (json_int_t)messages[WORK_ATOMIC], "bytes",
			 (json_int_t)story->tally.bytes[side]);
}

static json_t *packets_json(const struct marks *marks)
{
	json_t *packets = json_array();

	for (uint64_t i = 0; i < MIN_OF(marks->count, MARKS_KEPT); i++)
		json_array_append_new(packets, json_integer((json_int_t)marks->packets[i]));
	if (marks->count > MARKS_KEPT)
		json_array_append_new(packets, json_integer((json_int_t)marks->last.packet));
	return packets;
}

static json_t *findings_json(const struct story *story)
{
	json_t *findings = json_array();

	for (uint32_t i = 0; i < story->finding_count; i++) {
		const struct finding *finding = &story->findings[i];

		json_array_append_new(
			findings, json_pack("{ss ss ss sI so}", "cause", finding->code, "severity",
					    severity_name(finding->severity), "text", finding->text,
					    "count", (json_int_t)finding->marks.count, "packets",
					    packets_json(&finding->marks)));
	}
	return findings;
}

static json_t *ladder_json(const struct story *story)
{
	json_t *ladder = json_array();

	for (uint32_t i = 0; i < story->rung_count; i++) {
		const struct rung *rung = &story->rungs[i];
		const char *from = rung->sum ? "both" : rung->from == CLIENT ? "client" : "server";

		json_array_append_new(
			ladder, json_pack("{sI sI sf ss ss sI sb ss}", "packet",
					  (json_int_t)rung->first.packet, "last_packet",
					  (json_int_t)rung->last.packet, "seconds",
					  in_seconds(rung->first.ns), "from", from, "message",
					  rung->label, "count", (json_int_t)rung->count, "lost",
					  rung->lost, "detail", rung_detail(story, rung).text));
	}
	return ladder;
}

static json_t *story_json(const struct story *story)
{
	return json_pack("{sI ss ss ss? sb so so sI sI ss ss ss ss so so so}", "number",
			 (json_int_t)story->number, "protocol", protocol_name(story->protocol),
			 "kind", kind_name(story->kind), "service", story->service, "roles_known",
			 story->roles_known, "client", party_json(story, CLIENT), "server",
			 party_json(story, SERVER), "first_packet", (json_int_t)story->first.packet,
			 "last_packet", (json_int_t)story->last.packet, "outcome",
			 outcome_name(story->outcome), "cause", story->verdict.code, "severity",
			 severity_name(story->severity), "verdict", story->verdict.text, "packets",
			 packets_json(&story->verdict.marks), "findings", findings_json(story),
			 "ladder", ladder_json(story));
}

/* Takes `value`. Only a lack of memory makes that NULL. */
static void write_value(FILE *out, const char *before, json_t *value)
{
	char *text =
		json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));

	if (!text)
		pool_exhausted();
	fprintf(out, "%s%s", before, text ? text : "");
	free(text);
	json_decref(value);
}

static void write_stories(FILE *out, const char *key, const struct story_list *list)
{
	fprintf(out, ",\n  \"%s\": [", key);
	for (size_t i = 0; i < list->count; i++)
		write_value(out, i ? ",\n    " : "\n    ", story_json(list->stories[i]));
	fputs(list->count ? "\n  ]" : "]", out);
}

void explanation_write_json(FILE *out, const struct explanation *explanation, const char *name)
{
	json_t *file = json_string(name), *warnings = json_array();

	for (size_t i = 0; i < explanation->warning_count; i++)
		json_array_append_new(warnings,
				      json_sprintf("The file %s.", explanation->warnings[i]));
	write_value(out,
		    "{\n  \"file\": ", file ? file : json_string(inert(name, strlen(name)).text));
	write_value(out, ",\n  \"packets\": ", json_integer((json_int_t)explanation->packets));
	write_value(out,
		    ",\n  \"rdma_packets\": ", json_integer((json_int_t)explanation->rdma_packets));
	write_value(out, ",\n  \"seconds\": ", json_real(in_seconds(explanation->duration_ns)));
	write_value(out, ",\n  \"cut_off\": ", json_boolean(explanation->cut_off));
	write_value(out, ",\n  \"warnings\": ", warnings);
	write_stories(out, "connections", &explanation->connections);
	write_stories(out, "exchanges", &explanation->exchanges);
	fputs("\n}\n", out);
}
