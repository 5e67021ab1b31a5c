/* The variables that give a command its adapter. */
#pragma once

#include "cli/session.h"

/* The device name of the run that we are in, which new nodes inherit. */
#define ENV_DEVICE_NAME "NOHCA_NAME"

/* Takes `value`, and keeps `name`. Dies if it cannot. */
void environment_set(const char *name, char *value);
void environment_each_change(void (*visit)(const char *name, const char *value));

/*
 * The folder of a part of nohca, by a path that LD_PRELOAD can hold. That has no quoting, so one
 * with a space or a colon is reached through a link. The caller frees it.
 */
char *environment_library_folder(const struct session *session, const char *part);

/* Sets them in this process, or dies. */
void environment_enter_run(const struct session *session, const struct core_run_reply *run);
