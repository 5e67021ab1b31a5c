/* `nohca fault`. The fabric's rules last until they are cleared, or as long as the daemon. */
#include <errno.h>
#include <stdio.h>

#include "base/os.h"
#include "daemon/adapter_service.h"
#include "daemon/fabric.h"
#include "daemon/status.h"
#include "daemon/tap.h"

/* NULL while the fabric has no rule. */
static struct tap *fabrics_tap;

static int parse(struct fault_rule *rule, const struct tap_new_rule *request, char *error)
{
	if (request->text[FAULT_RULE_SIZE - 1] || request->scope.node[CORE_NAME_SIZE - 1])
		return -EPROTO;

	int failure = fault_rule_parse(rule, request->text, error);

	return failure ? failure : fault_rule_check(rule, fabric.kind, error);
}

static int add(const struct tap_new_rule *request, struct tap_rule_added *reply)
{
	struct fault_rule rule;
	int error = parse(&rule, request, reply->error);

	if (error)
		return error;
	if (!fabrics_tap) {
		fabrics_tap = tap_new(NULL);
		if (!fabrics_tap)
			return -ENOMEM;
		fabrics_tap->faults.seed = (uint32_t)os_random();
		list_append(&taps, &fabrics_tap->link);
	}

	struct fault_set *set = &fabrics_tap->faults;

	error = fault_set_add(set, &rule);
	if (error) {
		snprintf(reply->error, sizeof reply->error, "a fabric may have up to %d rules",
			 FAULT_MAX_RULES);
		return error;
	}
	memcpy(set->faults[set->count - 1].node, request->scope.node, FAULT_NODE_SIZE);
	if (request->seed_is_given)
		set->seed = request->seed;
	reply->seed = set->seed;
	return 0;
}

void tap_rules_on_add(struct client *client, struct control_message *message)
{
	struct tap_rule_added reply = { 0 };
	int error = add(message->body, &reply);

	adapters_update_taps();
	client_reply(client, &CONTROL_MESSAGE(message->type, &reply, .status = error));
}

static bool is_in_scope(const struct fault *fault, const struct tap_scope *scope)
{
	return !scope->node[0] || strncmp(fault->node, scope->node, CORE_NAME_SIZE) == 0;
}

static json_t *describe(const struct tap *tap, const struct fault *fault)
{
	return json_pack("{ss sI sI ss? so}", "rule", fault->rule.text, "matches",
			 (json_int_t)fault->matches, "hits", (json_int_t)fault->hits, "node",
			 fault->node[0] ? fault->node : NULL, "run",
			 tap->run ? json_integer(tap->run->pid) : json_null());
}

json_t *tap_describe_rules(const struct run *run)
{
	json_t *rules = json_array();

	list_for_each(tap, &taps, struct tap, link)
		for (uint32_t i = 0; tap_covers(tap, run) && i < tap->faults.count; i++)
			json_array_append_new(rules, describe(tap, &tap->faults.faults[i]));
	return rules;
}

/* Takes `rules`. */
static void reply_with(struct client *client, uint32_t type, json_t *rules)
{
	status_reply(client, type, json_pack("{ss so}", "fabric", fabric.name, "rules", rules));
}

void tap_rules_on_list(struct client *client, struct control_message *message)
{
	json_t *rules = json_array();

	list_for_each(tap, &taps, struct tap, link)
		for (uint32_t i = 0; i < tap->faults.count; i++)
			if (is_in_scope(&tap->faults.faults[i], message->body))
				json_array_append_new(rules, describe(tap, &tap->faults.faults[i]));
	reply_with(client, message->type, rules);
}

void tap_rules_on_list_kept(struct client *client, struct control_message *message)
{
	const struct tap_scope *scope = message->body;
	json_t *rules = json_array();

	list_for_each(tap, &taps, struct tap, link) {
		const struct run *run = tap->run;

		if ((run && !run->kept) ||
		    (scope->node[0] &&
		     (!run || strncmp(run->node->id.name, scope->node, CORE_NAME_SIZE) != 0)))
			continue;
		for (uint32_t i = 0; i < tap->faults.count; i++)
			json_array_append_new(rules, describe(tap, &tap->faults.faults[i]));
	}
	reply_with(client, message->type, rules);
}

void tap_rules_on_clear(struct client *client, struct control_message *message)
{
	struct fault_set *set = fabrics_tap ? &fabrics_tap->faults : NULL;
	json_t *removed = json_array();
	uint32_t kept = 0;

	for (uint32_t i = 0; set && i < set->count; i++) {
		if (is_in_scope(&set->faults[i], message->body))
			json_array_append_new(removed, describe(fabrics_tap, &set->faults[i]));
		else
			set->faults[kept++] = set->faults[i];
	}
	if (kept)
		set->count = kept;
	else
		tap_rules_stop();
	adapters_update_taps();
	reply_with(client, message->type, removed);
}

void tap_rules_stop(void)
{
	if (fabrics_tap)
		tap_free(fabrics_tap);
	fabrics_tap = NULL;
}
