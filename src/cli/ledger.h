/*
 * What nested runs tell an outer `--report` or `--require-rdma`, where its own daemon cannot see
 * it: all that they did on another fabric, and their rules. Each adds a line of JSON to a file that
 * the environment names.
 */
#pragma once

#include <jansson.h>

#include "cli/session.h"

/* Whether an outer run is keeping a ledger. The first call comes before ledger_begin(). */
bool ledger_is_awaited(void);

/* Starts one for the runs inside this one. */
void ledger_begin(const struct session *session, uint64_t run_id);

/*
 * Tells the outer run of `account` and of this run's ledger, and then adds that ledger to
 * `account`. The outer run has counted what happened on a fabric that it `shares`.
 */
void ledger_finish(json_t *account, bool shares);
