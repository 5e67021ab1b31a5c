/*
 * The daemon keeps some descriptors free, for the links and status of the programs that are in.
 * What it refuses for want of descriptors gets -ENFILE, since -EMFILE would be the caller's own
 * lack.
 */
#pragma once

#include <stdbool.h>

enum {
	SPARE_FDS = 8,
	/* A run is refused while it can still be told why: this leaves room for its first program.
	 */
	SPARE_FDS_FOR_A_RUN = SPARE_FDS + 12,
};

/* `count` is one of those two. */
bool has_spare_fds(int count);

/* What a user can do about it. */
void spare_fds_explain(char *text, int size);
