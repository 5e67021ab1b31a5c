/* Blind changes to an input. Most keep its length, and so the framing of its steps. */
#pragma once

#include "base/rng.h"
#include "wire/cursor.h"

/* Writes a changed `parent`, perhaps with a part of `other`. Neither is empty. Gives the size. */
size_t mutate(struct rng *rng, uint8_t *mutant, size_t room, struct reader parent,
	      struct reader other);
