/*
 * A fault rule, `ACTION TARGET [KEY=VALUE...]` in any letter case, and its parser. A rule is plain
 * data without pointers. docs/faults.md is the user's view.
 */
#pragma once

#include "base/device_info.h"
#include "base/tap_points.h"
#include "wire/cm_mad.h"

enum fault_action {
	FAULT_DROP,
	FAULT_DUPLICATE,
	FAULT_DELAY,
	FAULT_REORDER,
	FAULT_CORRUPT,
	FAULT_CLOSE,
	FAULT_RESET,
	FAULT_KILL,
	FAULT_UNPLUG,
	FAULT_FAIL,
	FAULT_ACTION_COUNT
};

/*
 * A packet's kind is what rules can tell of it, and a target is a set of kinds. The first kinds are
 * those of enum cm_mad_kind. The last two are no packets, but are judged like them.
 */
enum {
	PACKET_MPA_REQ = CM_MAD_KINDS,
	PACKET_MPA_REP,
	PACKET_DATA,
	PACKET_ACK,
	PACKET_SA,
	PACKET_COMPLETION,
	PACKET_VERB,
	PACKET_KIND_COUNT
};

enum {
	FAULT_RULE_SIZE = 256, /* of a rule's text, with its terminator */
	FAULT_NODE_SIZE = 64,
	FAULT_ERROR_SIZE = 1024,
	FAULT_RATE_ALWAYS = 1000000,
};

struct fault_rule {
	enum fault_action action;
	uint32_t kinds;	 /* a bit for each kind of packet */
	uint64_t by_ns;	 /* how late the packet, its copy or the cut comes; for reorder, at most */
	uint64_t for_ns; /* how long the cable stays out, or 0 for as long as the rule lasts */
	enum tap_point verb; /* with PACKET_VERB */
	int failure;	     /* the verb's errno value, or the completion's enum ibv_wc_status */
	uint32_t nth;	     /* the first match that may be hit, from 1 */
	uint32_t count;	     /* the most hits, or 0 for no limit */
	uint32_t rate_ppm;   /* the chance of a hit */
	char from[FAULT_NODE_SIZE], to[FAULT_NODE_SIZE]; /* empty for any node */
	char text[FAULT_RULE_SIZE];			 /* as written, and printable */
};

/* On -EINVAL, `error` is one printable line that quotes the bad word and says what is allowed. */
MUST_USE int fault_rule_parse(struct fault_rule *rule, const char *text,
			      char error[FAULT_ERROR_SIZE]);

/* The bits of the points at which processes must ask about this rule. */
uint64_t fault_rule_points(const struct fault_rule *rule);

/* "REQ", "data". Not for PACKET_VERB. */
const char *packet_kind_name(unsigned kind);
/* "ibv_reg_mr", "completion" */
const char *fault_verb_name(enum tap_point verb);
/* "ENOMEM" for a verb, "RETRY_EXC_ERR" for a completion. */
const char *fault_failure_name(enum tap_point point, int failure);

/* Fails in the same way for a rule that cannot be carried out on that kind of adapter. */
MUST_USE int fault_rule_check(const struct fault_rule *rule, enum device_kind kind,
			      char error[FAULT_ERROR_SIZE]);
