/* What a process holds, noted at each calm, when it has no connection. */
#pragma once

#include <sys/types.h>

#include "board.h"

enum holding { HOLDS_MEMORY, HOLDS_DESCRIPTORS, HOLDS_MAPPINGS, HOLDS_THREADS, HOLDING_COUNT };

enum { LEAST_SAMPLES = 3 };

struct footprint {
	char name[16];
	pid_t pid;
	size_t count;
	long (*samples)[HOLDING_COUNT];
};

void footprint_note(struct footprint *footprint);
/* Prints the first third of the samples beside the last. Returns whether nothing has grown. */
bool footprint_report(const struct footprint *footprint, const char *prefix);
/* The CPU time of a process that is not our child. */
double cpu_seconds_of(pid_t pid);
