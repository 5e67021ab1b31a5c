/* nohca wait. It starts the daemon if it comes first, and then sleeps until that answers. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "base/os.h"
#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/session.h"

/* Gives whether `fd` became readable in time. */
static bool await_reply(int fd, uint64_t timeout_ns)
{
	struct timespec timeout = os_timespec(timeout_ns);
	struct pollfd reply = { .fd = fd, .events = POLLIN };

	return ppoll(&reply, 1, timeout_ns == TIME_NEVER ? NULL : &timeout, NULL) != 0;
}

static int receive_reply(int fd, struct control_message *reply)
{
	int error = control_receive(fd, reply, 0);

	return error ? error : reply->status;
}

/*
 * Calls are answered in order, so a second one tells "not listening" from "not yet answered". That
 * keeps the verdict right with a short timeout, or 0, on a busy machine.
 */
static int ask_last_word(int fd)
{
	struct control_message reply = { 0 };
	int error = control_send(fd, &(struct control_message){ .type = CORE_LIST_DEVICES }, 0);

	if (!error)
		error = receive_reply(fd, &reply);
	return reply.type == CORE_LIST_DEVICES ? -ETIMEDOUT : error;
}

int command_wait(struct options *options)
{
	struct core_wait wanted = { 0 };
	struct session session;
	int error;

	if (!options->operand_count)
		die("'wait' needs a port; see 'nohca wait --help'");
	if (options->operand_count > 1)
		die("'wait' takes one port, but was also given '%s'", options->operands[1]);
	wanted.port = options_number("the port", options->operands[0], 1, UINT16_MAX);
	memcpy(wanted.node, options->request.node, sizeof wanted.node);

	session_open(&session, options, true);
	wanted.run_id = session.outer_run_id;
	error = control_send(session.fd, &CONTROL_MESSAGE(CORE_WAIT, &wanted, ), 0);
	if (!error)
		error = await_reply(session.fd, options->timeout_ns)
				? receive_reply(session.fd, &(struct control_message){ 0 })
				: ask_last_word(session.fd);
	if (error == -ETIMEDOUT) {
		complain("nothing listens on port %u of fabric %s after %s s", wanted.port,
			 session.fabric, options->timeout_text);
		return EXIT_FAILURE;
	}
	if (error)
		session_fail(&session, error);
	return EXIT_SUCCESS;
}
