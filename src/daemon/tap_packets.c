/* Shows a packet to the rules of each tap that it concerns. */
#include "daemon/tap.h"

bool tap_is_on(void)
{
	return !list_is_empty(&taps);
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

		if (tap_concerns(parties, tap))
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
