/*
 * The words of a rule come from tables, which also supply the lists in error messages. A word of
 * the rule language that this version cannot carry out is refused as such, not as a misspelling.
 */
#include "tap/fault_rule.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DEFAULT_BY_NS (200 * NS_PER_MS)
#define MAX_BY_NS (3600 * NS_PER_S)
#define MAD_KINDS ((1U << CM_MAD_KINDS) - 1)
#define CM_KINDS (MAD_KINDS | 1U << PACKET_MPA_REQ | 1U << PACKET_MPA_REP)

enum { TARGET_CM = PACKET_KIND_COUNT, TARGET_COUNT };
enum key { KEY_BY, KEY_NTH, KEY_COUNT, KEY_RATE, KEY_FROM, KEY_TO, KEYS };

/* Both lists end with NULL. A word's meaning is its index. */
struct vocabulary {
	const char *what;
	const char *const *words;
	const char *const *unbuilt;
};

static const struct vocabulary actions = {
	"action",
	(const char *const[]){ "drop", "duplicate", "delay", "reorder", "close", "reset", NULL },
	(const char *const[]){ "corrupt", "kill", "unplug", "fail", NULL },
};

static const struct vocabulary targets = {
	"target",
	(const char *const[]){ "REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR_REQ",
			       "SIDR_REP", "LAP", "APR", "MPA_REQ", "MPA_REP",
			       "data", [TARGET_CM] = "cm", NULL },
	(const char *const[]){ "sa", "ack", "completion", NULL },
};

static const struct vocabulary keys = {
	"key",
	(const char *const[]){ "by", "nth", "count", "rate", "from", "to", NULL },
	(const char *const[]){ "for", "errno", "status", NULL },
};

PRINTF_LIKE(2) static int fail(char *error, const char *format, ...)
{
	size_t used = strlen(error);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error + used, FAULT_ERROR_SIZE - used, format, arguments);
	va_end(arguments);
	return -EINVAL;
}

static int find_word(const char *const *words, const char *word)
{
	for (int i = 0; words[i]; i++)
		if (strcasecmp(words[i], word) == 0)
			return i;
	return -ENOENT;
}

/* The meaning of `word`, which is NULL if the rule ended early. */
static int look_up(const struct vocabulary *vocabulary, const char *word, char *error)
{
	const char *const *words = vocabulary->words;
	int index = word ? find_word(words, word) : -ENOENT;

	if (index >= 0)
		return index;
	if (!word)
		fail(error, "the %s is missing", vocabulary->what);
	else if (find_word(vocabulary->unbuilt, word) >= 0)
		fail(error, "the %s '%s' is not built yet", vocabulary->what, word);
	else
		fail(error, "unknown %s '%s'", vocabulary->what, word);
	for (int i = 0; words[i]; i++)
		fail(error, "%s%s", i == 0 ? "; use " : words[i + 1] ? ", " : " or ", words[i]);
	return -EINVAL;
}

/* Reads digits with an optional fraction, whatever the locale. Returns what follows, or NULL. */
static const char *read_decimal(const char *text, double *number)
{
	double weight = 1;

	if (!isdigit((unsigned char)*text))
		return NULL;
	for (*number = 0; isdigit((unsigned char)*text); text++)
		*number = *number * 10 + (*text - '0');
	if (*text != '.' || !isdigit((unsigned char)text[1]))
		return text;
	for (text++; isdigit((unsigned char)*text); text++) {
		weight /= 10;
		*number += weight * (*text - '0');
	}
	return text;
}

static uint64_t nearest(double positive)
{
	return ((uint64_t)(2 * positive) + 1) / 2;
}

static bool read_duration(const char *text, uint64_t *ns)
{
	static const char *const units[] = { "us", "ms", "s", NULL };
	static const double unit_ns[] = { NS_PER_US, NS_PER_MS, NS_PER_S };
	double number;
	const char *rest = read_decimal(text, &number);
	int unit = rest ? find_word(units, rest) : -ENOENT;

	if (unit < 0 || number * unit_ns[unit] > MAX_BY_NS)
		return false;
	*ns = nearest(number * unit_ns[unit]);
	return *ns > 0;
}

static bool read_count(const char *text, uint32_t *count)
{
	double number;
	const char *rest = read_decimal(text, &number);

	if (!rest || *rest || strchr(text, '.') || number < 1 || number > UINT32_MAX)
		return false;
	*count = (uint32_t)number;
	return true;
}

static bool read_rate(const char *text, uint32_t *ppm)
{
	double percent;
	const char *rest = read_decimal(text, &percent);

	if (!rest || strcmp(rest, "%") != 0 || percent > 100)
		return false;
	*ppm = (uint32_t)nearest(percent * FAULT_RATE_ALWAYS / 100);
	return *ppm > 0;
}

