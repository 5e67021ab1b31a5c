#include "control/limits.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#define KEY(field, unit, least)                                                                    \
	{                                                                                          \
#field, LIMIT_##unit, least, offsetof(struct device_limits, field),                \
			sizeof device_limits_max.field, 0                                          \
	}
#define FEATURE(name, bit)                                                                         \
	{                                                                                          \
		name, LIMIT_FEATURE, .feature = FEATURE_##bit                                      \
	}

const struct limit_key limit_keys[] = {
	KEY(max_mr_size, BYTES, 1),
	KEY(max_qp, COUNT, 1),
	KEY(max_qp_wr, COUNT, 1),
	KEY(max_sge, COUNT, 1),
	KEY(max_sge_rd, COUNT, 0),
	KEY(max_inline_data, BYTES, 0),
	KEY(max_cq, COUNT, 1),
	KEY(max_cqe, COUNT, 1),
	KEY(max_mr, COUNT, 1),
	KEY(max_pd, COUNT, 1),
	KEY(max_qp_rd_atom, COUNT, 0),
	KEY(max_qp_init_rd_atom, COUNT, 0),
	KEY(max_mw, COUNT, 0),
	KEY(max_mcast_grp, COUNT, 0),
	KEY(max_mcast_qp_attach, COUNT, 0),
	KEY(max_ah, COUNT, 0),
	KEY(max_srq, COUNT, 0),
	KEY(max_srq_wr, COUNT, 0),
	KEY(max_srq_sge, COUNT, 0),
	KEY(max_dm_size, BYTES, 0),
	KEY(num_comp_vectors, COUNT, 1),
	KEY(max_mtu, MTU, 256),
	KEY(active_mtu, MTU, 256),
	KEY(max_msg_sz, BYTES, 1),
	KEY(memlock, BYTES, 0),
	FEATURE("atomics", ATOMICS),
	FEATURE("windows", WINDOWS),
	FEATURE("srq_resize", SRQ_RESIZE),
	FEATURE("xrc", XRC),
	FEATURE("odp", ON_DEMAND_PAGING),
	FEATURE("implicit_odp", IMPLICIT_PAGING),
	FEATURE("device_memory", DEVICE_MEMORY),
	FEATURE("timestamps", TIMESTAMPS),
	FEATURE("parent_domains", PARENT_DOMAINS),
	{ 0 },
};

_Static_assert(ARRAY_SIZE(limit_keys) <= 64, "struct limit_wishes has a bit for each");

const struct limit_key *limit_key_named(const char *name)
{
	for_each_limit_key(key)
		if (strcasecmp(key->name, name) == 0)
			return key;
	return NULL;
}

uint64_t limit_get(const struct device_limits *limits, const struct limit_key *key)
{
	const void *field = (const char *)limits + key->offset;

	if (key->feature)
		return (limits->features & key->feature) != 0;
	return key->size == sizeof(uint64_t) ? *(const uint64_t *)field : *(const uint32_t *)field;
}

static void set(struct device_limits *limits, const struct limit_key *key, uint64_t value)
{
	void *field = (char *)limits + key->offset;

	if (key->feature)
		limits->features = (limits->features & ~key->feature) | (value ? key->feature : 0);
	else if (key->size == sizeof(uint64_t))
		*(uint64_t *)field = value;
	else
		*(uint32_t *)field = (uint32_t)value;
}

bool limit_is_possible(const struct limit_key *key, uint64_t value)
{
	return value >= key->least && value <= limit_get(&device_limits_max, key) &&
	       (key->unit != LIMIT_MTU || !(value & (value - 1)));
}

const char *limit_text(const struct limit_key *key, uint64_t value, char text[LIMIT_TEXT_SIZE])
{
	if (key->feature)
		snprintf(text, LIMIT_TEXT_SIZE, value ? "on" : "off");
	else if (value == UINT64_MAX)
		snprintf(text, LIMIT_TEXT_SIZE, "unlimited");
	else
		snprintf(text, LIMIT_TEXT_SIZE, "%" PRIu64, value);
	return text;
}

void limit_wish(struct limit_wishes *wishes, const struct limit_key *key, uint64_t value)
{
	wishes->given |= UINT64_C(1) << (key - limit_keys);
	set(&wishes->values, key, value);
}

bool limit_is_wished(const struct limit_wishes *wishes, const struct limit_key *key)
{
	return wishes->given >> (key - limit_keys) & 1;
}

bool limit_wishes_are_possible(const struct limit_wishes *wishes)
{
	for_each_limit_key(key)
		if (limit_is_wished(wishes, key) &&
		    !limit_is_possible(key, limit_get(&wishes->values, key)))
			return false;
	return true;
}

void limits_grant(struct device_limits *limits, const struct limit_wishes *wishes)
{
	for_each_limit_key(key)
		if (limit_is_wished(wishes, key))
			set(limits, key, limit_get(&wishes->values, key));
}

const struct limit_key *limits_contradict(const struct device_limits *limits,
					  const struct limit_wishes *wishes)
{
	for_each_limit_key(key)
		if (limit_is_wished(wishes, key) &&
		    limit_get(limits, key) != limit_get(&wishes->values, key))
			return key;
	return NULL;
}

bool limits_equal(const struct device_limits *a, const struct device_limits *b)
{
	return !limits_contradict(a, &(struct limit_wishes){ UINT64_MAX, *b });
}
