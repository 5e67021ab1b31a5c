#include "sim/arena.h"

enum { FREED = 0xdd };

/* It lies just before its block. */
struct header {
	_Alignas(ARENA_GRAIN) uint16_t size_class;
	uint16_t next_free;
};

static struct arena arena;

static struct header *header_of(void *block)
{
	return (struct header *)block - 1;
}

static void *allocate(const struct cm_memory *memory, size_t size)
{
	size_t size_class = align_up(size, ARENA_GRAIN) / ARENA_GRAIN;
	size_t end = arena.used + sizeof(struct header) + size_class * ARENA_GRAIN;
	uint8_t *block;

	(void)memory;
	if (size_class >= ARENA_SIZE_CLASSES)
		return NULL;
	if (arena.first_free[size_class]) {
		block = arena.bytes + arena.first_free[size_class];
		arena.first_free[size_class] = header_of(block)->next_free;
	} else if (end <= ARENA_SIZE) {
		block = arena.bytes + arena.used + sizeof(struct header);
		header_of(block)->size_class = (uint16_t)size_class;
		arena.used = end;
	} else {
		return NULL;
	}
	return memset(block, 0, size);
}

static void release(const struct cm_memory *memory, void *block)
{
	struct header *header = header_of(block);

	(void)memory;
	memset(block, FREED, (size_t)header->size_class * ARENA_GRAIN);
	header->next_free = arena.first_free[header->size_class];
	arena.first_free[header->size_class] = (uint16_t)((uint8_t *)block - arena.bytes);
}

const struct cm_memory arena_memory = { allocate, release };

void arena_reset(void)
{
	memset(&arena, 0, offsetof(struct arena, bytes));
}

void arena_save(struct arena *copy)
{
	memcpy(copy, &arena, offsetof(struct arena, bytes) + arena.used);
}

void arena_restore(const struct arena *copy)
{
	memcpy(&arena, copy, offsetof(struct arena, bytes) + copy->used);
}
