/*
 * The CM client's connection to the daemon, and the thread that sleeps on its notices. Both begin
 * with the first command that needs them and last as long as the process, whose death the daemon
 * learns of by the connection's end. A forked child starts without either.
 */
#include "device/cm_records.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/os.h"
#include "control/connection.h"

#define MEMORY_PAUSE_NS (10 * NS_PER_MS)

static enum { CLOSED, OPEN, LOST } state;
static struct control_connection connection;

static void start_afresh(void)
{
	if (state != CLOSED)
		control_close(&connection);
	state = CLOSED;
	cm_channels_disown();
	cm_unlock();
}

static void watch_forks(void)
{
	pthread_atfork(cm_lock, cm_unlock, start_afresh);
}

void cm_session_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
}

bool cm_session_is_lost(void)
{
	return state == LOST;
}

/* A lost event would leave the program waiting for ever, so this waits for memory instead. */
static void take_notice(const struct cm_update *update)
{
	for (;;) {
		cm_lock();

		int error = cm_records_update(update);

		cm_unlock();
		if (error != -ENOMEM)
			return;
		nanosleep(&(struct timespec){ .tv_nsec = MEMORY_PAUSE_NS }, NULL);
	}
}

static void take_return(const struct cm_update *update)
{
	cm_lock();
	cm_records_return(update);
	cm_unlock();
}

static void *read_notices(void *unused)
{
	struct cm_update update;

	(void)unused;
	for (;;) {
		struct control_message notice = CONTROL_BUFFER(&update);

		if (control_receive_notice(connection.notice_fd, SERVICE_CM, &notice, 0) < 0)
			break;
		if (notice.type == CM_NOTICE)
			take_notice(&update);
		else
			take_return(&update);
	}
	cm_lock();
	state = LOST;
	cm_channels_lose_daemon();
	cm_unlock();
	return NULL;
}

static int open_session(void)
{
	pthread_t thread;
	int cancellation;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);

	int error = control_open(&connection);

	if (!error)
		error = os_start_thread(&thread, "nohca-cm", read_notices, NULL);
	if (error) {
		control_close(&connection);
	} else {
		pthread_detach(thread);
		state = OPEN;
	}
	pthread_setcancelstate(cancellation, NULL);
	return error;
}

/* Only here can they be made in the node's namespace. It may lack a family, and do without. */
static int make_sockets(const struct cm_sockets *wanted, struct control_message *message)
{
	for (unsigned i = 0; i < wanted->count; i++) {
		int fd = socket(wanted->families[i], SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

		if (fd >= 0)
			message->fds[message->fd_count++] = fd;
		else if (errno != EAFNOSUPPORT)
			return -errno;
	}
	return 0;
}

/* `update` has the sockets to send along, if any, and gets the reply. */
static int exchange(struct cm_command *command, struct cm_update *update)
{
	struct control_message request = CONTROL_MESSAGE(CM_CALL, command, );
	int status = make_sockets(&update->wanted, &request);

	*update = (struct cm_update){ 0 };
	if (status == 0)
		status = control_call(&connection, &request, &CONTROL_BUFFER(update));
	control_close_fds(&request);
	command->round++;
	if (status == -EPROTO || status == -EMSGSIZE)
		*update = (struct cm_update){ 0 };
	/* Without a snapshot, this one is our own socket's. */
	return status == -ECONNRESET && !update->version ? -ENODEV : status;
}

int cm_session_call(struct cm_record *record, struct cm_command *command)
{
	struct cm_update update = { 0 };
	int status = state == CLOSED ? open_session() : state == LOST ? -ENODEV : 0;

	if (status < 0)
		return status;
	command->id = record->origin;
	record->in_daemon = true;
	do
		status = exchange(command, &update);
	while (status == -ENOTSOCK && update.wanted.count);
	return cm_records_update(&update) < 0 ? -ENOMEM : status;
}

void cm_session_post(const struct cm_record *record, enum cm_operation operation)
{
	const struct cm_command command = { .id = record->origin, .operation = operation };

	/* If the daemon cannot be told, it must not go on believing: end the connection. */
	if (state == OPEN && control_post(&connection, &CONTROL_MESSAGE(CM_POST, &command, )) < 0)
		shutdown(connection.call_fd, SHUT_RDWR);
}

void cm_session_destroy(struct cm_record *record)
{
	/* Another process may be waiting for the port, and must find it free when we return. */
	bool done =
		!record->in_daemon ||
		(record->port_is_public &&
		 cm_session_call(record, &(struct cm_command){ .operation = CM_DO_DESTROY }) == 0);

	if (!done)
		cm_session_post(record, CM_DO_DESTROY);
	cm_record_free(record);
}
