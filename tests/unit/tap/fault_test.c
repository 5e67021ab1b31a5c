/* The rule parser, and the decisions of a set of rules. */
#include "testing.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "tap/fault_set.h"

static struct fault_rule parse(const char *text)
{
	struct fault_rule rule;
	char error[FAULT_ERROR_SIZE];

	if (fault_rule_parse(&rule, text, error) != 0)
		fail_msg("%s: %s", text, error);
	return rule;
}

static void every_key_is_read_in_any_case(void **state)
{
	struct fault_rule rule =
		parse("  DeLaY\tsidr_rep BY=1.5MS Nth=3 count=2 rate=0.25% from=a TO=b");

	(void)state;
	assert_int_equal(rule.action, FAULT_DELAY);
	assert_int_equal(rule.kinds, 1U << CM_MAD_SIDR_REP);
	assert_int_equal(rule.by_ns, 1500000);
	assert_int_equal(rule.nth, 3);
	assert_int_equal(rule.count, 2);
	assert_int_equal(rule.rate_ppm, 2500);
	assert_string_equal(rule.from, "a");
	assert_string_equal(rule.to, "b");
	for (int kind = 0; kind < CM_MAD_KINDS; kind++) {
		char text[32];

		snprintf(text, sizeof text, "drop %s", cm_mad_name(kind));
		assert_int_equal(parse(text).kinds, 1U << kind);
	}
	assert_int_equal(parse("reorder cm").by_ns, 200 * NS_PER_MS);
	assert_int_equal(parse("duplicate cm").by_ns, 0);
	assert_int_equal(parse("drop CM").kinds, (1U << PACKET_DATA) - 1);
}

static void a_rule_must_suit_the_kind_of_adapter(void **state)
{
	/* The rule, and the beginning of its refusal on RoCE and on iWARP. */
	static const char *const cases[][3] = {
		{ "delay cm", "", "" },
		{ "drop REQ", "", "TCP would hide a 'drop'; on iwarp use close, reset, delay," },
		{ "delay RTU", "", "iwarp sends no RTU; use MPA_REQ, MPA_REP, data or cm" },
		{ "close cm", "'close' ends a TCP connection, so it needs --device iwarp", "" },
		{ "reset data by=1s", "'reset' ends a TCP connection", "" },
		{ "delay mpa_rep", "only --device iwarp sends an MPA_REP", "" },
		{ "delay data", "", "" },
		{ "corrupt data", "", "TCP would hide a 'corrupt'" },
		{ "kill ack", "", "iwarp sends no ack" },
		{ "unplug cm for=1s", "", "" },
		{ "fail completion", "", "" },
		{ "delay sa", "only --device ib has a subnet administrator", "iwarp sends no sa" },
	};
	char error[FAULT_ERROR_SIZE];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct fault_rule rule = parse(cases[i][0]);

		for (enum device_kind kind = DEVICE_ROCE; kind <= DEVICE_IWARP; kind++) {
			const char *expected = cases[i][1 + kind];

			assert_int_equal(fault_rule_check(&rule, kind, error),
					 *expected ? -EINVAL : 0);
			error[strlen(expected)] = '\0';
			assert_string_equal(error, expected);
		}
	}
}

static void errors_quote_the_word_and_say_what_is_allowed(void **state)
{
	static const char *const cases[][2] = {
		{ "", "the action is missing; use drop, duplicate, delay, reorder, corrupt, close, "
		      "reset, kill, unplug or fail" },
		{ "dorp REQ", "unknown action 'dorp'; use drop, duplicate, delay, reorder," },
		{ "fail REQ",
		  "unknown target 'REQ'; use completion, receive, ibv_open_device, ibv_query" },
		{ "drop ibv_reg_mr", "the target 'ibv_reg_mr' goes only with the action fail" },
		{ "fail ibv_reg_mr errno=12", "unknown errno '12'; use ENOMEM, EINVAL," },
		{ "fail ibv_reg_mr status=FATAL_ERR", "'status' goes only with 'fail completion'" },
		{ "fail completion errno=EIO", "'errno' goes only with a failing verb" },
		{ "fail completion status=SUCCESS",
		  "unknown status 'SUCCESS'; use RETRY_EXC_ERR," },
		{ "fail completion status", "the status is missing; use RETRY_EXC_ERR," },
		{ "drop", "the target is missing; use REQ, MRA," },
		{ "drop RTS",
		  "unknown target 'RTS'; use REQ, MRA, REJ, REP, RTU, DREQ, DREP, "
		  "SIDR_REQ, SIDR_REP, LAP, APR, MPA_REQ, MPA_REP, data, ack, sa or cm" },
		{ "drop cm n=1",
		  "unknown key 'n'; use by, for, errno, status, nth, count, rate, from or to" },
		{ "drop cm for=2s", "'for' goes only with unplug" },
		{ "drop cm nth=1 NTH=2", "'NTH' is given twice" },
		{ "drop cm by=1s",
		  "'by' goes only with duplicate, delay, reorder, close and reset" },
		{ "drop cm nth", "bad value in 'nth'; use a whole number" },
		{ "drop cm nth=0", "bad value in 'nth=0'" },
		{ "drop cm count=1.5", "bad value in 'count=1.5'" },
		{ "drop cm count=4294967296", "bad value in 'count=4294967296'" },
		{ "drop cm rate=0.2", "bad value in 'rate=0.2'; use a percentage" },
		{ "drop cm rate=101%", "bad value in 'rate=101%'" },
		{ "drop cm rate=0%", "bad value in 'rate=0%'" },
		{ "drop cm from=", "bad value in 'from='; use a node's name" },
		{ "delay cm by=200", "bad value in 'by=200'; use a time in us, ms or s" },
		{ "delay cm by=-1s", "bad value in 'by=-1s'" },
		{ "delay cm by=3601s", "bad value in 'by=3601s'" },
		{ "drop \033[2J", "character 6 is not printable ASCII" },
	};
	char error[FAULT_ERROR_SIZE], text[FAULT_RULE_SIZE + 1] = "";
	struct fault_rule rule;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(fault_rule_parse(&rule, cases[i][0], error), -EINVAL);
		if (strncmp(error, cases[i][1], strlen(cases[i][1])) != 0)
			fail_msg("'%s' gave: %s", cases[i][0], error);
	}
	memset(text, ' ', FAULT_RULE_SIZE);
	assert_int_equal(fault_rule_parse(&rule, text, error), -EINVAL);
	assert_string_equal(error, "a rule may have up to 255 characters");
}

