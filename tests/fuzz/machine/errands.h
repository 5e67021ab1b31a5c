/*
 * What a program and the CLI do with their daemon, through the product's own clients. Any errand
 * may be run at any time, and may fail. A scene is an order in which they succeed.
 */
#pragma once

#include "fuzz.h"

enum { ERRANDS = 24, ERRAND_PORT = 7471 };

struct scene {
	uint8_t setting;
	const char *errands; /* a letter each, from 'a' */
};

extern const struct scene scenes[];
extern const size_t scene_count;

/* Gives 0 or an error, and then lets the program settle. */
int errand_run(unsigned number);
/* How much time that errand lets pass, which is all that it does. Mostly 0. */
uint64_t errand_pause_ns(unsigned number);
/* Closes what errands have opened, and ends the program. */
void errands_finish(void);

/* The same for all of a scene, on a machine that was started for it. Aborts if an errand fails. */
void scene_play(const struct scene *scene, void (*after_each)(unsigned number));
