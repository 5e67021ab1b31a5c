/* The options that judge a run by more than its command's status: --check, --report,
 * --require-rdma. */
#pragma once

#include "cli/session.h"

enum { EXIT_FINDINGS = 3, EXIT_TOO_LITTLE_RDMA = 4 };

void verdict_take_check(struct options *options, const char *name, const char *value);
void verdict_take_report(struct options *options, const char *name, const char *value);
/* `value` may be NULL. */
void verdict_take_requirement(struct options *options, const char *name, const char *value);

/* Before the run starts: an outer run may want to hear of it. */
void verdict_serve_outer_run(const struct session *session, struct options *options);

/* Once the run has started, and before its environment is set up. */
void verdict_begin(const struct session *session, uint64_t run_id);

/* Once the daemon has finished the run. Gives the status to exit with if the command passed. */
int verdict_finish(char *const *command, int wait_status);
