/* The text of a fault rule. */
#include <stdlib.h>

#include "fuzz.h"
#include "tap/fault_rule.h"

static void check_error(const char *error)
{
	assert(*error && is_printable(error, ""));
}

void fuzz_one(struct reader input)
{
	static const enum device_kind kinds[] = { DEVICE_ROCE, DEVICE_IWARP, DEVICE_IB };
	char *text = strndup((const char *)input.next, input.left), error[FAULT_ERROR_SIZE];
	struct fault_rule rule, again;
	int status = fault_rule_parse(&rule, text, error);

	free(text);
	if (status) {
		check_error(error);
		return;
	}
	assert(is_printable(rule.text, "") && rule.rate_ppm <= FAULT_RATE_ALWAYS && rule.nth);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (fault_rule_check(&rule, kinds[i], error))
			check_error(error);

	/* The text that is shown for a rule means that rule. */
	status = fault_rule_parse(&again, rule.text, error);
	assert(!status && again.action == rule.action && again.kinds == rule.kinds);
	assert(again.by_ns == rule.by_ns && again.rate_ppm == rule.rate_ppm);
	assert(fault_rule_points(&again) == fault_rule_points(&rule));
}

void fuzz_seeds(void)
{
	static const char *const rules[] = {
		"drop REQ nth=3 count=2 from=a to=b",
		"duplicate cm rate=12.5%",
		"delay mpa_rep by=200ms",
		"reorder ack by=10us",
		"corrupt data",
		"close mpa_req",
		"reset data by=1.5s",
		"kill RTU",
		"unplug sa for=1s",
		"fail ibv_reg_mr errno=ENOMEM",
		"fail completion status=RETRY_EXC_ERR",
		"drop \033[2J",
	};

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		seed(rules[i], strlen(rules[i]));
}
