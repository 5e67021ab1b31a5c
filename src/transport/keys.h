/* The table of memory keys: handing out slots, opening and closing entries, and local lookups. */
#pragma once

#include "transport/hca.h"

MUST_USE int keys_init(struct hca *hca);
void keys_finish(struct hca *hca);

/* A key whose entry is closed. The limits on regions and windows leave a slot for each. */
uint32_t key_allocate(struct hca *hca, struct object *owner);
/* The entry has been closed by now. */
void key_free(struct hca *hca, uint32_t key);

/* The object that has the key's index, whatever its tag, or NULL. */
struct object *key_owner(const struct hca *hca, uint32_t key);

static inline struct key_entry *key_entry_of(const struct hca *hca, uint32_t key)
{
	return &hca->tables->keys[key_slot(hca->tables, key)];
}

struct key_grant {
	uint32_t pd, access, qpn;
	uint64_t iova, length, address;
};

/* The entry is closed until now. */
void key_open(struct hca *hca, uint32_t key, const struct key_grant *grant);
/* When this returns, no peer touches memory by the key. A closed entry is left alone. */
void key_close(struct hca *hca, uint32_t key);

/*
 * key_translate() for an on-demand key, which also brings in the pages of the first `used` bytes.
 * Gives 0 if one of them is not mapped with that right.
 */
uint64_t key_page_in(const struct hca *hca, struct remote_range range, uint32_t used, uint32_t pd,
		     uint32_t qpn, uint32_t access);

/* Part of a list of entries. It is a structure so that it takes one register. */
struct extent {
	uint32_t offset, length;
};

/* Goes on with keys_map() from a key that may be on demand. A call in its loop would slow all. */
bool keys_map_on_demand(const struct hca *hca, uint32_t pd, const struct ibv_sge *sge,
			struct extent rest, uint32_t access, struct span *span);

/*
 * Appends to `span` the `length` bytes that start `offset` bytes into a list of at least that size.
 * Returns false if a key does not give `access` (0 to read) to a part that is needed.
 */
static inline bool keys_map(const struct hca *hca, uint32_t pd, const struct ibv_sge *sge,
			    uint32_t offset, uint32_t length, uint32_t access, struct span *span)
{
	for (; length; sge++) {
		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}

		struct remote_range part = { sge->addr + offset, sge->lkey,
					     MIN_OF(sge->length - offset, length) };
		uint64_t address = key_translate(hca->tables, part, pd, 0, access | ACCESS_LOCAL);

		if (unlikely(!address))
			return keys_map_on_demand(hca, pd, sge, (struct extent){ offset, length },
						  access, span);
		span_append(span, (void *)(uintptr_t)address, part.length);
		length -= part.length;
		offset = 0;
	}
	return true;
}
