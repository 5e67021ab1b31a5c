/*
 * A run's account: what its processes, and those of runs nested in it, have done on the fabric.
 * `nohca run` passes a file with this option, and the daemon has written the account there, as
 * JSON, by the time that it answers CORE_FINISH_RUN.
 */
#pragma once

#define ACCOUNT_OPTION "account"

/* Later connections are only counted. */
enum { ACCOUNT_MAX_CONNECTIONS = 10000 };
