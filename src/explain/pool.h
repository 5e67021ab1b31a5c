/* The memory of one analysis, which is freed together. Nothing here returns without it. */
#pragma once

#include <stdarg.h>

#include "base/list.h"

struct pool {
	struct list blocks;
	size_t bytes; /* in use */
};

/* Called when there is no memory left, and must not return. The default aborts. */
extern void (*pool_exhausted)(void);

void pool_init(struct pool *pool);
void pool_clear(struct pool *pool);

/* As realloc, but new bytes are zero. */
__attribute__((returns_nonnull)) void *pool_resize(struct pool *pool, void *bytes, size_t size);
void pool_free(struct pool *pool, void *bytes);

#define pool_new(pool, type) ((type *)pool_resize(pool, NULL, sizeof(type)))

/* Makes room for one more in an array that has `count` elements and only ever grew by this. */
void *pool_grow(struct pool *pool, void *array, size_t count, size_t element_size);

__attribute__((format(printf, 2, 0))) char *pool_vprint(struct pool *pool, const char *format,
							va_list arguments);
PRINTF_LIKE(2) char *pool_print(struct pool *pool, const char *format, ...);
