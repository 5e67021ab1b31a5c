#include "control/connection.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/own_fd.h"
#include "control/place.h"
#include "control/sanity.h"

int control_exchange(int socket, const struct control_message *request,
		     struct control_message *reply)
{
	struct control_message empty = { 0 };
	int error = control_send(socket, request, 0);

	if (!reply)
		reply = &empty;
	if (!error)
		error = control_receive(socket, reply, 0);
	if (error)
		return error;
	control_close_fds(&empty);
	if (reply->type != request->type || !reply_is_sane(reply)) {
		control_close_fds(reply);
		return -EPROTO;
	}
	return reply->status;
}

int control_receive_notice(int socket, enum service_id service, struct control_message *notice,
			   int flags)
{
	int error = control_receive(socket, notice, flags);

	if (error || (control_service_of(notice->type) == service && notice_is_sane(notice)))
		return error;
	control_close_fds(notice);
	return -ECONNRESET;
}

int control_greet(int socket, uint64_t run_id, int notice_fd, struct core_welcome *welcome)
{
	struct core_hello hello = { CONTROL_VERSION, run_id };
	struct control_message request = CONTROL_MESSAGE(CORE_HELLO, &hello, .fds = { notice_fd },
							 .fd_count = notice_fd >= 0);

	*welcome = (struct core_welcome){ 0 };
	return control_exchange(socket, &request, &CONTROL_BUFFER(welcome));
}

/* Gives a call socket that has greeted the daemon of this process's run. */
static int join_run(int notice_fd)
{
	struct core_welcome welcome;
	const struct place *place = place_of_process();
	int fd = place ? place_connect(place->folder) : -ENODEV;
	int error = fd < 0 ? fd : control_greet(fd, place->run_id, notice_fd, &welcome);

	if (!error)
		return fd;
	control_close_fd(&fd);
	if (error == -ENOENT || error == -ECONNREFUSED || error == -ECONNRESET || error == -ESRCH)
		return -ENODEV;
	return error;
}

int control_open(struct control_connection *connection)
{
	int notices[2];
	int fd;

	*connection = (struct control_connection){ -1, -1, PTHREAD_MUTEX_INITIALIZER };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, notices) < 0)
		return -errno;
	fd = join_run(notices[1]);
	control_close_fd(&notices[1]);
	if (fd < 0) {
		control_close_fd(&notices[0]);
		return fd;
	}
	connection->call_fd = own_fd_adopt(fd);
	connection->notice_fd = own_fd_adopt(notices[0]);
	return 0;
}

void control_close(struct control_connection *connection)
{
	control_close_fd(&connection->call_fd);
	control_close_fd(&connection->notice_fd);
}

int control_call(struct control_connection *connection, const struct control_message *request,
		 struct control_message *reply)
{
	int status;

	pthread_mutex_lock(&connection->call_lock);
	status = control_exchange(connection->call_fd, request, reply);
	pthread_mutex_unlock(&connection->call_lock);
	return status;
}

int control_post(struct control_connection *connection, const struct control_message *message)
{
	return control_send(connection->call_fd, message, 0);
}

int control_list_devices(struct device_info devices[CORE_MAX_ADAPTERS])
{
	struct control_message reply = { .body = devices,
					 .size = CORE_MAX_ADAPTERS * sizeof *devices };
	int fd = join_run(-1);
	int error;

	if (fd < 0)
		return fd;
	error = control_exchange(fd, &(struct control_message){ .type = CORE_LIST_DEVICES },
				 &reply);
	control_close_fd(&fd);
	return error ? error : (int)(reply.size / sizeof *devices);
}
