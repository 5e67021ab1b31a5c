/* Parts of the manual that are drawn from the connection managers' tables. */
#pragma once

#include <stdbool.h>

/* Prints the part of docs/iwarp.md that has this name, or gives false. */
bool draw_iwarp_part(const char *name);
