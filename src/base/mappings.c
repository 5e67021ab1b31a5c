#include "base/mappings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/refusal.h"

/* Linux 5.14 has them, and older headers do not. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* Up to this size, bringing the pages in costs less than reading the list of mappings. */
enum { MAX_POPULATED = 1024 * 1024 };

/* Lines come in order of address, as "START-END rwxp ...". */
static bool list_covers(FILE *maps, uint64_t start, uint64_t end, bool for_writing)
{
	char *line = NULL, *rest;
	size_t room = 0;

	while (start < end && getline(&line, &room, maps) > 0) {
		uint64_t from = strtoull(line, &rest, 16);
		uint64_t to = strtoull(rest + 1, &rest, 16);

		if (to <= start)
			continue;
		if (from > start || (for_writing ? rest[2] != 'w' : rest[1] != 'r'))
			break;
		start = to;
	}
	free(line);
	return start >= end;
}

static bool populate(uint64_t address, uint64_t length, bool for_writing)
{
	uint64_t start = address - address % (uint64_t)sysconf(_SC_PAGESIZE);

	return madvise((void *)(uintptr_t)start, address + length - start,
		       for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

int mappings_populate(uint64_t address, uint64_t length, bool for_writing)
{
	return populate(address, length, for_writing)
		       ? 0
		       : mappings_check(address, length, for_writing);
}

int mappings_check(uint64_t address, uint64_t length, bool for_writing)
{
	uint64_t start = address - address % (uint64_t)sysconf(_SC_PAGESIZE);
	size_t size = address + length - start;
	void *pages = (void *)(uintptr_t)start;
	FILE *maps;

	if (size <= MAX_POPULATED && populate(address, length, for_writing))
		return 0;
	maps = fopen("/proc/self/maps", "rce");
	/* Without the list, only holes can be found. */
	if (!maps)
		return msync(pages, size, MS_ASYNC) == 0 ? 0 : -EFAULT;

	bool covered = list_covers(maps, address, address + length, for_writing);

	fclose(maps);
	return covered ? 0
		       : refusal(-EFAULT, "not all of the range is mapped and %s",
				 for_writing ? "writable" : "readable");
}
