/* The words of a rule come from tables, which also supply the lists in error messages. */
#include "tap/fault_rule.h"

#include <ctype.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DEFAULT_BY_NS (200 * NS_PER_MS)
#define MAX_BY_NS (3600 * NS_PER_S)
#define MAD_KINDS ((1U << CM_MAD_KINDS) - 1)
#define CM_KINDS (MAD_KINDS | 1U << PACKET_MPA_REQ | 1U << PACKET_MPA_REP)

#define TIMED_ACTIONS                                                                              \
	(1U << FAULT_DUPLICATE | 1U << FAULT_DELAY | 1U << FAULT_REORDER | 1U << FAULT_CLOSE |     \
	 1U << FAULT_RESET)

// clang-format off
#define ERRNOS(X) \
	X(ENOMEM) X(EINVAL) X(EAGAIN) X(EBUSY) X(EINTR) X(EIO) X(EPERM) X(EACCES) X(EFAULT) \
	X(ENODEV) X(ENOENT) X(ENOSPC) X(ENOBUFS) X(ENOSYS) X(EMFILE) X(EOPNOTSUPP) X(ETIMEDOUT) \
	X(ENETUNREACH) X(EHOSTUNREACH)
#define STATUSES(X) \
	X(RETRY_EXC_ERR) X(RNR_RETRY_EXC_ERR) X(LOC_LEN_ERR) X(LOC_QP_OP_ERR) X(LOC_PROT_ERR) \
	X(LOC_ACCESS_ERR) X(WR_FLUSH_ERR) X(MW_BIND_ERR) X(BAD_RESP_ERR) X(REM_INV_REQ_ERR) \
	X(REM_ACCESS_ERR) X(REM_OP_ERR) X(REM_ABORT_ERR) X(RESP_TIMEOUT_ERR) X(FATAL_ERR) \
	X(GENERAL_ERR)
// clang-format on
#define AS_WORD(name) #name,
#define AS_VERB(name) "ibv_" #name,
#define AS_ERRNO(name) name,
#define AS_STATUS(name) IBV_WC_##name,

enum { TARGET_CM = PACKET_SA + 1 };
enum key {
	KEY_BY,
	KEY_FOR,
	KEY_ERRNO,
	KEY_STATUS,
	KEY_NTH,
	KEY_COUNT,
	KEY_RATE,
	KEY_FROM,
	KEY_TO,
	KEYS
};

/* The list ends with NULL. A word's meaning is its index. */
struct vocabulary {
	const char *what;
	const char *const *words;
};

static const struct vocabulary actions = {
	"action",
	(const char *const[]){ "drop", "duplicate", "delay", "reorder", "corrupt", "close", "reset",
			       "kill", "unplug", "fail", NULL },
};

static const struct vocabulary targets = {
	"target",
	(const char *const[]){ "REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR_REQ",
			       "SIDR_REP", "LAP", "APR", "MPA_REQ", "MPA_REP", "data", "ack",
			       "sa", [TARGET_CM] = "cm", NULL },
};

/* In the order of enum tap_point. */
static const struct vocabulary failing_targets = {
	"target",
	(const char *const[]){ "completion", "receive", FAILING_VERBS(AS_VERB) NULL },
};

static const struct vocabulary keys = {
	"key",
	(const char *const[]){ "by", "for", "errno", "status", "nth", "count", "rate", "from", "to",
			       NULL },
};

/* The first of each is the default. */
static const struct vocabulary errnos = { "errno", (const char *const[]){ ERRNOS(AS_WORD) NULL } };
static const struct vocabulary statuses = { "status",
					    (const char *const[]){ STATUSES(AS_WORD) NULL } };
static const int errno_values[] = { ERRNOS(AS_ERRNO) };
static const int status_values[] = { STATUSES(AS_STATUS) };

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
	case KEY_FOR:
		return read_duration(value, key == KEY_BY ? &rule->by_ns : &rule->for_ns)
			       ? NULL
			       : "a time in us, ms or s, up to 3600s, such as 200ms";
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

static int set_failure(struct fault_rule *rule, enum key key, const char *value, char *error)
{
	static const char prefix[] = "IBV_WC_";

	if (key == KEY_STATUS && value && strncasecmp(value, prefix, strlen(prefix)) == 0)
		value += strlen(prefix);

	int index = look_up(key == KEY_ERRNO ? &errnos : &statuses, value, error);

	if (index >= 0)
		rule->failure = key == KEY_ERRNO ? errno_values[index] : status_values[index];
	return MIN_OF(index, 0);
}

