/* Turning addresses in a program into places in its source, with binutils' addr2line if that is
 * there. */
#pragma once

#include <jansson.h>

#include "control/remark.h"

/* An array of "serve (server.c:42)" or "server+0x1234", innermost first. */
json_t *source_lines_of(const struct site *site);
