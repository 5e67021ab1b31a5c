/*
 * Why something was refused, for `--check` to tell. The code that refuses leaves the reason for its
 * thread, and whoever reports the failure takes it. Unless reasons are wanted, nothing is written.
 */
#pragma once

#include "base/util.h"

enum { REFUSAL_SIZE = 256 };

/* Called once, before any other thread runs. */
void refusals_want(void);

COLD PRINTF_LIKE(1) void refusal_leave(const char *format, ...);

/* Gives `result`, whatever its type. */
#define refusal(result, ...) (refusal_leave(__VA_ARGS__), (result))

/* Moves the thread's reason to `text`. Returns false, and makes that empty, if there is none. */
bool refusal_take(char text[REFUSAL_SIZE]);
