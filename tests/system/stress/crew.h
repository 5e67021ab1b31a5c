/* The conductor's workers. Whenever it waits, it also looks for one that has died or hung. */
#pragma once

#include <sys/types.h>

#include "board.h"

/* The first workers, one on each node, are never killed. */
enum { LONG_LIVED = 2 };

/* Returns once all of them are at work. */
void crew_start(int board_fd);
pid_t crew_pid(uint32_t worker);
/* Kills it, and starts another in its place. */
void crew_replace(uint32_t worker);
void crew_wait(uint64_t ms);
/* Waits until more connections have been seen through. */
void crew_await_progress(void);
/* Has them begin nothing new, and waits until every connection has ended. */
void crew_calm(void);
/* After a calm. Each must exit with 0. */
void crew_dismiss(void);
