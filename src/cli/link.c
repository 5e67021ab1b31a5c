/* nohca link. */
#include <errno.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/session.h"
#include "control/connection.h"

/* Cuts "NODE/N" down to the node's name. */
static void take_adapter(struct core_link *request, char *operand)
{
	char *slash = strchr(operand, '/');

	if (!slash)
		return;
	*slash = '\0';
	request->names_adapter = true;
	request->adapter_index = (uint32_t)options_number("the adapter in NODE/N", slash + 1, 0,
							  CORE_MAX_ADAPTERS - 1);
}

int command_link(struct options *options)
{
	struct core_link request = { 0 };
	struct session session;

	if (options->operand_count != 2)
		die("'link' takes a node and 'down' or 'up'; see 'nohca link --help'");

	const char *node = options->operands[0], *state = options->operands[1];

	take_adapter(&request, options->operands[0]);
	request.plugged = strcmp(state, "up") == 0;
	if (!request.plugged && strcmp(state, "down") != 0)
		die("a link goes 'down' or 'up', not '%s'", state);
	if (options->request.node[0] && strcmp(options->request.node, node) != 0)
		die("--node %s contradicts the node %s", options->request.node, node);
	session_open(&session, options, false);
	if (session.fd < 0)
		die("fabric %s is not running, so it has no node %s", session.fabric, node);

	int error = snprintf(request.node, sizeof request.node, "%s", node) < CORE_NAME_SIZE
			    ? control_exchange(session.fd, &CONTROL_MESSAGE(CORE_LINK, &request, ),
					       NULL)
			    : -ENOENT;

	if (error == -ENOENT)
		die("fabric %s has no node %s; see 'nohca status'", session.fabric, node);
	if (error == -ENODEV)
		die("node %s has no adapter %u; they count from 0, see 'nohca status'", node,
		    request.adapter_index);
	if (error)
		session_fail(&session, error);
	return EXIT_SUCCESS;
}