static bool read_node(const char *text, char node[FAULT_NODE_SIZE])
{
	return *text && snprintf(node, FAULT_NODE_SIZE, "%s", text) < FAULT_NODE_SIZE;
}

/* NULL, or what the value should have been. */
static const char *set_key(struct fault_rule *rule, enum key key, const char *value)
{
	switch (key) {
	case KEY_BY:
		return read_duration(value, &rule->by_ns)
			       ? NULL
			       : "a time in us, ms or s, up to 3600s, such as by=200ms";
	case KEY_NTH:
	case KEY_COUNT:
		return read_count(value, key == KEY_NTH ? &rule->nth : &rule->count)
			       ? NULL
			       : "a whole number from 1 to 4294967295";
	case KEY_RATE:
		return read_rate(value, &rule->rate_ppm)
			       ? NULL
			       : "a percentage from 0.0001% to 100%, such as rate=1%";
	default:
		return read_node(value, key == KEY_FROM ? rule->from : rule->to)
			       ? NULL
			       : "a node's name, of 1 to 63 characters";
	}
}

static int parse_key(struct fault_rule *rule, char *word, bool given[KEYS], char *error)
{
	char *value = word;
	int key = look_up(&keys, strsep(&value, "="), error);

	if (key < 0)
		return key;
	if (given[key])
		return fail(error, "'%s' is given twice", word);
	given[key] = true;
	if (key == KEY_BY && rule->action == FAULT_DROP)
		return fail(error, "'%s' goes with every action but drop", word);

	const char *wanted = set_key(rule, key, value ? value : "");

	if (wanted)
		return fail(error, "bad value in '%s%s%s'; use %s", word, value ? "=" : "",
			    value ? value : "", wanted);
	return 0;
}

static int copy_text(struct fault_rule *rule, const char *text, char *error)
{
	if (strlen(text) >= sizeof rule->text)
		return fail(error, "a rule may have up to %zu characters", sizeof rule->text - 1);
	for (size_t i = 0; text[i]; i++) {
		unsigned char c = text[i];

		if (c != '\t' && (c < ' ' || c > '~'))
			return fail(error, "character %zu is not printable ASCII", i + 1);
		rule->text[i] = (char)(c == '\t' ? ' ' : c);
	}
	return 0;
}

int fault_rule_parse(struct fault_rule *rule, const char *text, char error[FAULT_ERROR_SIZE])
{
	char words[FAULT_RULE_SIZE], *rest;
	bool given[KEYS] = { false };

	*rule = (struct fault_rule){ .nth = 1, .rate_ppm = FAULT_RATE_ALWAYS };
	error[0] = '\0';
	if (copy_text(rule, text, error) < 0)
		return -EINVAL;
	memcpy(words, rule->text, sizeof words);

	int action = look_up(&actions, strtok_r(words, " ", &rest), error);
	int target = action < 0 ? action : look_up(&targets, strtok_r(NULL, " ", &rest), error);

	if (target < 0)
		return target;
	rule->action = action;
	rule->kinds = target == TARGET_CM ? CM_KINDS : 1U << target;
	if (action == FAULT_DELAY || action == FAULT_REORDER)
		rule->by_ns = DEFAULT_BY_NS;
	for (char *word; (word = strtok_r(NULL, " ", &rest));)
		if (parse_key(rule, word, given, error) < 0)
			return -EINVAL;
	/* nth=3 alone means the third match and no other. */
	if (given[KEY_NTH] && !given[KEY_COUNT] && !given[KEY_RATE])
		rule->count = 1;
	return 0;
}

int fault_rule_check(const struct fault_rule *rule, enum device_kind kind,
		     char error[FAULT_ERROR_SIZE])
{
	const char *action = actions.words[rule->action];
	const char *target = targets.words[__builtin_ctz(rule->kinds)];
	bool cuts = rule->action == FAULT_CLOSE || rule->action == FAULT_RESET;

	error[0] = '\0';
	if (kind == DEVICE_IWARP && !cuts && rule->action != FAULT_DELAY)
		return fail(error, "TCP would hide a '%s'; on iwarp use close, reset or delay",
			    action);
	if (kind == DEVICE_IWARP && !(rule->kinds & ~MAD_KINDS))
		return fail(error, "iwarp sends no %s; use MPA_REQ, MPA_REP, data or cm", target);
	if (kind == DEVICE_IWARP)
		return 0;
	if (cuts)
		return fail(error, "'%s' ends a TCP connection, so it needs --device iwarp",
			    action);
	if (rule->kinds == 1U << PACKET_DATA)
		return fail(error, "the target '%s' is not built yet, except for --device iwarp",
			    target);
	return rule->kinds & MAD_KINDS ? 0 : fail(error, "only --device iwarp sends an %s", target);
}
