#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

static uint8_t draft[1 << 20];
static size_t draft_size;

/* Outside a test of its own, a fixture's cmocka assertion would exit without a word. */
__attribute__((constructor)) static void make_fixtures_abort(void)
{
	setenv("CMOCKA_TEST_ABORT", "1", true);
}

void add_bytes(const void *bytes, size_t size)
{
	struct writer writer = writer_over(draft + draft_size, sizeof draft - draft_size);

	write_bytes(&writer, bytes, size);
	assert(!writer.overrun);
	draft_size += size;
}

void add_step(uint8_t kind, const void *bytes, size_t size)
{
	const uint8_t header[] = { kind, (uint8_t)(size >> 8), (uint8_t)size };

	assert(size <= UINT16_MAX);
	add_bytes(header, sizeof header);
	add_bytes(bytes, size);
}

void finish_seed(void)
{
	seed(draft, draft_size);
	draft_size = 0;
}

void seed_from_file(const char *path)
{
	FILE *file = fopen(path, "re");

	if (!file) {
		perror(path);
		exit(EXIT_FAILURE);
	}
	draft_size = fread(draft, 1, sizeof draft, file);
	fclose(file);
	finish_seed();
}

size_t for_each_file(const char *pattern, void (*take)(const char *path))
{
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return 0;

	size_t count = found.gl_pathc;

	for (size_t i = 0; i < count; i++)
		take(found.gl_pathv[i]);
	globfree(&found);
	return count;
}

uint8_t *exact_copy(const void *bytes, size_t size)
{
	uint8_t *copy = malloc(size);

	assert(copy);
	return memcpy(copy, bytes, size);
}

bool is_printable(const char *text, const char *also_allowed)
{
	while (*text && ((*text >= ' ' && *text <= '~') || strchr(also_allowed, *text)))
		text++;
	return !*text;
}
