/*
 * The rules of one owner, such as a run, and what they decide about each packet.
 *
 * A decision by chance depends only on the seed, the rule's place in the set, the packet's kind
 * and how many of that kind the rule has matched. So a seed drops the same REQs again even if, this
 * time, they interleave differently with the REPs.
 */
#pragma once

#include "tap/fault_rule.h"

enum { FAULT_MAX_RULES = 32 };

struct fault {
	struct fault_rule rule;
	char node[FAULT_NODE_SIZE]; /* that must be the sender or the receiver, unless empty */
	uint64_t matches, hits;
	uint64_t matches_of_kind[PACKET_KIND_COUNT];
};

/* Zeroes and a seed make an empty set. */
struct fault_set {
	uint64_t seed;
	uint32_t count;
	struct fault faults[FAULT_MAX_RULES];
};

struct packet_facts {
	unsigned kind;
	const char *from, *to; /* the nodes' names */
	enum tap_point verb;   /* of PACKET_VERB */
	/* What there is to kill and to unplug. Without it, such a rule does not match. */
	int32_t sender_pid;
	bool sender_has_cable;
	uint32_t sender_adapter; /* the index of the one with that cable */
};

enum fault_cut { FAULT_CUT_NONE, FAULT_CUT_CLOSE, FAULT_CUT_RESET };

/* What is to become of a packet. All zeroes lets it pass. */
struct fault_verdict {
	bool drop;
	bool corrupt;		/* with `drop`: it arrives, and fails its CRC */
	bool kill, unplug;	/* its sender, once it has left */
	uint64_t unplug_ns;	/* or 0 for as long as the rule lasts */
	int failure;		/* see struct fault_rule */
	uint32_t copies;	/* besides the packet itself */
	uint64_t copy_delay_ns; /* after the packet itself */
	uint64_t delay_ns;
	uint64_t reorder_ns;   /* how long it waits to be overtaken */
	enum fault_cut cut;    /* of its TCP connection */
	uint64_t cut_after_ns; /* after the packet; with 0 the cut comes in its place */
};

/* -E2BIG once the set has FAULT_MAX_RULES. */
MUST_USE int fault_set_add(struct fault_set *set, const struct fault_rule *rule);

/* The bits of the points at which processes must ask about these rules. */
uint64_t fault_set_points(const struct fault_set *set);

/* Whether a rule has had any effect on the packet. */
bool fault_verdict_strikes(const struct fault_verdict *verdict);

/* Adds the rules' decisions to `verdict`, in order. A packet that is lost, or a call that has
 * failed, is shown to no later rule. */
void fault_set_judge(struct fault_set *set, const struct packet_facts *packet,
		     struct fault_verdict *verdict);
