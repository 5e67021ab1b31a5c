/*
 * Removes folders on a thread of its own. On a disk a node's tree can take a tenth of a second to
 * remove, and a subnet manager waits only twice that for the daemon's answers.
 */
#pragma once

#include <stdbool.h>

/* `path` is in the fabric's folder, and is gone from there when this returns. */
void janitor_remove(const char *path);

/* Whether it still has work. If so, the loop turns again shortly. */
bool janitor_keeps_daemon(void);

/* Returns once all has been removed. */
void janitor_finish(void);
