/* Starting a run's command. */
#pragma once

/* Becomes the command, or exits with 126 or 127 as a shell does. */
_Noreturn void process_become(char **command);

/*
 * Runs the command as a child, and stands in for it meanwhile: it gets the signals that are sent to
 * us, and is killed if we are. Gives its wait status.
 */
int process_supervise(char **command);

/* Ends this process the way that `wait_status` tells of. */
_Noreturn void process_exit_like(int wait_status);
