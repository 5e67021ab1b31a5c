/*
 * An intrusive hash table with fixed-size keys, on a node's memory. Peers choose many of the keys,
 * so the hash is seeded. An empty index holds no memory.
 */
#pragma once

#include "base/hash.h"
#include "cm/node.h"

struct cm_key {
	uint64_t words[3];
};

/* All zeroes is an entry that is in no index. */
struct cm_entry {
	struct cm_key key;
	UT_hash_handle hh;
};

struct cm_index {
	struct cm_entry *head;
	const struct cm_memory *memory;
	uint64_t seed;
};

static inline struct cm_key cm_key(uint64_t first, uint64_t second)
{
	return (struct cm_key){ { first, second } };
}

static inline bool cm_entry_is_indexed(const struct cm_entry *entry)
{
	return entry->hh.tbl != NULL;
}

/* `key` is not in the index yet. Fails with -ENOMEM. */
MUST_USE int cm_index_add(struct cm_index *index, struct cm_entry *entry, struct cm_key key);

/* Does nothing to an entry that is in no index. */
void cm_index_remove(struct cm_index *index, struct cm_entry *entry);

/* The struct that has the entry with this key at `offset`, or NULL. */
void *cm_index_find_at(const struct cm_index *index, struct cm_key key, size_t offset);

#define cm_index_find(index, key, type, member)                                                    \
	((type *)cm_index_find_at(index, key, offsetof(type, member)))
