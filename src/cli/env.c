/* nohca env and nohca down: a run that has no command, and lasts until it is ended. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/failure.h"
#include "cli/fault.h"
#include "cli/lazy.h"
#include "cli/start.h"
#include "control/connection.h"

#define LEAVING_PATIENCE_NS (5 * NS_PER_S)

static void print_for_shell(const char *name, const char *value)
{
	printf("export %s='", name);
	for (; *value; value++)
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	puts("'");
}

/* A value there is taken as it stands, to the end of its line. */
static void print_for_github(const char *name, const char *value)
{
	uint64_t delimiter = os_random();

	if (strpbrk(value, "\r\n"))
		printf("%s<<nohca-%" PRIx64 "\n%s\nnohca-%" PRIx64 "\n", name, delimiter, value,
		       delimiter);
	else
		printf("%s=%s\n", name, value);
}

int command_env(struct options *options)
{
	struct core_run_reply run = { 0 };
	struct session session;

	start_run(&session, options, &run);
	lazy_enter_run(options);
	environment_enter_run(&session, &run);
	environment_each_change(options->github ? print_for_github : print_for_shell);
	/* Nobody could use a run whose variables were lost, and main() says what went wrong. */
	if (fflush(stdout) != 0)
		return EXIT_OWN_FAILURE;

	int error = control_exchange(session.fd, &(struct control_message){ .type = CORE_KEEP_RUN },
				     NULL);

	if (error)
		session_fail(&session, error);
	return EXIT_SUCCESS;
}

int command_down(struct options *options)
{
	struct core_down request = { 0 };
	struct session session;

	session_open(&session, options, false);
	if (session.fd < 0)
		return EXIT_SUCCESS;
	memcpy(request.node, options->request.node, sizeof request.node);
	fault_name_idle_kept_rules(&session, request.node);

	int left;

	while ((left = control_exchange(session.fd, &CONTROL_MESSAGE(CORE_DOWN, &request, ),
					NULL)) == -EAGAIN)
		usleep(SESSION_RETRY_US);

	uint64_t deadline_ns = os_now_ns() + LEAVING_PATIENCE_NS;

	if (left == -ENOENT)
		die("fabric %s has no node %s", session.fabric, request.node);
	if (left < 0)
		session_fail(&session, left);
	control_close_fd(&session.fd);
	if (left && !request.node[0])
		complain("fabric %s is still in use, and goes when its programs have ended",
			 session.fabric);
	while (!left && access(session.folder, F_OK) == 0 && os_now_ns() < deadline_ns)
		usleep(1000);
	return EXIT_SUCCESS;
}
