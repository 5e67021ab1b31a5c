/* --limit KEY=VALUE */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "cli/failure.h"
#include "cli/limits.h"
#include "cli/near_miss.h"

static const struct limit_key *find_key(const char *name)
{
	const struct limit_key *found =
		limit_key_named(!strcasecmp(name, "mtu")	  ? "active_mtu"
				: !strcasecmp(name, "atomic_cap") ? "atomics"
								  : name);
	struct near_miss miss = { .word = name };
	char *all = format_text("%s", "");

	if (found) {
		free(all);
		return found;
	}
	for_each_limit_key(key) {
		char *longer = format_text("%s%s%s", all, *all ? ", " : "", key->name);

		free(all);
		all = longer;
		near_miss_consider(&miss, key->name);
	}
	if (miss.best)
		die("--limit: unknown key '%s'; did you mean '%s'?", name, miss.best);
	die("--limit: unknown key '%s'; the keys are %s", name, all);
}

static uint64_t read_switch(const struct limit_key *key, const char *text)
{
	static const char *const words[] = { "off",  "on", "no", "yes",		"false",
					     "true", "0",  "1",	 "ATOMIC_NONE", "ATOMIC_HCA" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strcasecmp(text, words[i]) == 0)
			return i % 2;
	die("--limit %s must be on or off, not '%s'", key->name, text);
}

static uint64_t read_value(const struct limit_key *key, const char *text)
{
	bool hexadecimal = strncasecmp(text, "0x", 2) == 0;
	uint64_t value;
	char *end;

	if (key->unit == LIMIT_FEATURE)
		return read_switch(key, text);
	if (strcasecmp(text, "unlimited") == 0)
		return UINT64_MAX;
	errno = 0;
	value = strtoull(text, &end, hexadecimal ? 16 : 10);
	if (isdigit((unsigned char)*text) && !*end && !errno)
		return value;
	if (key->unit == LIMIT_COUNT || hexadecimal)
		die("--limit %s must be a number, not '%s'", key->name, text);

	char *option = format_text("limit %s", key->name);

	value = options_size(option, text);
	free(option);
	return value;
}

void limits_take_limit(struct options *options, const char *name, const char *value)
{
	struct limit_wishes *wishes = &options->request.limits;
	const char *equals = strchr(value, '=');
	char most[LIMIT_TEXT_SIZE], earlier[LIMIT_TEXT_SIZE];

	if (!equals)
		die("--%s '%s' lacks a value: write KEY=VALUE, such as max_sge=2", name, value);

	char *key_name = format_text("%.*s", (int)strcspn(value, "= "), value);
	const struct limit_key *key = find_key(key_name);
	const char *text = equals + 1 + strspn(equals + 1, " ");
	uint64_t number = read_value(key, text);

	free(key_name);
	if (!limit_is_possible(key, number))
		die("--%s %s must be %sfrom %u to %s, not '%s'", name, key->name,
		    key->unit == LIMIT_MTU ? "a power of two " : "", key->least,
		    limit_text(key, limit_get(&device_limits_max, key), most), text);
	if (limit_is_wished(wishes, key) && limit_get(&wishes->values, key) != number)
		die("--%s %s is given twice, as '%s' and as '%s'", name, key->name,
		    limit_text(key, limit_get(&wishes->values, key), earlier), text);
	limit_wish(wishes, key, number);
}
