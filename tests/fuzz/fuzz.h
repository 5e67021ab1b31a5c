/*
 * A fuzz target is a file NAME_fuzz.c with these two functions. It keeps no state from one input to
 * the next, and aborts when something that must hold does not. docs/testing.md has the list.
 */
#pragma once

#include <assert.h>

#include "wire/cursor.h"

void fuzz_one(struct reader input);
/* Calls seed() with each input that the search starts from. */
void fuzz_seeds(void);

/* replay.c runs it, and libfuzzer.c saves it. */
void seed(const void *bytes, size_t size);

/* An input with several parts is a series of steps. Each target gives `kind` its own meaning. */
struct fuzz_step {
	uint8_t kind;
	const uint8_t *bytes;
	size_t size;
};

/* A step that claims more than is left gets what is left. */
static inline bool read_step(struct reader *input, struct fuzz_step *step)
{
	step->kind = read_u8(input);
	step->size = read_be16(input);
	step->size = MIN_OF(step->size, input->left);
	step->bytes = read_span(input, step->size);
	return step->bytes;
}

/* support.c. These put a seed together, and the last passes it to seed() and starts anew. */
void add_bytes(const void *bytes, size_t size);
void add_step(uint8_t kind, const void *bytes, size_t size);
void finish_seed(void);

void seed_from_file(const char *path);
/* Calls `take` for each file that matches, and gives their number. */
size_t for_each_file(const char *pattern, void (*take)(const char *path));

/* In a block of just that size, for the sanitizers to watch. The caller frees it. */
uint8_t *exact_copy(const void *bytes, size_t size);

bool is_printable(const char *text, const char *also_allowed);
