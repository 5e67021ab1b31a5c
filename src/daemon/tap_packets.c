#include "daemon/tap_service.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/os.h"
#include "daemon/cm_remote.h"
#include "daemon/tap.h"
#include "wire/roce_frame.h"

enum {
	GSI_SOURCE_PORT = 0xc000 + MAD_QPN,
	GSI_HOP_LIMIT = 64,
};

/* The communication id that the packet being delivered is for. */
static uint32_t arriving_at;

bool tap_is_on(void)
{
	return !list_is_empty(&taps);
}

static void draw(struct tap *tap, const char *line)
{
	tap_emit(tap, TAP_TRACE, line, strlen(line));
}

static bool covers(const struct tap *tap, uint64_t owner)
{
	return tap_covers(tap, run_find(owner));
}

static bool traces(const struct tap *tap, const char *node)
{
	return tap->outputs & TAP_WANTS_TRACE &&
	       (!tap->scope.node[0] || strcmp(tap->scope.node, node) == 0);
}

static bool concerns(struct tap_parties parties, const struct tap *tap)
{
	return covers(tap, parties.one) ? !parties.one_has_seen : covers(tap, parties.other);
}

static struct tap_parties parties_of(const struct tapped_packet *packet)
{
	return (struct tap_parties){ .one = packet->sender, .other = packet->recipient };
}

bool tap_may_kill(unsigned kind)
{
	list_for_each(tap, &taps, struct tap, link)
		for (uint32_t i = 0; i < tap->faults.count; i++)
			if (tap->faults.faults[i].rule.action == FAULT_KILL &&
			    tap->faults.faults[i].rule.kinds & 1U << kind)
				return true;
	return false;
}

static bool draws(const struct tap *tap, struct tap_parties parties,
		  const struct packet_facts *facts)
{
	return (traces(tap, facts->from) || traces(tap, facts->to)) && concerns(parties, tap);
}

static struct packet_facts with_sender(const struct packet_facts *given)
{
	const struct client *caller = client_being_served();
	const struct node *node = node_named(given->from);
	struct packet_facts facts = *given;

	facts.sender_has_cable = node;
	if (!facts.sender_pid && node && caller && caller->run && caller->run->node == node)
		facts.sender_pid = caller->pid;
	return facts;
}

static void report_sighting(const struct packet_facts *facts, const struct fault_verdict *verdict)
{
	const struct tap_sighting sighting = { facts->kind, fault_verdict_strikes(verdict) };

	list_for_each(tap, &taps, struct tap, link)
		if (tap->outputs & TAP_WANTS_SIGHTINGS)
			tap_emit(tap, TAP_SIGHTING, &sighting, sizeof sighting);
}

static struct node *sender_of(const struct packet_facts *facts)
{
	return node_adapter(node_named(facts->from), facts->sender_adapter);
}

struct fault_verdict tap_decide(struct tap_parties parties, const struct packet_facts *given)
{
	const struct packet_facts facts = with_sender(given);
	/* A process says when its packet has left. The daemon's own are as good as gone. */
	bool has_left = facts.kind != PACKET_DATA && facts.kind != PACKET_ACK;
	struct fault_verdict verdict = { 0 };

	list_for_each(tap, &taps, struct tap, link) {
		bool was_unplugged = verdict.unplug;

		if (concerns(parties, tap))
			fault_set_judge(&tap->faults, &facts, &verdict);
		if (verdict.unplug && !was_unplugged)
			tap_plan_outage(tap, sender_of(&facts), verdict.unplug_ns);
	}
	if (has_left && (verdict.kill || verdict.unplug))
		tap_strike_sender(sender_of(&facts), verdict.kill ? facts.sender_pid : 0);
	if (facts.kind < PACKET_DATA)
		report_sighting(&facts, &verdict);
	return verdict;
}

struct fault_verdict tap_judge_mad(const struct tapped_packet *packet, const struct cm_mad *mad,
				   const struct packet_facts *facts)
{
	struct fault_verdict verdict = tap_decide(parties_of(packet), facts);

	list_for_each(tap, &taps, struct tap, link)
		if (draws(tap, parties_of(packet), facts))
			draw(tap, ladder_message(&tap->ladder, os_now_ns(), facts, mad, &verdict));
	return verdict;
}

struct fault_verdict tap_judge_arrow(struct tap_parties parties, const struct packet_facts *facts,
				     const struct ladder_arrow *arrow)
{
	struct fault_verdict verdict = tap_decide(parties, facts);

	if ((facts->kind == PACKET_DATA || facts->kind == PACKET_ACK) &&
	    !fault_verdict_strikes(&verdict))
		return verdict;
	list_for_each(tap, &taps, struct tap, link)
		if (draws(tap, parties, facts))
			draw(tap, ladder_arrow(&tap->ladder, os_now_ns(), facts, arrow, &verdict));
	return verdict;
}

void tap_draw_traffic(struct tap_parties parties, const struct packet_facts *facts, uint32_t qpn,
		      const char *description, const struct fault_verdict *verdict)
{
	list_for_each(tap, &taps, struct tap, link) {
		const struct ladder_arrow arrow = { packet_kind_name(facts->kind), description,
						    !ladder_is_askers_qp(&tap->ladder, facts->to,
									 qpn) };

		if (draws(tap, parties, facts))
			draw(tap, ladder_arrow(&tap->ladder, os_now_ns(), facts, &arrow, verdict));
	}
}

