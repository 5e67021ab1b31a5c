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

static bool node_matches(const char *wanted, const char *name)
{
	return !*wanted || strcasecmp(wanted, name) == 0;
}

static bool matches(const struct fault_rule *rule, const struct packet_facts *packet)
{
	return rule->kinds & (1U << packet->kind) && node_matches(rule->from, packet->from) &&
	       node_matches(rule->to, packet->to);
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
	default:
		*verdict = (struct fault_verdict){ .drop = true };
	}
}

void fault_set_judge(struct fault_set *set, const struct packet_facts *packet,
		     struct fault_verdict *verdict)
{
	for (uint32_t i = 0; i < set->count && !verdict->drop; i++) {
		struct fault *fault = &set->faults[i];
		const struct fault_rule *rule = &fault->rule;

		if (!matches(rule, packet))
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
