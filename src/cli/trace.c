/* nohca trace. It starts the daemon if it comes first, and keeps it until a signal ends it. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>

#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/follow.h"
#include "tap/ladder.h"

/* A shell has its background jobs ignore SIGINT, and then so do we. */
static int catch_signals(void)
{
	sigset_t ending;
	int fd;

	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	if (signal(SIGINT, SIG_IGN) != SIG_IGN) {
		signal(SIGINT, SIG_DFL);
		sigaddset(&ending, SIGINT);
	}
	sigprocmask(SIG_BLOCK, &ending, NULL);
	fd = signalfd(-1, &ending, SFD_CLOEXEC);
	if (fd < 0)
		die("cannot wait for signals: %s", strerror(errno));
	return fd;
}

/* False after the last message. */
static bool copy_message(const struct session *session, int stream)
{
	union {
		struct tap_end end;
		char line[LADDER_LINE_SIZE];
	} body;
	struct control_message message = CONTROL_BUFFER(&body);
	int error = control_receive(stream, &message, 0);

	if (error)
		session_fail(session, error);
	if (message.type == TAP_END) {
		if (body.end.lost_lines)
			die("%" PRIu64 " lines are missing: they were not read in time",
			    body.end.lost_lines);
		return false;
	}
	follow_print_line(stdout, "", body.line, message.size);
	return fflush(stdout) == 0;
}

int command_trace(struct options *options)
{
	struct tap_follow request = { .outputs = TAP_WANTS_TRACE };
	struct session session;

	memcpy(request.scope.node, options->request.node, sizeof request.scope.node);
	session_open(&session, options, true);

	int stream = follow_begin(&session, &request);
	struct pollfd watched[] = { { stream, POLLIN, 0 }, { catch_signals(), POLLIN, 0 } };

	complain("following fabric %s", session.fabric);
	do {
		if (poll(watched, ARRAY_SIZE(watched), -1) > 0 && watched[1].revents) {
			follow_end(&session);
			watched[1].fd = -1;
		}
	} while (!watched[0].revents || copy_message(&session, stream));
	return EXIT_SUCCESS;
}
