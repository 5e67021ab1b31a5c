#pragma once

#include "cli/session.h"

/* Before `nohca down`, for the node or else for all: names the rules that it ends unused. */
void fault_name_idle_kept_rules(const struct session *session, const char node[CORE_NAME_SIZE]);
