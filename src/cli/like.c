/* --like FILE[:NAME] */
#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/devinfo.h"
#include "cli/failure.h"
#include "cli/json.h"
#include "cli/limits.h"

enum {
	WINDOW_FLAGS = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A |
		       IBV_DEVICE_MEM_WINDOW_TYPE_2B,
};

struct likeness {
	const char *like;
	const json_t *card;
	struct limit_wishes *wishes;
	char *unmatched; /* a list for the warning, or NULL */
};

PRINTF_LIKE(2) static void add_to_list(char **list, const char *format, ...)
{
	char item[128], *longer;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(item, sizeof item, format, arguments);
	va_end(arguments);
	longer = format_text("%s%s%s", *list ? *list : "", *list ? ", " : "", item);
	free(*list);
	*list = longer;
}

static const char *field(const struct likeness *likeness, const char *name)
{
	return text_in(likeness->card, name);
}

static bool has_word(const struct likeness *likeness, const char *name, const char *word)
{
	const char *text = field(likeness, name);
	size_t length = strlen(word);

	for (const char *at = text; at && (at = strstr(at, word)); at++)
		if ((at == text || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

/* What may follow a number: "4096 (5)", "131072Bytes", a list of flags. */
static bool read_number(const struct likeness *likeness, const char *name, uint64_t *number)
{
	const char *text = field(likeness, name);
	char *end;

	if (!text)
		return false;
	errno = 0;
	*number = strtoull(text, &end, strncmp(text, "0x", 2) ? 10 : 16);
	if (end == text || errno || (*end && *end != ' ' && strncmp(end, "Bytes", 5) != 0))
		die("--like %s: %s is '%.40s', which is not a number", likeness->like, name, text);
	return true;
}

static uint64_t number_or_zero(const struct likeness *likeness, const char *name)
{
	uint64_t number;

	return read_number(likeness, name, &number) ? number : 0;
}

/* What --limit has set stays. ibv_devinfo prints a count past 2^31 as negative, which is past ours
 * too. */
static void take(struct likeness *likeness, const struct limit_key *key, uint64_t value)
{
	uint64_t most = limit_get(&device_limits_max, key);

	if (limit_is_wished(likeness->wishes, key))
		return;
	if (value > most && key->unit != LIMIT_MTU) {
		add_to_list(&likeness->unmatched, "%s %" PRId64 " (ours is %" PRIu64 ")", key->name,
			    (int64_t)value, most);
		value = most;
	}
	if (!limit_is_possible(key, value))
		die("--like %s: %s is %" PRIu64 ", which no adapter can have; --limit overrides it",
		    likeness->like, key->name, value);
	limit_wish(likeness->wishes, key, value);
}

static void take_named(struct likeness *likeness, const char *name, uint64_t value)
{
	take(likeness, limit_key_named(name), value);
}

/* A line that an older release does not print stands for something that its programs cannot use. */
static void take_features(struct likeness *likeness)
{
	uint64_t flags = number_or_zero(likeness, "device_cap_flags");
	uint64_t device_memory = number_or_zero(likeness, "maximum available device memory");
	const char *atomics = field(likeness, "atomic_cap");

	if (atomics)
		take_named(likeness, "atomics", !strstr(atomics, "ATOMIC_NONE"));
	take_named(likeness, "windows",
		   (flags & WINDOW_FLAGS) || number_or_zero(likeness, "max_mw"));
	take_named(likeness, "srq_resize", (flags & IBV_DEVICE_SRQ_RESIZE) != 0);
	take_named(likeness, "xrc", (flags & IBV_DEVICE_XRC) != 0);
	take_named(likeness, "odp", has_word(likeness, "general_odp_caps", "ODP_SUPPORT"));
	take_named(likeness, "implicit_odp",
		   has_word(likeness, "general_odp_caps", "ODP_SUPPORT_IMPLICIT"));
	take_named(likeness, "timestamps",
		   number_or_zero(likeness, "completion timestamp_mask") != 0);
	take_named(likeness, "device_memory", device_memory != 0);
	take_named(likeness, "max_dm_size", device_memory);
}

static void name_what_we_lack(struct likeness *likeness)
{
	static const struct {
		uint64_t flag;
		const char *name;
	} flags[] = {
		{ IBV_DEVICE_AUTO_PATH_MIG, "path migration" },
		{ IBV_DEVICE_RESIZE_MAX_WR, "resizing a QP" },
		{ IBV_DEVICE_UD_IP_CSUM | IBV_DEVICE_RAW_IP_CSUM, "checksum offload" },
		{ IBV_DEVICE_MANAGED_FLOW_STEERING, "flow steering" },
	};
	static const struct {
		const char *field, *name;
	} counts[] = {
		{ "max_tso", "TSO" },
		{ "max_rwq_indirection_tables", "RSS" },
		{ "max_num_tags", "tag matching" },
		{ "max_cq_count", "CQ moderation" },
	};
	uint64_t ports = number_or_zero(likeness, "phys_port_cnt");
	const char *transport = field(likeness, "transport");

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (number_or_zero(likeness, "device_cap_flags") & flags[i].flag)
			add_to_list(&likeness->unmatched, "%s", flags[i].name);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		if (number_or_zero(likeness, counts[i].field))
			add_to_list(&likeness->unmatched, "%s", counts[i].name);
	if (has_word(likeness, "atomic_cap", "ATOMIC_GLOB"))
		add_to_list(&likeness->unmatched, "ATOMIC_GLOB");
	if (transport && !has_word(likeness, "transport", "InfiniBand") &&
	    !has_word(likeness, "transport", "iWARP"))
		add_to_list(&likeness->unmatched, "the transport '%.40s'", transport);
	if (ports > 1)
		add_to_list(&likeness->unmatched, "phys_port_cnt %" PRIu64 " (ours is 1)", ports);
}

/* Releases from before RoCE print no link layer, and some print "IB". */
static enum device_kind kind_of(const struct likeness *likeness)
{
	if (has_word(likeness, "transport", "iWARP"))
		return DEVICE_IWARP;
	return has_word(likeness, "link_layer", "Ethernet") ? DEVICE_ROCE : DEVICE_IB;
}

/* An iWARP card says 0 to these for being iWARP, which --device has overruled. */
static bool is_for_datagrams(const struct limit_key *key)
{
	return strstr(key->name, "mcast") || strcmp(key->name, "max_ah") == 0;
}

/* Some drivers leave these at 0 although the card reads, sends datagrams and has windows. */
static bool is_unreported(const struct likeness *likeness, const struct limit_key *key)
{
	if (strcmp(key->name, "max_mw") == 0)
		return number_or_zero(likeness, "device_cap_flags") & WINDOW_FLAGS;
	return strcmp(key->name, "max_sge_rd") == 0 || strcmp(key->name, "max_ah") == 0;
}

static void take_card(struct likeness *likeness, struct options *options)
{
	enum device_kind kind = kind_of(likeness);
	uint64_t value;

	if (!options->request.kind_is_given) {
		options->request.kind = options->kind = kind;
		options->request.kind_is_given = true;
	}
	for_each_limit_key(key) {
		if (key->feature || (kind == DEVICE_IWARP && is_for_datagrams(key)))
			continue;
		/* Some drivers have no MTU to report while their port is down. */
		if (key->unit == LIMIT_MTU && has_word(likeness, key->name, "invalid"))
			continue;
		if (read_number(likeness, key->name, &value) &&
		    (value || !is_unreported(likeness, key)))
			take(likeness, key, value);
	}
	take_features(likeness);
	name_what_we_lack(likeness);
}

static const char *choose_card(const json_t *cards, const char *path, const char *wanted)
{
	const char *name;
	const json_t *card;
	char *names = NULL;

	json_object_foreach((json_t *)cards, name, card) {
		if (!wanted || strcmp(name, wanted) == 0) {
			free(names);
			return name;
		}
		add_to_list(&names, "%s", name);
	}
	if (!names)
		die("--like: '%s' has no card in it: it has no line with \"hca_id:\", as the "
		    "output of 'ibv_devinfo -v' has",
		    path);
	die("--like: '%s' has no card '%s', only %s", path, wanted, names);
}

void limits_follow_card(struct options *options, const char *like)
{
	/* A file's own name may have a colon. */
	const char *colon = access(like, F_OK) == 0 ? NULL : strrchr(like, ':');
	char *path =
		format_text("%.*s", (int)(colon ? (size_t)(colon - like) : strlen(like)), like);
	json_t *cards = devinfo_read(path);
	const char *name = choose_card(cards, path, colon ? colon + 1 : NULL);
	struct likeness likeness = { like, json_object_get(cards, name), &options->request.limits,
				     NULL };

	if (!field(&likeness, "max_qp") && !field(&likeness, "max_sge"))
		die("--like: '%s' has no limits for %s: save the output of 'ibv_devinfo -v', with "
		    "the -v",
		    path, name);
	if (!field(&likeness, "active_mtu"))
		die("--like: '%s' ends before the port of %s: save the whole output of "
		    "'ibv_devinfo -v'",
		    path, name);
	take_card(&likeness, options);
	if (likeness.unmatched)
		complain("--like: warning: %s has more than nohca: %s", name, likeness.unmatched);
	free(likeness.unmatched);
	json_decref(cards);
	free(path);
}
