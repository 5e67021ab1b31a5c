/*
 * An adapter has tables of megabytes, of which an input touches a page or two. ASan would spend
 * most of the run on their shadow. So under libFuzzer they are mapped, between two guard pages.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "fuzz.h"

/* The guard is a multiple of every page size. */
enum { GUARD = 64 * 1024, LEAST_TABLE = 4 * GUARD, MOST_TABLES = 16 };

__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(free) __real_free, __wrap_free;

static struct table {
	char *start;
	size_t size;
} tables[MOST_TABLES];

static struct table *find(const void *start)
{
	for (int i = 0; i < MOST_TABLES; i++)
		if (tables[i].start == start)
			return &tables[i];
	return NULL;
}

void *__wrap_calloc(size_t count, size_t each)
{
	size_t size;

	if (__builtin_mul_overflow(count, each, &size) || count == 1 || each == 1 ||
	    size < LEAST_TABLE || size % GUARD || !find(NULL))
		return __real_calloc(count, each);

	char *block =
		mmap(NULL, GUARD + size + GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert(block != MAP_FAILED);
	mprotect(block + GUARD, size, PROT_READ | PROT_WRITE);
	*find(NULL) = (struct table){ block + GUARD, size };
	return block + GUARD;
}

void __wrap_free(void *start)
{
	struct table *table = start && (uintptr_t)start % 4096 == 0 ? find(start) : NULL;

	if (!table) {
		__real_free(start);
		return;
	}
	munmap(table->start - GUARD, GUARD + table->size + GUARD);
	table->start = NULL;
}
