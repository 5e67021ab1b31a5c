/*
 * A run's tap has its rules, which last as long as the run, and a stream to `nohca run`, which ends
 * when the command exits. If the stream's queue is full, lines and frames are counted and left out.
 */
#include "daemon/cm_tap.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os.h"
#include "control/tap_messages.h"
#include "daemon/cm_remote.h"
#include "daemon/cm_wire.h"
#include "daemon/fabric.h"
#include "daemon/run.h"
#include "daemon/service.h"
#include "wire/roce_frame.h"

enum {
	GSI_SOURCE_PORT = 0xc000 + MAD_QPN,
	GSI_HOP_LIMIT = 64,
	/* Kept free in the queue for the last remarks and TAP_END. */
	CLOSING_BYTES = 1 << 16,
};

struct tap {
	struct list link;
	const struct run *run;
	struct outbox stream;
	struct tap_end losses;
	bool tracing, capturing, seed_given;
	struct fault_set faults;
	struct ladder ladder;
};

static struct list taps = { &taps, &taps };
/* The communication id that the packet being delivered is for. */
static uint32_t arriving_at;

bool cm_tap_is_on(void)
{
	return !list_is_empty(&taps);
}

static void emit(struct tap *tap, uint32_t type, const void *body, size_t size)
{
	const struct control_message message = { .type = type, .body = (void *)body, .size = size };
	uint64_t *lost = type == TAP_FRAME ? &tap->losses.lost_frames : &tap->losses.lost_lines;
	bool bulk = type == TAP_FRAME || type == TAP_TRACE;

	if ((bulk && tap->stream.queued_bytes > OUTBOX_MAX_BYTES - CLOSING_BYTES) ||
	    outbox_send(&tap->stream, &message) < 0)
		++*lost;
}

static void draw(struct tap *tap, const char *line)
{
	emit(tap, TAP_TRACE, line, strlen(line));
}