static void add(struct fault_set *set, const char *text)
{
	struct fault_rule rule = parse(text);

	assert_int_equal(fault_set_add(set, &rule), 0);
}

static struct fault_verdict judge(struct fault_set *set, unsigned kind)
{
	struct fault_verdict verdict = { 0 };

	fault_set_judge(set, &(struct packet_facts){ .kind = kind, .from = "a", .to = "b" },
			&verdict);
	return verdict;
}

/* A bit for each of 64 REQs that is dropped. With `mixed`, REPs come between them. */
static uint64_t dropped(const char *text, uint64_t seed, bool mixed)
{
	struct fault_set set = { .seed = seed };
	uint64_t bits = 0;

	add(&set, text);
	for (int i = 0; i < 64; i++) {
		if (mixed && i % 3 == 0)
			judge(&set, CM_MAD_REP);
		bits |= (uint64_t)judge(&set, CM_MAD_REQ).drop << i;
	}
	return bits;
}

static void keys_pick_the_matches(void **state)
{
	(void)state;
	assert_int_equal(dropped("drop REQ", 0, true), UINT64_MAX);
	assert_int_equal(dropped("drop REQ nth=3", 0, true), 0x4);
	assert_int_equal(dropped("drop REQ count=2", 0, true), 0x3);
	assert_int_equal(dropped("drop REQ nth=3 count=3", 0, true), 0x1c);
	assert_int_equal(dropped("drop REQ nth=5 rate=100%", 0, true), ~UINT64_C(0xf));
	assert_int_equal(__builtin_popcountll(dropped("drop REQ rate=50% count=5", 1, true)), 5);
	assert_int_equal(dropped("drop REQ from=A to=b", 0, true), UINT64_MAX);
	assert_int_equal(dropped("drop REQ from=b", 0, true), 0);
	assert_int_equal(dropped("drop REQ to=a", 0, true), 0);
	assert_int_equal(dropped("drop RTU", 0, true), 0);
}

static void a_seed_repeats_its_decisions_however_kinds_interleave(void **state)
{
	const char *rule = "drop cm rate=50%";

	(void)state;
	assert_int_equal(dropped(rule, 7, true), dropped(rule, 7, false));
	assert_int_not_equal(dropped(rule, 7, false), dropped(rule, 8, false));
}

static void a_rate_is_met_and_rules_decide_independently(void **state)
{
	struct fault_set set = { .seed = 1 };

	(void)state;
	add(&set, "drop cm rate=20%");
	add(&set, "drop cm rate=20%");
	for (int i = 0; i < 100000; i++)
		judge(&set, CM_MAD_REQ);
	assert_in_range(set.faults[0].hits, 19500, 20500);
	assert_int_equal(set.faults[1].matches, 100000 - set.faults[0].hits);
	assert_in_range(set.faults[1].hits, 15500, 16500);
}

static void rules_add_up_to_a_limit(void **state)
{
	struct fault_set set = { 0 };
	struct fault_rule more = parse("duplicate REQ by=5ms");

	(void)state;
	add(&set, "delay REQ by=1s");
	add(&set, "delay cm by=2s");
	while (set.count < FAULT_MAX_RULES)
		assert_int_equal(fault_set_add(&set, &more), 0);
	assert_int_equal(fault_set_add(&set, &more), -E2BIG);

	struct fault_verdict verdict = judge(&set, CM_MAD_REQ);

	assert_int_equal(verdict.delay_ns, 3 * NS_PER_S);
	assert_int_equal(verdict.copies, FAULT_MAX_RULES - 2);
	assert_int_equal(verdict.copy_delay_ns, 5 * NS_PER_MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_key_is_read_in_any_case),
		cmocka_unit_test(errors_quote_the_word_and_say_what_is_allowed),
		cmocka_unit_test(a_rule_must_suit_the_kind_of_adapter),
		cmocka_unit_test(keys_pick_the_matches),
		cmocka_unit_test(a_seed_repeats_its_decisions_however_kinds_interleave),
		cmocka_unit_test(a_rate_is_met_and_rules_decide_independently),
		cmocka_unit_test(rules_add_up_to_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
