/* The conductor's dealings with `nohca`, which is on the PATH. It is not in a run itself. */
#pragma once

#include <sys/types.h>

#include "board.h"

/* Names the fabric that the others mean. */
void fabric_choose(const char *device);
/* Starts this program as that worker, on its node. It dies with us. */
pid_t fabric_start_worker(uint32_t worker, int board_fd);
pid_t fabric_daemon(void);

void fabric_add_rule(const char *rule);
/* How often the present rules have struck. */
uint64_t fabric_hits(void);
void fabric_clear_rules(void);
