/* Whether a command can have an adapter at all. */
#pragma once

/* The path at which execvp would find it, as a new string; or NULL. */
char *reach_find_program(const char *command);

/* Says on standard error why `command`, as execvp would find it, gets no adapter; if that is so. */
void reach_warn(const char *command);

/* Dies if a limit that the command and the daemon would inherit leaves no room for an adapter. */
void reach_check_limits(void);
