/* nohca status. The daemon gives JSON, and the text is made from that, so the two always agree. */
#include "cli/status.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/json.h"
#include "cli/render.h"
#include "control/connection.h"

json_t *status_ask(const struct session *session, const struct control_message *request)
{
	struct control_message reply = { 0 };
	int error = control_exchange(session->fd, request, &reply);
	json_error_t problem;
	json_t *status;
	FILE *file;

	if (error)
		session_fail(session, error);
	file = fdopen(control_take_fd(&reply, 0), "r");
	if (!file)
		die("the daemon of fabric %s sent no status", session->fabric);
	status = json_loadf(file, 0, &problem);
	fclose(file);
	if (!status)
		die("cannot read the status of fabric %s: %s", session->fabric, problem.text);
	return status;
}

static void keep_only_node(json_t *status, const char *name, const char *fabric)
{
	json_t *nodes = json_object_get(status, "nodes");

	for (size_t i = json_array_size(nodes); i-- > 0;) {
		const char *own = text_in(json_array_get(nodes, i), "name");

		if (!own || strcmp(own, name) != 0)
			json_array_remove(nodes, i);
	}
	if (json_array_size(nodes) == 0)
		die("fabric %s has no node %s", fabric, name);
}

int command_status(struct options *options)
{
	struct session session;
	json_t *status;

	session_open(&session, options, false);
	if (session.fd >= 0)
		status = status_ask(&session, &(struct control_message){ .type = CORE_STATUS });
	else
		status = json_pack("{ss sb s[]}", "fabric", session.fabric, "running", false,
				   "nodes");
	if (session.fd >= 0 && options->request.node[0])
		keep_only_node(status, options->request.node, session.fabric);

	if (options->json) {
		print_as_json(status);
	} else if (session.fd >= 0) {
		json_object_del(status, "running");
		render_json(stdout, status);
	} else {
		printf("fabric %s is not running\n", session.fabric);
	}
	json_decref(status);
	return EXIT_SUCCESS;
}