PRINTF_LIKE(2) static void remark(struct tap *tap, const char *format, ...)
{
	char text[FAULT_ERROR_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	emit(tap, TAP_REMARK, text, strlen(text));
}

static bool covers(const struct tap *tap, uint64_t owner)
{
	return run_is_within(run_find(owner), tap->run);
}

static bool concerns(struct tap_parties parties, const struct tap *tap)
{
	return covers(tap, parties.one) || covers(tap, parties.other);
}

static struct tap_parties parties_of(const struct tapped_packet *packet)
{
	return (struct tap_parties){ packet->sender, packet->recipient };
}

bool cm_tap_has_rule_for(struct tap_parties parties, unsigned kind)
{
	list_for_each(tap, &taps, struct tap, link)
		for (uint32_t i = 0; i < tap->faults.count; i++)
			if (tap->faults.faults[i].rule.kinds & 1U << kind && concerns(parties, tap))
				return true;
	return false;
}

static struct fault_verdict judge(struct tap_parties parties, const struct packet_facts *facts)
{
	struct fault_verdict verdict = { 0 };

	list_for_each(tap, &taps, struct tap, link)
		if (concerns(parties, tap))
			fault_set_judge(&tap->faults, facts, &verdict);
	return verdict;
}

struct fault_verdict cm_tap_judge(const struct tapped_packet *packet, const struct cm_mad *mad,
				  const struct packet_facts *facts)
{
	struct fault_verdict verdict = judge(parties_of(packet), facts);

	list_for_each(tap, &taps, struct tap, link)
		if (tap->tracing && concerns(parties_of(packet), tap))
			draw(tap, ladder_message(&tap->ladder, os_now_ns(), facts, mad, &verdict));
	return verdict;
}

struct fault_verdict cm_tap_judge_arrow(struct tap_parties parties,
					const struct packet_facts *facts,
					const struct ladder_arrow *arrow)
{
	struct fault_verdict verdict = judge(parties, facts);

	if (facts->kind == PACKET_DATA && !verdict.cut && !verdict.delay_ns)
		return verdict;
	list_for_each(tap, &taps, struct tap, link)
		if (tap->tracing && concerns(parties, tap))
			draw(tap, ladder_arrow(&tap->ladder, os_now_ns(), facts, arrow, &verdict));
	return verdict;
}

bool cm_tap_captures(struct tap_parties parties)
{
	list_for_each(tap, &taps, struct tap, link)
		if (tap->capturing && concerns(parties, tap))
			return true;
	return false;
}

void cm_tap_frame(struct tap_parties parties, const uint8_t *bytes, size_t size)
{
	struct tap_frame frame;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	frame.seconds = now.tv_sec;
	frame.microseconds = now.tv_nsec / (long)NS_PER_US;
	memcpy(frame.bytes, bytes, size);
	list_for_each(tap, &taps, struct tap, link)
		if (tap->capturing && concerns(parties, tap))
			emit(tap, TAP_FRAME, &frame, offsetof(struct tap_frame, bytes) + size);
}

void cm_tap_capture(const struct tapped_packet *tapped)
{
	if (!cm_tap_captures(parties_of(tapped)))
		return;

	const struct roce_route route = { .source = tapped->packet.source,
					  .destination = tapped->packet.destination,
					  .source_port = GSI_SOURCE_PORT,
					  .hop_limit = GSI_HOP_LIMIT,
					  /* Wireshark marks IPv6 without one as an error. */
					  .udp_checksum = !gid_is_ipv4(&tapped->packet.source) };
	const struct roce_packet packet = cm_remote_packet(&tapped->packet, tapped->psn);
	uint8_t frame[TAP_MAX_FRAME];
	int size = roce_frame_encode(&route, &packet, frame, sizeof frame);

	assert(size > 0);
	cm_tap_frame(parties_of(tapped), frame, size);
}

void cm_tap_arrive(const struct tapped_packet *packet)
{
	struct cm_mad mad;

	arriving_at = cm_mad_decode(&mad, packet->packet.mad, MAD_SIZE) == 0 ? mad.remote_id : 0;
	cm_tap_capture(packet);
}

static void describe_step(const struct cm_trace *step, char text[LADDER_LINE_SIZE])
{
	int used = 0;

	if (step->to && strcmp(step->from, step->to) != 0)
		used = snprintf(text, LADDER_LINE_SIZE, "%08" PRIx32 " %s => %s on ",
				step->local_id, step->from, step->to);
	else if (step->to)
		used = snprintf(text, LADDER_LINE_SIZE, "%08" PRIx32 " stays %s on ",
				step->local_id, step->to);
	snprintf(text + used, LADDER_LINE_SIZE - used, "%s%s%s", step->input,
		 step->remark ? ": " : "", step->remark ? step->remark : "");
}

void cm_tap_note(uint64_t owner, const char *node, bool asker, const char *text)
{
	list_for_each(tap, &taps, struct tap, link)
		if (tap->tracing && covers(tap, owner))
			draw(tap, ladder_note(&tap->ladder, os_now_ns(), node, asker, text));
}

static bool begins_to_ask(const char *state)
{
	return state && (strcmp(state, "REQ_SENT") == 0 || strcmp(state, "SIDR_REQ_SENT") == 0 ||
			 strcmp(state, "CONNECTING") == 0);
}

void cm_tap_step(const struct node *node, const struct cm_trace *step)
{
	uint32_t id = step->local_id ? step->local_id : arriving_at;
	char text[LADDER_LINE_SIZE];

	list_for_each(tap, &taps, struct tap, link) {
		if (!tap->tracing || !covers(tap, step->owner))
			continue;
		if (begins_to_ask(step->to))
			ladder_mark_asker(&tap->ladder, step->local_id);
		describe_step(step, text);
		draw(tap, ladder_note(&tap->ladder, os_now_ns(), node->id.name,
				      ladder_is_asker(&tap->ladder, id), text));
	}
}

void cm_tap_event(const struct client *client, bool is_request, const struct cm_event *event)
{
	char text[LADDER_LINE_SIZE];

	if (event->type == CM_EVENT_ADDR_RESOLVED || event->type == CM_EVENT_ROUTE_RESOLVED)
		return;
	list_for_each(tap, &taps, struct tap, link) {
		if (!tap->tracing || !run_is_within(client->run, tap->run))
			continue;

		int used = snprintf(text, sizeof text, "pid %d gets %s", client->pid,
				    cm_event_name(event->type));

		if (event->status < 0)
			snprintf(text + used, sizeof text - used, ", status %d (%s)", event->status,
				 strerror(-event->status));
		else if (event->status)
			snprintf(text + used, sizeof text - used, ", status %d", event->status);
		draw(tap, ladder_note(&tap->ladder, os_now_ns(), client->node->id.name, !is_request,
				      text));
	}
}

static void stream_ready(struct watch *watch, uint32_t events)
{
	struct outbox *stream = container_of(watch, struct outbox, watch);

	if (events & (EPOLLHUP | EPOLLERR) || outbox_flush(stream) < 0)
		outbox_close(stream);
}

bool cm_tap_given_seed(const struct run *run, uint64_t *seed)
{
	for (; run; run = run->parent) {
		const struct tap *tap = run->state[SERVICE_TAP];

		if (tap && tap->seed_given) {
			*seed = tap->faults.seed;
			return true;
		}
	}
	return false;
}

static void choose_seed(struct tap *tap, const char *given)
{
	tap->faults.seed = given ? strtoull(given, NULL, 10) : (uint32_t)os_random();
	tap->seed_given = given || cm_tap_given_seed(tap->run->parent, &tap->faults.seed);
}

static int take_rules(struct tap *tap, struct run_options *options)
{
	char error[FAULT_ERROR_SIZE];
	struct fault_rule rule;

	for (const char *text = NULL; (text = run_option(options, "fault", text));) {
		if (fault_rule_parse(&rule, text, error) < 0)
			return run_refuse(options, "--fault: %s", error);
		if (fault_rule_check(&rule, fabric.kind, error) < 0)
			return run_refuse(options, "--fault '%s': %s", rule.text, error);
		if (fault_set_add(&tap->faults, &rule) < 0)
			return run_refuse(options, "--fault: a run may have up to %d rules",
					  FAULT_MAX_RULES);
	}
	return 0;
}

static bool plays_dice(const struct fault_set *set)
{
	for (uint32_t i = 0; i < set->count; i++)
		if (set->faults[i].rule.rate_ppm < FAULT_RATE_ALWAYS)
			return true;
	return false;
}

static void run_ended(struct run *run)
{
	struct tap *tap = run->state[SERVICE_TAP];

	if (!tap)
		return;
	outbox_close(&tap->stream);
	list_remove(&tap->link);
	free(tap);
	run->state[SERVICE_TAP] = NULL;
}

static int open_stream(struct tap *tap, struct run_options *options)
{
	int fd = run_option_fd(options, TAP_OPTION_STREAM);
	int error = fd < 0 ? 0 : outbox_open(&tap->stream, fd, 0);

	if (fd < 0 || error)
		return error;
	tap->tracing = run_option(options, "trace", NULL);
	tap->capturing = run_option(options, "pcap", NULL);
	list_append(&taps, &tap->link);
	if (!tap->seed_given && plays_dice(&tap->faults))
		remark(tap, "--seed %" PRIu64 " repeats this run's faults", tap->faults.seed);
	return 0;
}

static int run_starting(struct run *run, struct run_options *options)
{
	const char *seed = run_option(options, "seed", NULL);

	if (!seed && !run_option(options, TAP_OPTION_STREAM, NULL))
		return 0;

	struct tap *tap = calloc(1, sizeof *tap);

	if (!tap)
		return -ENOMEM;
	run->state[SERVICE_TAP] = tap;
	tap->run = run;
	list_init(&tap->link);
	outbox_init(&tap->stream, stream_ready);
	choose_seed(tap, seed);

	int error = take_rules(tap, options);

	if (!error)
		error = open_stream(tap, options);
	if (error)
		run_ended(run);
	return error;
}

/* A test that injected nothing proves nothing. */
static void report_idle_rules(struct tap *tap)
{
	for (uint32_t i = 0; i < tap->faults.count; i++) {
		const struct fault *fault = &tap->faults.faults[i];

		if (!fault->matches)
			remark(tap, "--fault '%s' never matched", fault->rule.text);
		else if (!fault->hits)
			remark(tap, "--fault '%s' never struck, in %" PRIu64 " match%s",
			       fault->rule.text, fault->matches, fault->matches == 1 ? "" : "es");
	}
}

static void run_finishing(struct run *run)
{
	struct tap *tap = run->state[SERVICE_TAP];

	if (!tap)
		return;
	cm_wire_flush();
	report_idle_rules(tap);
	emit(tap, TAP_END, &tap->losses, sizeof tap->losses);
	tap->tracing = tap->capturing = false;
}

const struct service tap_service = {
	.run_starting = run_starting,
	.run_finishing = run_finishing,
	.run_ended = run_ended,
};
