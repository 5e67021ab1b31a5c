#include "cli/start.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/environment.h"
#include "cli/failure.h"
#include "cli/host.h"
#include "cli/netdev.h"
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

void start_run(struct session *session, struct options *options, struct core_run_reply *run)
{
	start_session(session, options);
	start_run_in(session, options, run);
}

void start_session(struct session *session, const struct options *options)
{
	check_mpa_wishes();
	session_open(session, options, true);
}

void start_run_in(struct session *session, struct options *options, struct core_run_reply *run)
{
	int error;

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
