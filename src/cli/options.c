#include "cli/options.h"

#include <arpa/inet.h>
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/failure.h"
#include "cli/ipoib.h"
#include "cli/limits.h"
#include "cli/near_miss.h"
#include "cli/tap.h"
#include "cli/verdict.h"
#include "control/device_kind.h"
#include "control/place.h"

enum {
	FOR_ALL = FOR_RUN | FOR_IPOIB | FOR_DOWN | FOR_WAIT | FOR_STATUS | FOR_LINK | FOR_FAULT |
		  FOR_TRACE | FOR_EXPLORE,
	REPEATS = 1 << 16,
	VALUE_IS_OPTIONAL = 1 << 17,
	NEEDS_COMMAND = 1 << 18, /* `env` has the other options of `run` */
	HELP_COLUMN = 20
};

#define LONGEST_TIMEOUT_S 1e9

struct option_row {
	const char *name;
	const char *value_name; /* NULL for a switch */
	void (*take)(struct options *options, const char *name, const char *value);
	unsigned uses; /* the commands that have it, and whether it REPEATS */
	const char *help;
};

uint64_t options_number(const char *what, const char *text, uint64_t least, uint64_t most)
{
	uint64_t number;
	char *end;

	errno = 0;
	number = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno || number < least || number > most)
		die("%s must be a number from %" PRIu64 " to %" PRIu64 ", not '%s'", what, least,
		    most, text);
	return number;
}

uint64_t options_size(const char *option, const char *text)
{
	static const char units[] = "KMGT";
	size_t digits = strspn(text, "0123456789.");
	const char *rest = text + digits + strspn(text + digits, " ");
	const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
	char *number = format_text("%.*s", (int)digits, text), *end;
	long double size = strtold(number, &end);
	bool is_number = digits && !*end;

	free(number);
	if (unit) {
		size *= (long double)(UINT64_C(1) << 10 * (unit - units + 1));
		rest += 1 + (tolower((unsigned char)rest[1]) == 'i');
	}
	rest += toupper((unsigned char)*rest) == 'B';
	if (!is_number || *rest || size >= (long double)INT64_MAX ||
	    (!unit && size != (uint64_t)size))
		die("--%s must be a number of bytes, such as 4096, 100K or 1.5G, not '%s'", option,
		    text);
	return (uint64_t)size;
}

const char *options_forwarded(const struct options *options, const char *name)
{
	size_t length = strlen(name);

	for (const char *entry = options->request.options; *entry; entry += strlen(entry) + 1)
		if (strncmp(entry, name, length) == 0 && entry[length] == '=')
			return entry + length + 1;
	return NULL;
}

void options_forward(struct options *options, const char *name, const char *value)
{
	size_t room = CORE_OPTIONS_SIZE - 1 - options->forwarded_size;
	size_t length = snprintf(options->request.options + options->forwarded_size, room, "%s=%s",
				 name, value ? value : "");

	if (length >= room)
		die("too many options: at --%s they pass %d bytes", name, CORE_OPTIONS_SIZE - 1);
	options->forwarded_size += length + 1;
}

void options_forward_output(struct options *options, const char *name, const char *value, int fd)
{
	assert(options->fd_count < CONTROL_MAX_FDS);
	options_forward(options, name, value);
	options_forward(options, CORE_OPTION_FD, (char[]){ (char)('0' + options->fd_count), '\0' });
	options->fds[options->fd_count++] = fd;
}

void options_keep_for_run(struct options *options, const char *name, const char *value)
{
	size_t count = 0;

	while (options->for_run[count])
		count++;
	if (count == OPTIONS_MOST_FOR_RUN)
		die("too many options: at --%s they pass %d", name, OPTIONS_MOST_FOR_RUN);
	options->for_run[count] =
		format_text("--%s%s%s", name, value ? "=" : "", value ? value : "");
}

static const char *checked_name(const char *option, const char *value)
{
	if (!place_name_is_valid(value))
		die("--%s '%s': a name is 1 to %d letters, digits and \"_-.:\", and starts with "
		    "neither '.' nor '-'",
		    option, value, CORE_NAME_SIZE - 1);
	return value;
}

static void take_device(struct options *options, const char *name, const char *value)
{
	if (!device_kind_parse(value, &options->kind))
		die("--%s '%s': the kinds are roce, iwarp and ib", name, value);
	options->request.kind = options->kind;
	options->request.kind_is_given = true;
}

static void take_name(struct options *options, const char *name, const char *value)
{
	snprintf(options->request.device_name, DEVICE_NAME_SIZE, "%s", checked_name(name, value));
}

