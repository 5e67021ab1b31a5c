/* Colour for people: only on a terminal that has it, and never if NO_COLOR is set and not empty. */
#pragma once

#include <stdio.h>

enum colour {
	COLOUR_PLAIN, /* ends any of the others */
	COLOUR_BOLD,
	COLOUR_DIM,
	COLOUR_RED,
	COLOUR_GREEN,
	COLOUR_YELLOW,
	COLOUR_CYAN,
};

/* What to print on `stream` to change to that colour: an escape sequence, or "". */
const char *colour_code(FILE *stream, enum colour colour);
