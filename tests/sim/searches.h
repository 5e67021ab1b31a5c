/* The explorer's searches. docs/testing.md lists their bounds and sizes. */
#pragma once

#include "sim/model.h"

struct search {
	struct model_rules rules;
	unsigned must_count[SIM_NODES]; /* a bit for each counter that has to rise somewhere */
	bool must_take_every_iw_cell;	/* that leads to another state */
};

/* The last has no name. */
extern const struct search searches[];
