/* What the conductor does to the fabric and its programs while they work. */
#pragma once

#include <sys/types.h>

#include "board.h"

struct mischief {
	struct rng rng;
	pid_t daemon;
	uint32_t act_ms; /* the mean length of an act */
	uint64_t kills, stops, hits;
};

/* Plays each act once, in random order. Connections must get through after each. */
void mischief_play_bout(struct mischief *mischief);
