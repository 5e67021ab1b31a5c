/*
 * nohca run. It becomes its command, as env does, unless an option has the daemon write output:
 * then it stays as the parent, to return only once that is complete.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/failure.h"
#include "cli/lazy.h"
#include "cli/process.h"
#include "cli/start.h"
#include "cli/tap.h"
#include "cli/verdict.h"
#include "control/connection.h"

/* Without pidfds (before Linux 5.3) the command keeps the run alive by holding our connection. */
static void tie_run_to_process(const struct session *session)
{
	int pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0);
	struct control_message watch = { .type = CORE_WATCH_COMMAND,
					 .fds = { pidfd },
					 .fd_count = 1 };
	int error;

	if (pidfd >= 0)
		error = control_send(session->fd, &watch, 0);
	else
		error = fcntl(session->fd, F_DUPFD, STDERR_FILENO + 1) < 0 ? -errno : 0;
	if (error)
		session_fail(session, error);
}

_Noreturn static void run_and_finish(const struct session *session, enum device_kind kind,
				     char **command)
{
	tap_begin(kind);

	int status = process_supervise(command);
	int error = control_exchange(session->fd,
				     &(struct control_message){ .type = CORE_FINISH_RUN }, NULL);

	if (error)
		complain("the output of this run is incomplete: %s",
			 error == -ECONNRESET ? "the daemon has gone" : strerror(-error));
	/* The stream ends with the daemon's answer or with the daemon. */
	if ((!error || error == -ECONNRESET) && !tap_finish())
		error = -EIO;

	int verdict = verdict_finish(command, status);

	if (status == 0)
		_exit(error ? EXIT_OWN_FAILURE : verdict);
	process_exit_like(status);
}

int command_run(struct options *options)
{
	struct core_run_reply run = { 0 };
	struct session session;

	if (!options->operand_count)
		die("'run' needs a command to run; see 'nohca run --help'");
	start_session(&session, options);
	verdict_serve_outer_run(&session, options);
	start_run_in(&session, options, &run);
	verdict_begin(&session, run.run_id);
	lazy_enter_run(options);
	environment_enter_run(&session, &run);
	if (options->fd_count)
		run_and_finish(&session, run.kind, options->operands);
	tie_run_to_process(&session);
	process_become(options->operands);
}
