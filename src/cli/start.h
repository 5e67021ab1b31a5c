/* Starting a run on a fabric, for `nohca run` and `nohca env`. */
#pragma once

#include "cli/session.h"

/* Opens the session, and dies if the daemon refuses the run. */
void start_run(struct session *session, struct options *options, struct core_run_reply *run);

/* Its two halves. */
void start_session(struct session *session, const struct options *options);
void start_run_in(struct session *session, struct options *options, struct core_run_reply *run);
