/* Protection domains and memory regions. Destroying one that has children fails with -EBUSY. */
#pragma once

#include "transport/keys.h"

enum {
	ACCESS_REMOTE_WRITES = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	ACCESS_REMOTE = ACCESS_REMOTE_WRITES | IBV_ACCESS_REMOTE_READ,
	/* A region of device memory. Programs cannot set it: optional flags are dropped. */
	ACCESS_ON_DEVICE = IBV_ACCESS_OPTIONAL_FIRST,
};

/* Its number is never reused, and is what keys and gates know it by. */
struct pd {
	struct object object;
	struct hca *hca;
	struct ref in_original; /* of an alias */
};

MUST_USE int pd_create(struct hca *hca, struct pd **pd);
/* A child of `original` with its number, so the same domain to every key: a parent domain. */
MUST_USE int pd_create_alias(struct pd *original, struct pd **alias);
MUST_USE int pd_destroy(struct pd *pd);

struct region {
	uint64_t address, length;
	uint64_t iova; /* what work requests call the first byte */
	uint32_t access;
};

struct mr {
	struct object object;
	struct hca *hca;
	struct ref in_pd, on_device_memory;
	uint32_t key; /* both local and remote */
	struct region region;
	uint64_t pinned_bytes;
};

/* Checks all but that the memory exists, which the caller sees to. */
MUST_USE int region_check(const struct device_info *info, const struct region *region);

MUST_USE int mr_create(struct pd *pd, const struct region *region, struct mr **mr);
/* The key stays the same. On failure, so does everything else. */
MUST_USE int mr_change(struct mr *mr, struct pd *pd, const struct region *region);
MUST_USE int mr_destroy(struct mr *mr);

/* The region with exactly this key, or NULL. */
struct mr *mr_find(const struct hca *hca, uint32_t key);

static inline struct pd *pd_of(const struct ref *in_pd)
{
	return container_of(in_pd->target, struct pd, object);
}
