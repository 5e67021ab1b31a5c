#include "device/cm_handles.h"

#include <errno.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 16, MAX_CAPACITY = 1 << 24 };

static int grow(struct cm_handles *handles)
{
	uint32_t capacity = handles->capacity ? 2 * handles->capacity : FIRST_CAPACITY;
	struct cm_handle_slot *slots =
		capacity <= MAX_CAPACITY ? realloc(handles->slots, capacity * sizeof *slots) : NULL;

	if (!slots)
		return -ENOMEM;
	for (uint32_t i = handles->capacity; i < capacity; i++)
		slots[i] = (struct cm_handle_slot){ .next_free = i + 1 };
	handles->slots = slots;
	handles->capacity = capacity;
	return 0;
}

int cm_handles_add(struct cm_handles *handles, void *object, uint32_t *handle)
{
	if (handles->first_free == handles->capacity && grow(handles) < 0)
		return -ENOMEM;
	*handle = handles->first_free;
	handles->first_free = handles->slots[*handle].next_free;
	handles->slots[*handle].object = object;
	handles->count++;
	return 0;
}

void cm_handles_remove(struct cm_handles *handles, uint32_t handle)
{
	handles->slots[handle] = (struct cm_handle_slot){ .next_free = handles->first_free };
	handles->first_free = handle;
	if (--handles->count)
		return;
	free(handles->slots);
	*handles = (struct cm_handles){ 0 };
}
