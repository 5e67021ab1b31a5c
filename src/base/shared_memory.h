/*
 * Anonymous shared memory. It has no name that another user could open, takes no room in /dev/shm,
 * and goes when its last user does. Its size is sealed, so no peer can make our accesses fault.
 */
#pragma once

#include "base/util.h"

/* Gives a close-on-exec descriptor for `size` zeroed bytes. -EFBIG: `ulimit -Hf` is less. */
MUST_USE int shared_memory_create(const char *name, size_t size);

/* Gives NULL unless `fd` is sealed memory of exactly this size. The caller keeps `fd`. */
void *shared_memory_map(int fd, size_t size, bool writable);

/* Creates memory that this mapping alone can write, where the kernel can see to that. */
MUST_USE int shared_memory_publish(const char *name, size_t size, void **mapping);

/* Does nothing to NULL. */
void shared_memory_unmap(const void *mapping, size_t size);

/* Puts private zeroed memory in a mapping's place, so that a forked child disturbs nobody. */
void shared_memory_disown(const void *mapping, size_t size);
