/* A process that writes random bytes over the memory that its parent shares with the fabric. */
#pragma once

#include "side.h"

enum scribbled_part {
	RINGS = 1 << 0,
	BELLS = 1 << 1,
	XRC_TABLES = 1 << 2,
	SEGMENT = 1 << 3, /* the side's own, without which it cannot run */
	EVERY_PART = RINGS | BELLS | XRC_TABLES | SEGMENT,
};

struct scribbling {
	unsigned parts;
	/* One in this many of the words that are in use, at each pass. 0 is every byte there is. */
	uint32_t sparseness;
	uint64_t seed;
};

/* With the mappings of the side, which is another process. It waits for scribbler_go(). */
void scribbler_start(struct side *side, struct scribbling how);
/* Returns after its first pass. More follow. */
void scribbler_go(void);
void scribbler_kill(void);
