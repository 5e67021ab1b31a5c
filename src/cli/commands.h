/* Each gives its exit status, or dies. */
#pragma once

#include "cli/options.h"

int command_run(struct options *options);
int command_env(struct options *options);
int command_down(struct options *options);
int command_wait(struct options *options);
int command_status(struct options *options);
int command_explain(struct options *options);
int command_doctor(struct options *options);
int command_fault(struct options *options);
int command_trace(struct options *options);
int command_explore(struct options *options);
int command_link(struct options *options);
int command_ipoib(struct options *options);
