/* The options of `nohca ipoib`, as rows of the option table take them. */
#pragma once

#include "cli/options.h"

void ipoib_take_mode(struct options *options, const char *name, const char *value);
void ipoib_take_pkey(struct options *options, const char *name, const char *value);
