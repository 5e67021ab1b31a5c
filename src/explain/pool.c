#include "explain/pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_TEXT = 1024 };

struct block {
	struct list link;
	size_t size;
	uint64_t bytes[];
};

void (*pool_exhausted)(void) = abort;

void pool_init(struct pool *pool)
{
	list_init(&pool->blocks);
	pool->bytes = 0;
}

void pool_clear(struct pool *pool)
{
	list_for_each_safe(block, &pool->blocks, struct block, link)
		free(block);
	pool_init(pool);
}

static struct block *take_out(struct pool *pool, void *bytes)
{
	struct block *block = bytes ? container_of(bytes, struct block, bytes) : NULL;

	if (block) {
		list_remove(&block->link);
		pool->bytes -= block->size;
	}
	return block;
}

void *pool_resize(struct pool *pool, void *bytes, size_t size)
{
	struct block *old = take_out(pool, bytes);
	size_t old_size = old ? old->size : 0;
	struct block *block = realloc(old, sizeof *block + size);

	if (!block) {
		pool_exhausted();
		abort();
	}
	if (size > old_size)
		memset((char *)block->bytes + old_size, 0, size - old_size);
	block->size = size;
	pool->bytes += size;
	list_append(&pool->blocks, &block->link);
	return block->bytes;
}

void pool_free(struct pool *pool, void *bytes)
{
	free(take_out(pool, bytes));
}

void *pool_grow(struct pool *pool, void *array, size_t count, size_t element_size)
{
	if (count & (count - 1))
		return array;
	return pool_resize(pool, array, (count ? 2 * count : 1) * element_size);
}

char *pool_vprint(struct pool *pool, const char *format, va_list arguments)
{
	char text[LONGEST_TEXT];

	vsnprintf(text, sizeof text, format, arguments);

	size_t size = strlen(text) + 1;

	return memcpy(pool_resize(pool, NULL, size), text, size);
}

char *pool_print(struct pool *pool, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = pool_vprint(pool, format, arguments);
	va_end(arguments);
	return text;
}
