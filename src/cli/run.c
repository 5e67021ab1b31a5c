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
#include "cli/host.h"
#include "cli/lazy.h"
#include "cli/netdev.h"
#include "cli/process.h"
#include "cli/report.h"
#include "cli/tap.h"
#include "cli/verdict.h"
#include "control/connection.h"
#include "control/mpa_wishes.h"
#include "control/place.h"

/* The library reads it for each id, but could tell the user no more than EINVAL. */
static void check_mpa_wishes(void)
{
	const char *text = getenv(MPA_WISHES_VARIABLE);
	const char *fault = mpa_wishes_parse(&(struct mpa_wishes){ 0 }, text);

	if (fault)
		die("%s '%.100s': %s", MPA_WISHES_VARIABLE, text, fault);
}

static void complete_request(struct core_run_request *request, const struct session *session)
{
	const char *inherited_name = getenv(ENV_DEVICE_NAME);

	host_describe(request);
	request->parent_run_id = session->outer_run_id;
	if (inherited_name && place_name_is_valid(inherited_name))
		snprintf(request->default_device_name, DEVICE_NAME_SIZE, "%s", inherited_name);
}

/* With new sockets each time: the daemon may have bound the last ones before it refused. */
static int ask_once(const struct session *session, const struct options *options,
		    struct core_run_reply *run)
{
	struct control_message request =
		CONTROL_MESSAGE(CORE_START_RUN, &options->request, .fd_count = options->fd_count);

	memcpy(request.fds, options->fds, sizeof request.fds);
	if (options->netdev)
		netdev_add_sockets(options, &request);

	int error = control_exchange(session->fd, &request, &CONTROL_BUFFER(run));

	while (request.fd_count > options->fd_count)
		control_close_fd(&request.fds[--request.fd_count]);
	return error;
}

static int ask_to_start(const struct session *session, const struct options *options,
			struct core_run_reply *run)
{
	int error;

	while ((error = ask_once(session, options, run)) == -EAGAIN)
		usleep(SESSION_RETRY_US);
	return error;
}

static void start_run(const struct session *session, struct options *options,
		      struct core_run_reply *run)
{
	int error;

	check_mpa_wishes();
	complete_request(&options->request, session);
	error = ask_to_start(session, options, run);
	if (error == -EADDRINUSE) {
		netdev_reclaim_port(session, options);
		error = ask_to_start(session, options, run);
	}
	if (error == -EADDRINUSE)
		netdev_die_of_taken_port(options);
	if (error && run->error[0])
		die("%.*s", CORE_ERROR_SIZE, run->error);
	if (error)
		session_fail(session, error);
	for (unsigned i = 0; i < options->fd_count; i++)
		control_close_fd(&options->fds[i]);
}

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
	session_open(&session, options, true);
	start_run(&session, options, &run);
	verdict_begin(&session, run.run_id);
	lazy_enter_run(options);
	environment_enter_run(&session, &run);
	if (options->fd_count)
		run_and_finish(&session, run.kind, options->operands);
	tie_run_to_process(&session);
	process_become(options->operands);
}
