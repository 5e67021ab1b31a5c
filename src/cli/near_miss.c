#include "cli/near_miss.h"

#include <string.h>

#include "base/util.h"

enum { LONGEST_WORD = 32, MOST_TYPOS = 2 };

/* The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = { { 0 } };

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			size_t best = i + j;

			if (i && j) {
				best = MIN_OF(cost[i - 1][j], cost[i][j - 1]) + 1;
				best = MIN_OF(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN_OF(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void near_miss_consider(struct near_miss *miss, const char *name)
{
	size_t word_length = strlen(miss->word), name_length = strlen(name);
	size_t distance;

	if (word_length > LONGEST_WORD || name_length > LONGEST_WORD)
		return;
	distance = edit_distance(miss->word, word_length, name, name_length);
	if (word_length > MOST_TYPOS && strncmp(miss->word, name, word_length) == 0)
		distance = MIN_OF(distance, 1);
	if (distance > MOST_TYPOS || 2 * distance >= name_length)
		return;
	if (!miss->best || distance < miss->distance) {
		miss->best = name;
		miss->distance = distance;
	}
}