bool tap_captures(struct tap_parties parties)
{
	list_for_each(tap, &taps, struct tap, link)
		if (tap->outputs & TAP_WANTS_FRAMES && concerns(parties, tap))
			return true;
	return false;
}

void tap_capture_frame(struct tap_parties parties, const uint8_t *bytes, size_t size)
{
	struct tap_frame frame;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	frame.seconds = now.tv_sec;
	frame.microseconds = now.tv_nsec / (long)NS_PER_US;
	memcpy(frame.bytes, bytes, size);
	list_for_each(tap, &taps, struct tap, link)
		if (tap->outputs & TAP_WANTS_FRAMES && concerns(parties, tap))
			tap_emit(tap, TAP_FRAME, &frame, offsetof(struct tap_frame, bytes) + size);
}

void tap_capture_packet(struct tap_parties parties, const struct roce_route *route,
			const struct roce_packet *packet, bool is_corrupt)
{
	struct roce_route shown = *route;
	uint8_t frame[TAP_MAX_FRAME];

	/* Wireshark marks IPv6 without one as an error. */
	shown.udp_checksum = !gid_is_ipv4(&route->source);

	int size =
		tap_captures(parties) ? roce_frame_encode(&shown, packet, frame, sizeof frame) : 0;

	if (size <= 0)
		return;
	frame[size - 1] ^= is_corrupt;
	tap_capture_frame(parties, frame, size);
}

void tap_capture_native(struct tap_parties parties, const struct ib_route *route,
			const struct roce_packet *packet, bool is_corrupt)
{
	uint8_t record[TAP_MAX_FRAME], *frame = record + ERF_HEADER_SIZE;
	struct timespec now;

	if (!tap_captures(parties))
		return;

	int size = ib_frame_encode(route, packet, frame, sizeof record - ERF_HEADER_SIZE);

	if (size < 0)
		return;
	frame[size - IB_VCRC_SIZE - 1] ^= is_corrupt;
	clock_gettime(CLOCK_REALTIME, &now);
	erf_header_encode(record, size, now);
	tap_capture_frame(parties, record, ERF_HEADER_SIZE + (size_t)size);
}

static void capture_native(const struct tapped_packet *tapped)
{
	const struct cm_local_route *to = &tapped->packet.peer;
	const struct ib_route route = { .slid = tapped->slid,
					.dlid = to->lid,
					.sl = (uint8_t)to->sl };
	struct roce_packet packet = cm_remote_packet(&tapped->packet, tapped->psn);

	packet.pkey = to->pkey;
	tap_capture_native(parties_of(tapped), &route, &packet, tapped->is_corrupt);
}

void tap_capture_mad(const struct tapped_packet *tapped)
{
	if (!tap_captures(parties_of(tapped)))
		return;
	if (tapped->subnet_node) {
		capture_native(tapped);
		return;
	}

	const struct roce_route route = { .source = tapped->packet.source,
					  .destination = tapped->packet.destination,
					  .source_port = GSI_SOURCE_PORT,
					  .hop_limit = GSI_HOP_LIMIT };
	const struct roce_packet packet = cm_remote_packet(&tapped->packet, tapped->psn);

	tap_capture_packet(parties_of(tapped), &route, &packet, tapped->is_corrupt);
}

void tap_arrive(const struct tapped_packet *packet)
{
	struct cm_mad mad;

	arriving_at = cm_mad_decode(&mad, packet->packet.mad, MAD_SIZE) == 0 ? mad.remote_id : 0;
	tap_capture_mad(packet);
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

void tap_note(uint64_t owner, const char *node, bool asker, const char *text)
{
	list_for_each(tap, &taps, struct tap, link)
		if (traces(tap, node) && covers(tap, owner))
			draw(tap, ladder_note(&tap->ladder, os_now_ns(), node, asker, text));
}

static bool begins_to_ask(const char *state)
{
	return state && (strcmp(state, "REQ_SENT") == 0 || strcmp(state, "SIDR_REQ_SENT") == 0 ||
			 strcmp(state, "CONNECTING") == 0);
}

void tap_step(const struct node *node, const struct cm_trace *step)
{
	uint32_t id = step->local_id ? step->local_id : arriving_at;
	char text[LADDER_LINE_SIZE];

	list_for_each(tap, &taps, struct tap, link) {
		if (!traces(tap, node->id.name) || !covers(tap, step->owner))
			continue;
		if (begins_to_ask(step->to))
			ladder_mark_asker(&tap->ladder, step->local_id);
		describe_step(step, text);
		draw(tap, ladder_note(&tap->ladder, os_now_ns(), node->id.name,
				      ladder_is_asker(&tap->ladder, id), text));
	}
}

void tap_event(const struct client *client, bool is_request, const struct cm_event *event)
{
	char text[LADDER_LINE_SIZE];

	if (event->type == CM_EVENT_ADDR_RESOLVED || event->type == CM_EVENT_ROUTE_RESOLVED)
		return;
	list_for_each(tap, &taps, struct tap, link) {
		if (!traces(tap, client->node->id.name) || !tap_covers(tap, client->run))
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
