#include "tap/fault_set.h"

#include <errno.h>
#include <strings.h>

#include "base/rng.h"

int fault_set_add(struct fault_set *set, const struct fault_rule *rule)
{
	if (set->count == FAULT_MAX_RULES)
		return -E2BIG;
	set->faults[set->count++] = (struct fault){ .rule = *rule };
	return 0;
}

uint64_t fault_set_points(const struct fault_set *set)
{
	uint64_t points = 0;

	for (uint32_t i = 0; i < set->count; i++)
		points |= fault_rule_points(&set->faults[i].rule);
	return points;
}

bool fault_verdict_strikes(const struct fault_verdict *verdict)
{
	return verdict->drop || verdict->kill || verdict->unplug || verdict->failure ||
	       verdict->copies || verdict->delay_ns || verdict->reorder_ns || verdict->cut;
}

static bool node_matches(const char *wanted, const char *name)
{
	return !*wanted || strcasecmp(wanted, name) == 0;
}

static bool can_be_carried_out(const struct fault_rule *rule, const struct packet_facts *packet)
{
	if (rule->action == FAULT_KILL)
		return packet->sender_pid > 0;
	if (rule->action == FAULT_UNPLUG)
		return packet->sender_has_cable;
	return rule->action != FAULT_FAIL || packet->verb == rule->verb;
}

static bool matches(const struct fault *fault, const struct packet_facts *packet)
{
	const struct fault_rule *rule = &fault->rule;

	return rule->kinds & (1U << packet->kind) && can_be_carried_out(rule, packet) &&
	       node_matches(rule->from, packet->from) && node_matches(rule->to, packet->to) &&
	       (node_matches(fault->node, packet->from) || node_matches(fault->node, packet->to));
}

static bool is_unlucky(const struct fault_set *set, uint32_t index, unsigned kind)
{
	const struct fault *fault = &set->faults[index];
	const uint64_t inputs[] = { index, kind, fault->matches_of_kind[kind] };
	struct rng rng = { set->seed };

	for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
		rng = (struct rng){ rng_next(&rng) ^ inputs[i] };
	return rng_below(&rng, FAULT_RATE_ALWAYS) < fault->rule.rate_ppm;
}

static void apply(const struct fault_rule *rule, struct fault_verdict *verdict)
{
	switch (rule->action) {
	case FAULT_DUPLICATE:
		verdict->copies++;
		verdict->copy_delay_ns = MAX_OF(verdict->copy_delay_ns, rule->by_ns);
		break;
	case FAULT_DELAY:
		verdict->delay_ns += rule->by_ns;
		break;
	case FAULT_REORDER:
		verdict->reorder_ns = MAX_OF(verdict->reorder_ns, rule->by_ns);
		break;
	case FAULT_CLOSE:
	case FAULT_RESET:
		verdict->cut = rule->action == FAULT_CLOSE ? FAULT_CUT_CLOSE : FAULT_CUT_RESET;
		verdict->cut_after_ns = rule->by_ns;
		verdict->drop = !rule->by_ns;
		break;
	case FAULT_KILL:
		verdict->kill = true;
		break;
	case FAULT_UNPLUG:
		verdict->unplug = true;
		verdict->unplug_ns = rule->for_ns;
		break;
	case FAULT_FAIL:
		verdict->failure = rule->failure;
		break;
	default:
		*verdict = (struct fault_verdict){ .drop = true,
						   .corrupt = rule->action == FAULT_CORRUPT,
						   .kill = verdict->kill,
						   .unplug = verdict->unplug,
						   .unplug_ns = verdict->unplug_ns };
	}
}

void fault_set_judge(struct fault_set *set, const struct packet_facts *packet,
		     struct fault_verdict *verdict)
{
	for (uint32_t i = 0; i < set->count && !verdict->drop && !verdict->failure; i++) {
		struct fault *fault = &set->faults[i];
		const struct fault_rule *rule = &fault->rule;

		if (!matches(fault, packet))
			continue;
		fault->matches++;
		fault->matches_of_kind[packet->kind]++;
		if (fault->matches < rule->nth || (rule->count && fault->hits == rule->count) ||
		    !is_unlucky(set, i, packet->kind))
			continue;
		fault->hits++;
		apply(rule, verdict);
	}
}