static void take_fabric(struct options *options, const char *name, const char *value)
{
	options->fabric = checked_name(name, value);
}

static void take_node(struct options *options, const char *name, const char *value)
{
	snprintf(options->request.node, CORE_NAME_SIZE, "%s", checked_name(name, value));
}

static bool is_unicast(const struct gid *address)
{
	uint32_t ipv4;

	memcpy(&ipv4, address->raw + GID_IPV4_OFFSET, sizeof ipv4);
	if (gid_is_ipv4(address) && (ipv4 == INADDR_ANY || ipv4 == INADDR_BROADCAST))
		return false;
	return !gid_is_zero(address) && !gid_is_multicast(address);
}

static void take_address(struct options *options, const char *name, const char *value)
{
	struct gid *address = &options->request.address;
	struct in_addr ipv4;

	if (inet_pton(AF_INET, value, &ipv4) == 1)
		*address = gid_from_ipv4(&ipv4);
	else if (inet_pton(AF_INET6, value, address->raw) != 1)
		die("--%s '%s' is not an IPv4 or IPv6 address", name, value);
	if (!is_unicast(address))
		die("--%s '%s' is not the address of one host", name, value);
}

static void take_sm(struct options *options, const char *name, const char *value)
{
	if (strcmp(value, "builtin") != 0 && strcmp(value, "none") != 0)
		die("--sm takes builtin or none, not '%s'", value);
	options_forward(options, name, value);
}

static void take_netdev(struct options *options, const char *name, const char *value)
{
	/* The kernel would take the alias "eth0:1" for eth0. */
	errno = ENODEV;
	options->netdev = value;
	options->request.netdev = strchr(value, ':') ? 0 : if_nametoindex(value);
	if (!options->request.netdev && errno == ENODEV)
		die("--%s '%s': this network namespace has no such interface; see 'ip link'", name,
		    value);
	if (!options->request.netdev)
		die("--%s '%s': %s", name, value, strerror(errno));
}

static void take_adapters(struct options *options, const char *name, const char *value)
{
	(void)name;
	options->request.adapter_count =
		(uint32_t)options_number("--adapters", value, 1, CORE_MAX_ADAPTERS);
}

static void take_timeout(struct options *options, const char *name, const char *value)
{
	char *end;
	double seconds = strtod(value, &end);

	if (end == value || *end || !(seconds >= 0 && seconds <= LONGEST_TIMEOUT_S))
		die("--%s must be a number of seconds from 0 to %.0f, not '%s'", name,
		    LONGEST_TIMEOUT_S, value);
	options->timeout_ns = (uint64_t)(seconds * NS_PER_S);
	options->timeout_text = value;
}

static void take_seed(struct options *options, const char *name, const char *value)
{
	(void)name;
	options->seed = value;
}

static void take_html(struct options *options, const char *name, const char *value)
{
	(void)name;
	options->html = value;
}

static void take_like(struct options *options, const char *name, const char *value)
{
	(void)name;
	options->like = value;
}

#define SWITCH(field)                                                                              \
	static void take_##field(struct options *options, const char *name, const char *value)     \
	{                                                                                          \
		(void)name;                                                                        \
		(void)value;                                                                       \
		options->field = true;                                                             \
	}

SWITCH(private)
SWITCH(lazy)
SWITCH(github)
SWITCH(json)
SWITCH(help)

