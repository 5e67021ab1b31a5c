/* nohca fault add, list and clear. */
#include "cli/fault.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/json.h"
#include "cli/render.h"
#include "cli/status.h"
#include "control/connection.h"
#include "control/tap_messages.h"

/* A rule may be one operand or several. */
static char *join(char **words)
{
	char *text = format_text("%s", *words);

	while (*++words) {
		char *longer = format_text("%s %s", text, *words);

		free(text);
		text = longer;
	}
	return text;
}

static void add(const struct options *options, const struct tap_scope *scope)
{
	struct tap_new_rule request = { .scope = *scope, .seed_is_given = options->seed };
	struct tap_rule_added reply = { 0 };
	struct session session;
	struct fault_rule rule;

	if (options->operand_count < 2)
		die("'fault add' needs a rule, such as 'drop RTU nth=1'");

	char *text = join(options->operands + 1);

	if (fault_rule_parse(&rule, text, reply.error) < 0)
		die("fault '%.*s': %s", FAULT_RULE_SIZE, text, reply.error);
	free(text);
	memcpy(request.text, rule.text, sizeof request.text);
	if (options->seed)
		request.seed = options_number("--seed", options->seed, 0, UINT64_MAX);
	session_open(&session, options, false);
	if (session.fd < 0)
		die("fabric %s is not running: start a program on it first, or use 'run --fault'",
		    session.fabric);

	int error = control_exchange(session.fd, &CONTROL_MESSAGE(TAP_ADD_RULE, &request, ),
				     &CONTROL_BUFFER(&reply));

	if (error && reply.error[0])
		die("fault '%s': %.*s", rule.text, FAULT_ERROR_SIZE, reply.error);
	if (error)
		session_fail(&session, error);
	if (rule.rate_ppm < FAULT_RATE_ALWAYS && !options->seed)
		complain("--seed %" PRIu64 " repeats this fabric's faults", reply.seed);
}

static json_t *ask(const struct options *options, const struct tap_scope *scope, uint32_t type)
{
	struct session session;

	if (options->operand_count > 1)
		die("'fault %s' takes only options, but was given '%s'", options->operands[0],
		    options->operands[1]);
	session_open(&session, options, false);
	if (session.fd < 0)
		return json_pack("{ss s[]}", "fabric", session.fabric, "rules");
	return status_ask(&session, &CONTROL_MESSAGE(type, scope, ));
}

/* A test that injected nothing proves nothing. */
static void name_idle_rules(const json_t *rules)
{
	for (size_t i = 0; i < json_array_size(rules); i++) {
		const json_t *rule = json_array_get(rules, i);
		const char *text = text_in(rule, "rule");
		json_int_t matches = number_in(rule, "matches");

		if (!matches)
			complain("fault '%s' never matched", text);
		else if (!number_in(rule, "hits"))
			complain("fault '%s' never struck, in %lld match%s", text, matches,
				 matches == 1 ? "" : "es");
	}
}

void fault_name_idle_kept_rules(const struct session *session, const char node[CORE_NAME_SIZE])
{
	struct tap_scope scope;

	memcpy(scope.node, node, sizeof scope.node);

	json_t *answer = status_ask(session, &CONTROL_MESSAGE(TAP_LIST_KEPT_RULES, &scope, ));

	name_idle_rules(json_object_get(answer, "rules"));
	json_decref(answer);
}

int command_fault(struct options *options)
{
	const char *verb = options->operand_count ? options->operands[0] : "";
	bool lists = strcmp(verb, "list") == 0;
	struct tap_scope scope;

	memcpy(scope.node, options->request.node, sizeof scope.node);
	if (strcmp(verb, "add") == 0) {
		add(options, &scope);
		return EXIT_SUCCESS;
	}
	if (!*verb)
		die("'fault' needs add, list or clear; see 'nohca fault --help'");
	if (!lists && strcmp(verb, "clear") != 0)
		die("unknown word '%s' after 'fault'; use add, list or clear", verb);

	json_t *answer = ask(options, &scope, lists ? TAP_LIST_RULES : TAP_CLEAR_RULES);

	if (!lists)
		name_idle_rules(json_object_get(answer, "rules"));
	if (options->json) {
		print_as_json(answer);
	} else if (lists) {
		json_object_del(answer, "fabric");
		render_json(stdout, answer);
	}
	json_decref(answer);
	return EXIT_SUCCESS;
}
