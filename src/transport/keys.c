#include "transport/keys.h"

#include <assert.h>
#include <stdlib.h>

enum { INDEX_MASK = 0xffffff };

struct key_owner {
	struct object *object; /* NULL while the slot is free */
	uint32_t plain_index;  /* the slot, under a generation that moves on with each use */
	uint32_t next_free;
};

/* The inverse of an odd number modulo 2^32. Each round of Newton's method doubles the good bits. */
static uint32_t inverse_of(uint32_t odd)
{
	uint32_t inverse = odd;

	for (int round = 0; round < 4; round++)
		inverse *= 2 - odd * inverse;
	return inverse;
}

int keys_init(struct hca *hca)
{
	hca->keys.owners = calloc(KEY_SLOTS, sizeof *hca->keys.owners);
	hca->keys.first_free = KEY_SLOTS;
	hca->keys.scrambler = (uint32_t)rng_next(&hca->rng) | 1;
	hca->tables->key_unscrambler = inverse_of(hca->keys.scrambler);
	hca->tables->key_salt = (uint32_t)rng_next(&hca->rng);
	return hca->keys.owners ? 0 : -ENOMEM;
}

void keys_finish(struct hca *hca)
{
	free(hca->keys.owners);
}

static uint32_t index_of(const struct hca *hca, const struct key_owner *owner)
{
	return (owner->plain_index * hca->keys.scrambler + hca->tables->key_salt) & INDEX_MASK;
}

static struct key_owner *take_slot(struct hca *hca)
{
	struct key_owner *owner;

	if (hca->keys.first_free != KEY_SLOTS) {
		owner = &hca->keys.owners[hca->keys.first_free];
		hca->keys.first_free = owner->next_free;
		return owner;
	}
	assert(hca->keys.used < KEY_SLOTS);
	owner = &hca->keys.owners[hca->keys.used];
	owner->plain_index = (uint32_t)rng_next(&hca->rng) << KEY_SLOT_BITS | hca->keys.used++;
	return owner;
}

uint32_t key_allocate(struct hca *hca, struct object *object)
{
	struct key_owner *owner = take_slot(hca);

	owner->object = object;
	/* Index 0 is skipped, so that no tag makes the key 0. */
	do
		owner->plain_index += KEY_SLOTS;
	while (index_of(hca, owner) == 0);
	return index_of(hca, owner) << KEY_TAG_BITS | rng_below(&hca->rng, KEY_TAG_MASK + 1);
}

void key_free(struct hca *hca, uint32_t key)
{
	uint32_t slot = key_slot(hca->tables, key);

	hca->keys.owners[slot].object = NULL;
	hca->keys.owners[slot].next_free = hca->keys.first_free;
	hca->keys.first_free = slot;
}

struct object *key_owner(const struct hca *hca, uint32_t key)
{
	const struct key_owner *owner = &hca->keys.owners[key_slot(hca->tables, key)];

	return index_of(hca, owner) == key >> KEY_TAG_BITS ? owner->object : NULL;
}

void key_open(struct hca *hca, uint32_t key, const struct key_grant *grant)
{
	struct key_entry *entry = key_entry_of(hca, key);

	entry->pd = grant->pd;
	entry->access = grant->access;
	entry->qpn = grant->qpn;
	entry->iova = grant->iova;
	entry->length = grant->length;
	entry->address = grant->address;
	atomic_store_explicit(&entry->key, key, memory_order_release);
}

void key_close(struct hca *hca, uint32_t key)
{
	struct key_entry *entry = key_entry_of(hca, key);
	uint32_t open_key = atomic_exchange(&entry->key, 0);

	if (hca->lazy)
		lazy_fill_all(hca->lazy);
	if (open_key && (entry->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)))
		hca->host->revoke(hca, open_key, 0);
}

COLD uint64_t key_page_in(const struct hca *hca, struct remote_range range, uint32_t used,
			  uint32_t pd, uint32_t qpn, uint32_t access)
{
	uint64_t address =
		key_translate(hca->tables, range, pd, qpn, access | IBV_ACCESS_ON_DEMAND);
	bool writes = access &
		      (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);

	return address && hca->host->page_in(address, used, writes) == 0 ? address : 0;
}

COLD bool keys_map_on_demand(const struct hca *hca, uint32_t pd, const struct ibv_sge *sge,
			     struct extent rest, uint32_t access, struct span *span)
{
	access |= ACCESS_LOCAL;
	for (; rest.length; sge++, rest.offset = 0) {
		struct remote_range part = { sge->addr + rest.offset, sge->lkey,
					     MIN_OF(sge->length - rest.offset, rest.length) };
		uint64_t address = key_translate(hca->tables, part, pd, 0, access);

		if (!part.length)
			continue;
		if (!address && !(address = key_page_in(hca, part, part.length, pd, 0, access)))
			return false;
		span_append(span, (void *)(uintptr_t)address, part.length);
		rest.length -= part.length;
	}
	return true;
}