static const struct option_row rows[] = {
	{ "timeout", "S", take_timeout, FOR_WAIT, "give up after S seconds (default: never)" },
	{ "timeout", "S", take_timeout, FOR_EXPLORE,
	  "a run has hung after S seconds (default: from the first run's time)" },
	{ "json", NULL, take_json, FOR_STATUS | FOR_FAULT | FOR_EXPLAIN | FOR_DOCTOR | FOR_EXPLORE,
	  "print JSON" },
	{ "html", "FILE", take_html, FOR_EXPLAIN, "also write the ladders as one web page" },
	{ "github", NULL, take_github, FOR_ENV, "print the form for $GITHUB_ENV" },
	{ "mode", "MODE", ipoib_take_mode, FOR_IPOIB,
	  "how unicast travels: connected or datagram" },
	{ "pkey", "N", ipoib_take_pkey, FOR_IPOIB, "the partition (default 0xffff)" },
	{ "device", "KIND", take_device, FOR_ALL, "kind of adapter: roce, iwarp or ib" },
	{ "name", "NAME", take_name, FOR_RUN, "device name (default nohca0)" },
	{ "fabric", "NAME", take_fabric, FOR_ALL & ~FOR_EXPLORE,
	  "use a named fabric, which spans network namespaces" },
	{ "private", NULL, take_private, FOR_RUN,
	  "a fresh fabric for this command and its children" },
	{ "node", "NAME", take_node, FOR_RUN | FOR_IPOIB,
	  "be this host of the fabric (default: one per network namespace)" },
	{ "node", "NAME", take_node, FOR_WAIT | FOR_STATUS, "look at this node only" },
	{ "node", "NAME", take_node, FOR_FAULT | FOR_TRACE,
	  "only what this node sends or receives" },
	{ "node", "NAME", take_node, FOR_LINK, "the same as NODE" },
	{ "node", "NAME", take_node, FOR_DOWN, "let go of this node only" },
	{ "address", "IP", take_address, FOR_RUN | FOR_IPOIB,
	  "the node's address; lets nodes share a namespace (127.0.0.2 ...)" },
	{ "netdev", "IFACE", take_netdev, FOR_RUN,
	  "also reach other hosts through this interface; see SECURITY.md" },
	{ "sm", "WHO", take_sm, FOR_RUN | FOR_IPOIB, "who manages an ib subnet: builtin or none" },
	{ "speedup", "N", tap_take_speedup, FOR_RUN | FOR_IPOIB,
	  "the fabric's connection timers run N times faster" },
	{ "fault", "RULE", tap_take_fault, FOR_RUN | FOR_IPOIB | REPEATS,
	  "break something: 'drop RTU nth=1'; see 'nohca fault --help'" },
	{ "seed", "N", tap_take_seed, FOR_RUN,
	  "repeat QP numbers, and the decisions of rules with a rate=" },
	{ "seed", "N", take_seed, FOR_FAULT, "repeat the decisions of rules with a rate=" },
	{ "trace", NULL, tap_take_trace, FOR_RUN | NEEDS_COMMAND,
	  "connection ladder on standard error" },
	{ "pcap", "FILE", tap_take_pcap, FOR_RUN | NEEDS_COMMAND,
	  "capture every packet, for Wireshark" },
	{ "check", NULL, verdict_take_check, FOR_RUN | NEEDS_COMMAND,
	  "report misuse and leaks; exit 3 if COMMAND passed with findings" },
	{ "report", "FILE", verdict_take_report, FOR_RUN | NEEDS_COMMAND,
	  "write what the run did, as JSON" },
	{ "require-rdma", "BYTES", verdict_take_requirement,
	  FOR_RUN | NEEDS_COMMAND | VALUE_IS_OPTIONAL,
	  "exit 4 if COMMAND passed but moved less than that over RDMA" },
	{ "like", "FILE", take_like, FOR_RUN,
	  "have the limits of the card whose 'ibv_devinfo -v' output this is" },
	{ "limit", "KEY=VALUE", limits_take_limit, FOR_RUN | REPEATS,
	  "set one limit or feature, as in max_sge=2 or atomics=off" },
	{ "adapters", "N", take_adapters, FOR_RUN,
	  "adapters on the node, each with its own address and cable (default 1)" },
	{ "lazy", NULL, take_lazy, FOR_RUN,
	  "touch buffers and complete work as late as a card may" },
	{ "help", NULL, take_help, FOR_ALL | FOR_EXPLAIN | FOR_DOCTOR, "show this help" },
};

static bool is_for(const struct option_row *row, const struct command *command)
{
	return (row->uses & command->id) ||
	       (command->id == FOR_ENV && (row->uses & (FOR_RUN | NEEDS_COMMAND)) == FOR_RUN);
}

void options_print_help(const struct command *command)
{
	for (const struct option_row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		int width;

		if (!is_for(row, command))
			continue;
		width = printf(row->uses & VALUE_IS_OPTIONAL ? "  --%s[=%s]" : "  --%s %s",
			       row->name, row->value_name ? row->value_name : "");
		printf("%*s%s\n", MAX_OF(HELP_COLUMN - width, 1), "", row->help);
	}
}

