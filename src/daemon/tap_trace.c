/* Draws packets with their verdicts, states and events on the ladders of the taps that trace. */
#include <inttypes.h>
#include <stdio.h>

#include "base/os.h"
#include "daemon/tap.h"

/* The communication id that the packet being delivered is for. */
static uint32_t arriving_at;

static void draw(struct tap *tap, const char *line)
{
	tap_emit(tap, TAP_TRACE, line, strlen(line));
}

static bool traces(const struct tap *tap, const char *node)
{
	return tap->outputs & TAP_WANTS_TRACE &&
	       (!tap->scope.node[0] || strcmp(tap->scope.node, node) == 0);
}

static bool draws(const struct tap *tap, struct tap_parties parties,
		  const struct packet_facts *facts)
{
	return (traces(tap, facts->from) || traces(tap, facts->to)) && tap_concerns(parties, tap);
}

struct fault_verdict tap_judge_mad(const struct tapped_packet *packet, const struct cm_mad *mad,
				   const struct packet_facts *facts)
{
	struct fault_verdict verdict = tap_decide(tap_parties_of(packet), facts);

	list_for_each(tap, &taps, struct tap, link)
		if (draws(tap, tap_parties_of(packet), facts))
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
		if (traces(tap, node) && tap_covers_owner(tap, owner))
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
		if (!traces(tap, node->id.name) || !tap_covers_owner(tap, step->owner))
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
