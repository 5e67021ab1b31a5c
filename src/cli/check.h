/* `--check`: listening to what the checker in a run's programs has to say, and telling the user. */
#pragma once

#include <jansson.h>

#include "cli/session.h"

/* Whether programs that we start are checked, for us or for a run around us. */
bool check_is_on(void);

/* Before the environment is set up. Remarks are passed on if a run around us listens too. */
void check_begin(const struct session *session, uint64_t run_id);

/*
 * Lists the leaks, adds "findings", "notes" and "leaks" to `report` and to its "left_out", and
 * counts the first.
 */
uint64_t check_finish(json_t *report);
