/* Finds the name that a mistyped word most likely stands for. */
#pragma once

#include <stddef.h>

struct near_miss {
	const char *word;
	const char *best; /* NULL while nothing is near */
	size_t distance;
};

void near_miss_consider(struct near_miss *miss, const char *name);
