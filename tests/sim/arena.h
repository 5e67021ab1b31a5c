/*
 * Memory at a fixed address whose whole contents can be saved and put back, pointers and all.
 * There is one arena. A freed block is overwritten, so that a use after free goes wrong at once.
 */
#pragma once

#include "cm/node.h"

enum { ARENA_SIZE = 64 * 1024, ARENA_GRAIN = 16, ARENA_SIZE_CLASSES = 128 };

struct arena {
	size_t used;
	uint16_t first_free[ARENA_SIZE_CLASSES]; /* offsets into `bytes`; 0 for none */
	_Alignas(ARENA_GRAIN) uint8_t bytes[ARENA_SIZE];
};

extern const struct cm_memory arena_memory;

void arena_reset(void);
void arena_save(struct arena *copy);
void arena_restore(const struct arena *copy);
