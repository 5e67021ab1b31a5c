/* How the CLI fails: with one line on standard error. It holds nothing that exit does not free. */
#pragma once

#include <stdio.h>

#include "base/util.h"

/* As env and timeout have them. */
enum {
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_EXECUTE = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNAL_BASE = 128
};

/* Writes "nohca: ..." as one line, whatever the arguments hold. */
PRINTF_LIKE(1) void complain(const char *format, ...);

/* complain(), and exit with EXIT_OWN_FAILURE. */
PRINTF_LIKE(1) _Noreturn void die(const char *format, ...);

/* A new string, or death. */
PRINTF_LIKE(1) char *format_text(const char *format, ...);

/* Writes `text` with its control characters escaped. */
void print_escaped(FILE *stream, const char *text);
