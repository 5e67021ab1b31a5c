/* An adapter's limits and features by name, as `--limit` and `--like` set them. */
#pragma once

#include "base/device_info.h"
#include "base/util.h"

enum limit_unit {
	LIMIT_COUNT,
	LIMIT_BYTES,
	LIMIT_MTU,     /* bytes: a power of two */
	LIMIT_FEATURE, /* 0 or 1 */
};

/* The most that a key can be is its value in device_limits_max. */
struct limit_key {
	const char *name;
	enum limit_unit unit;
	uint32_t least;
	uint32_t offset, size; /* in struct device_limits */
	uint32_t feature;
};

/* Ends with a key that has no name. */
extern const struct limit_key limit_keys[];

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declared name
#define for_each_limit_key(key) for (const struct limit_key *key = limit_keys; key->name; key++)

/* In any letter case. NULL if there is none. */
const struct limit_key *limit_key_named(const char *name);

uint64_t limit_get(const struct device_limits *limits, const struct limit_key *key);
bool limit_is_possible(const struct limit_key *key, uint64_t value);

enum { LIMIT_TEXT_SIZE = 24 };

/* Writes "32", "off" or "unlimited", and returns `text`. */
const char *limit_text(const struct limit_key *key, uint64_t value, char text[LIMIT_TEXT_SIZE]);

/* Values for some of the keys. All zeroes asks for nothing. */
struct limit_wishes {
	uint64_t given; /* a bit for each key */
	struct device_limits values;
};

void limit_wish(struct limit_wishes *wishes, const struct limit_key *key, uint64_t value);
bool limit_is_wished(const struct limit_wishes *wishes, const struct limit_key *key);
bool limit_wishes_are_possible(const struct limit_wishes *wishes);
void limits_grant(struct device_limits *limits, const struct limit_wishes *wishes);

/* The first key that is wished for and has another value in `limits`, or NULL. */
const struct limit_key *limits_contradict(const struct device_limits *limits,
					  const struct limit_wishes *wishes);
bool limits_equal(const struct device_limits *a, const struct device_limits *b);
