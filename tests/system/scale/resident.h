#pragma once

#include <sys/types.h>

/* A process's resident memory, with all that it shares. */
long resident_kib(pid_t pid);
/* That of the fabric's daemon. `nohca` and `jq` must be on the PATH. */
long daemon_resident_kib(void);
