/* `--lazy`. Programs learn of it, and of its seed, from their environment. */
#pragma once

#include "cli/options.h"

void lazy_enter_run(const struct options *options);
