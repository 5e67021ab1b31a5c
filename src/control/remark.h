/*
 * What `--check` has to say. Programs write remarks into a named pipe that `nohca run` reads, so
 * they arrive at once, from any fabric, and whatever the program has done with its descriptors.
 */
#pragma once

#include <limits.h>

#include "base/util.h"

#define ENV_CHECK "NOHCA_CHECK" /* the pipe's path */

enum remark_level {
	REMARK_FINDING, /* a mistake, which changes the exit status */
	REMARK_NOTE,	/* something that a correct program may meet too */
	REMARK_LEAK,
	REMARK_LEVELS,
};

enum { SITE_FRAMES = 3, SITE_MODULE_SIZE = 384, REMARK_TEXT_SIZE = 640 };

/* A place in a program, and its callers. */
struct site {
	struct site_frame {
		uint64_t address;	       /* of the call, as the module's file has it */
		char module[SITE_MODULE_SIZE]; /* empty after the last frame */
	} frames[SITE_FRAMES];
};

struct remark {
	uint8_t level; /* enum remark_level */
	int32_t pid;
	char program[32];
	char kind[32];	 /* "cq-overflow" */
	char object[64]; /* "CQ 3", or empty */
	char text[REMARK_TEXT_SIZE];
	struct site created, called;
};

_Static_assert(sizeof(struct remark) <= PIPE_BUF, "remarks of several processes do not interleave");

/* Does nothing if nobody reads the pipe. It allocates nothing and is no cancellation point. */
void remark_send(const char *path, const struct remark *remark);
