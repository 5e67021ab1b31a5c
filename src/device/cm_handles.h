/*
 * Small numbers that stand for objects. A freed number is given out again before any new one,
 * because librdmacm indexes a table of 65536 entries by them.
 */
#pragma once

#include "base/util.h"

struct cm_handle_slot {
	void *object;	    /* NULL while the slot is free */
	uint32_t next_free; /* then, the next free slot */
};

/* All zeroes is an empty table, and one that is emptied becomes so again. */
struct cm_handles {
	struct cm_handle_slot *slots;
	uint32_t capacity, count;
	uint32_t first_free; /* `capacity` if there is none */
};

MUST_USE int cm_handles_add(struct cm_handles *handles, void *object, uint32_t *handle);
void cm_handles_remove(struct cm_handles *handles, uint32_t handle);

static inline void *cm_handles_find(const struct cm_handles *handles, uint32_t handle)
{
	return handle < handles->capacity ? handles->slots[handle].object : NULL;
}