/* NULL, or the rules that the key is for. */
static const char *find_misuse(const struct fault_rule *rule, enum key key)
{
	if (key == KEY_BY && !(TIMED_ACTIONS & 1U << rule->action))
		return "duplicate, delay, reorder, close and reset";
	if (key == KEY_FOR && rule->action != FAULT_UNPLUG)
		return "unplug";
	if (key == KEY_ERRNO && rule->kinds != 1U << PACKET_VERB)
		return "a failing verb, as in 'fail ibv_reg_mr'";
	if (key == KEY_STATUS && rule->kinds != 1U << PACKET_COMPLETION)
		return "'fail completion' and 'fail receive'";
	return NULL;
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
	if (find_misuse(rule, key))
		return fail(error, "'%s' goes only with %s", word, find_misuse(rule, key));
	if (key == KEY_ERRNO || key == KEY_STATUS)
		return set_failure(rule, key, value, error);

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

static int parse_failing_target(struct fault_rule *rule, const char *word, char *error)
{
	int index = look_up(&failing_targets, word, error);

	if (index < 0)
		return index;
	rule->verb = TAP_AT_COMPLETION + index;
	rule->kinds = 1U << (rule->verb < TAP_FIRST_VERB ? PACKET_COMPLETION : PACKET_VERB);
	rule->failure = rule->verb == TAP_AT_RECEIVE	  ? IBV_WC_LOC_LEN_ERR
			: rule->verb == TAP_AT_COMPLETION ? status_values[0]
							  : errno_values[0];
	return 0;
}

static int parse_target(struct fault_rule *rule, const char *word, char *error)
{
	if (rule->action == FAULT_FAIL)
		return parse_failing_target(rule, word, error);
	if (word && find_word(failing_targets.words, word) >= 0)
		return fail(error, "the target '%s' goes only with the action fail", word);

	int target = look_up(&targets, word, error);

	if (target >= 0)
		rule->kinds = target == TARGET_CM ? CM_KINDS : 1U << target;
	return MIN_OF(target, 0);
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

	if (action < 0)
		return action;
	rule->action = action;
	if (parse_target(rule, strtok_r(NULL, " ", &rest), error) < 0)
		return -EINVAL;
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

uint64_t fault_rule_points(const struct fault_rule *rule)
{
	if (rule->action == FAULT_FAIL)
		return TAP_BIT(rule->verb);
	if (rule->kinds == 1U << PACKET_DATA)
		return TAP_BIT(TAP_AT_DATA);
	return rule->kinds == 1U << PACKET_ACK ? TAP_BIT(TAP_AT_ACK) : 0;
}

const char *packet_kind_name(unsigned kind)
{
	return kind == PACKET_COMPLETION ? failing_targets.words[0] : targets.words[kind];
}

const char *fault_verb_name(enum tap_point verb)
{
	return failing_targets.words[verb - TAP_AT_COMPLETION];
}

const char *fault_failure_name(enum tap_point point, int failure)
{
	const struct vocabulary *names = point < TAP_FIRST_VERB ? &statuses : &errnos;
	const int *values = point < TAP_FIRST_VERB ? status_values : errno_values;

	for (int i = 0; names->words[i]; i++)
		if (values[i] == failure)
			return names->words[i];
	return "?";
}

static int check_for_iwarp(const struct fault_rule *rule, const char *target, char *error)
{
	if (rule->action != FAULT_DELAY && rule->action <= FAULT_CORRUPT)
		return fail(error,
			    "TCP would hide a '%s'; on iwarp use close, reset, delay, kill, unplug "
			    "or fail",
			    actions.words[rule->action]);
	if (!(rule->kinds & ~(MAD_KINDS | 1U << PACKET_ACK | 1U << PACKET_SA)))
		return fail(error, "iwarp sends no %s; use MPA_REQ, MPA_REP, data or cm", target);
	return 0;
}

int fault_rule_check(const struct fault_rule *rule, enum device_kind kind,
		     char error[FAULT_ERROR_SIZE])
{
	error[0] = '\0';
	if (rule->action == FAULT_FAIL)
		return 0;

	const char *target = packet_kind_name(__builtin_ctz(rule->kinds));

	if (kind == DEVICE_IWARP)
		return check_for_iwarp(rule, target, error);
	if (rule->action == FAULT_CLOSE || rule->action == FAULT_RESET)
		return fail(error, "'%s' ends a TCP connection, so it needs --device iwarp",
			    actions.words[rule->action]);
	if (rule->kinds == 1U << PACKET_SA && kind != DEVICE_IB)
		return fail(error, "only --device ib has a subnet administrator, the '%s'", target);
	if (rule->kinds == 1U << PACKET_MPA_REQ || rule->kinds == 1U << PACKET_MPA_REP)
		return fail(error, "only --device iwarp sends an %s", target);
	return 0;
}
