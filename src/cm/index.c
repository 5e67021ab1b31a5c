#define uthash_malloc(size) index->memory->allocate(index->memory, size)
#define uthash_free(block, size) index->memory->release(index->memory, block)
#include "cm/index.h"

#include <errno.h>

#include "base/rng.h"

static unsigned hash_of(const struct cm_index *index, const struct cm_key *key)
{
	uint64_t hash = index->seed;

	for (size_t i = 0; i < ARRAY_SIZE(key->words); i++)
		hash = rng_next(&(struct rng){ hash ^ key->words[i] });
	return (unsigned)hash;
}

int cm_index_add(struct cm_index *index, struct cm_entry *entry, struct cm_key key)
{
	unsigned hash = hash_of(index, &key);

	entry->key = key;
	HASH_ADD_BYHASHVALUE(hh, index->head, key, sizeof key, hash, entry);
	return cm_entry_is_indexed(entry) ? 0 : -ENOMEM;
}

void cm_index_remove(struct cm_index *index, struct cm_entry *entry)
{
	if (!cm_entry_is_indexed(entry))
		return;
	HASH_DELETE(hh, index->head, entry);
	entry->hh.tbl = NULL;
}

void *cm_index_find_at(const struct cm_index *index, struct cm_key key, size_t offset)
{
	unsigned hash = hash_of(index, &key);
	struct cm_entry *entry;

	HASH_FIND_BYHASHVALUE(hh, index->head, &key, sizeof key, hash, entry);
	return entry ? (char *)entry - offset : NULL;
}