/* `argument` is as the user typed it, without any "=value". */
static const struct option_row *find_row(const struct command *command, const char *argument)
{
	struct near_miss miss = { .word = argument + strspn(argument, "-") };

	if (strcmp(argument, "-h") == 0)
		miss.word = "help";
	for (const struct option_row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		if (command->id == FOR_ENV && (row->uses & NEEDS_COMMAND) &&
		    strcmp(miss.word, row->name) == 0)
			die("'%s' reports on a command, so it belongs to 'nohca run', which also "
			    "works in a shell that has used 'nohca env'",
			    argument);
		if (!is_for(row, command) && !(command->id == FOR_EXPLORE && (row->uses & FOR_RUN)))
			continue;
		if (strcmp(miss.word, row->name) == 0 && miss.word != argument + 1)
			return row;
		near_miss_consider(&miss, row->name);
	}
	if (miss.best)
		die("unknown option '%s' for '%s'; did you mean '--%s'?", argument, command->name,
		    miss.best);
	die("unknown option '%s' for '%s'; see 'nohca %s --help'", argument, command->name,
	    command->name);
}

static void take(struct options *options, const struct command *command,
		 const struct option_row *row, const char *value)
{
	/* `explore` must know the kind of adapter that a card gives. */
	if (is_for(row, command) || row->take == take_like)
		row->take(options, row->name, value);
	/* Each of explore's runs is private anyway. */
	if (command->id == FOR_EXPLORE && row->uses & FOR_RUN && row->take != take_private)
		options_keep_for_run(options, row->name, value);
}

static bool looks_like_size(const char *word)
{
	return isdigit((unsigned char)*word) && !word[strspn(word, "0123456789.kKmMgGtTiBb")];
}

/* Takes the option at `arguments`, and returns what follows it. */
static char **take_option(struct options *options, const struct command *command, char **arguments,
			  const char *seen[ARRAY_SIZE(rows)])
{
	char *argument = *arguments++;
	char *equals = strchr(argument, '=');
	char *spelling = format_text("%.*s", (int)strcspn(argument, "="), argument);
	const struct option_row *row = find_row(command, spelling);
	const char *value = equals ? equals + 1 : NULL;
	const char **earlier = &seen[row - rows];

	free(spelling);
	if (value && !row->value_name)
		die("--%s takes no value, but was given '%s'", row->name, value);
	if (!value && row->value_name && !(row->uses & VALUE_IS_OPTIONAL)) {
		value = *arguments++;
		if (!value)
			die("--%s needs a value: --%s %s", row->name, row->name, row->value_name);
	}
	if (!value && (row->uses & VALUE_IS_OPTIONAL) && *arguments && looks_like_size(*arguments))
		die("--%s takes its value after '=': write --%s=%s, or put -- before a command of "
		    "that name",
		    row->name, row->name, *arguments);
	if (!*earlier || (row->uses & REPEATS))
		take(options, command, row, value);
	else if (value && strcmp(*earlier, value) != 0)
		die("--%s is given twice, as '%s' and as '%s'", row->name, *earlier, value);
	*earlier = value ? value : "";
	return arguments;
}

static bool are_one_file(const char *path, const char *other)
{
	struct stat a, b;

	if (stat(path, &a) < 0 || stat(other, &b) < 0)
		return strcmp(path, other) == 0;
	return S_ISREG(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool names_file(const struct option_row *row)
{
	return row->value_name && strcmp(row->value_name, "FILE") == 0;
}

/* Of any two, one is written. */
static void check_files_differ(const char *const seen[ARRAY_SIZE(rows)])
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		for (size_t j = 0; j < i && seen[i] && names_file(&rows[i]); j++)
			if (seen[j] && names_file(&rows[j]) && are_one_file(seen[i], seen[j]))
				die("--%s and --%s both name '%s', and one would overwrite the "
				    "other",
				    rows[j].name, rows[i].name, seen[i]);
}

void options_parse(struct options *options, const struct command *command, char **arguments)
{
	const char *seen[ARRAY_SIZE(rows)] = { NULL };
	bool more_options = true;

	*options = (struct options){ .timeout_ns = TIME_NEVER, .operands = arguments };
	while (*arguments) {
		const char *argument = *arguments;

		if (more_options && strcmp(argument, "--") == 0) {
			more_options = false;
			arguments++;
		} else if (more_options && argument[0] == '-' && argument[1]) {
			arguments = take_option(options, command, arguments, seen);
		} else {
			options->operands[options->operand_count++] = *arguments++;
			more_options &= !(command->id & (FOR_RUN | FOR_EXPLORE));
		}
	}
	options->operands[options->operand_count] = NULL;
	check_files_differ(seen);
	if (options->private && options->fabric)
		die("--private contradicts --fabric %s", options->fabric);
	if (options->netdev && options->request.adapter_count > 1)
		die("--adapters %" PRIu32
		    " contradicts --netdev %s: a node on an interface has one "
		    "adapter",
		    options->request.adapter_count, options->netdev);
	if (options->like && !options->help)
		limits_follow_card(options, options->like);
}
