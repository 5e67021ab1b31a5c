/* What the CLI finds out about where it runs. Each dies if it cannot. */
#pragma once

#include "control/core_messages.h"

uint64_t host_namespace_inode(void);

/* Fills in the host's name and the network namespace. */
void host_describe(struct core_run_request *request);

/* The absolute path of a part of nohca, such as "libexec/nohca/nohcad". The caller frees it. */
char *host_find_part(const char *part);
