/* `--limit` and `--like`: an adapter with the limits of a real card. */
#pragma once

#include "cli/options.h"

void limits_take_limit(struct options *options, const char *name, const char *value);

/* After all options: fills in from the card what they have left open. `like` is FILE or FILE:NAME.
 */
void limits_follow_card(struct options *options, const char *like);
