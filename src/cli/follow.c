#include "cli/follow.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/colour.h"
#include "cli/failure.h"
#include "control/connection.h"

int follow_begin(const struct session *session, const struct tap_follow *request)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		die("cannot make a socket: %s", strerror(errno));

	int error = control_exchange(
		session->fd,
		&CONTROL_MESSAGE(TAP_FOLLOW, request, .fds = { ends[1] }, .fd_count = 1), NULL);

	if (error)
		session_fail(session, error);
	close(ends[1]);
	return ends[0];
}

void follow_end(const struct session *session)
{
	int error = control_exchange(session->fd, &(struct control_message){ .type = TAP_UNFOLLOW },
				     NULL);

	if (error && error != -ECONNRESET)
		session_fail(session, error);
}

void follow_print_line(FILE *stream, const char *prefix, const char *line, size_t length)
{
	const char *faults = memmem(line, length, "  [", strlen("  ["));
	int plain = (int)(faults ? (size_t)(faults - line) : length);

	fprintf(stream, "%s%.*s%s%.*s%s\n", prefix, plain, line,
		faults ? colour_code(stream, COLOUR_RED) : "", (int)length - plain, line + plain,
		faults ? colour_code(stream, COLOUR_PLAIN) : "");
}
