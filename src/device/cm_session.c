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

static void *read_notices(void *unused)
{
	struct cm_update update;

	(void)unused;
	for (;;) {
		struct control_message notice = CONTROL_BUFFER(&update);

		if (control_receive(connection.notice_fd, &notice, 0) < 0)
			break;
		if (notice.type == CM_NOTICE)
			take_notice(&update);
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

int cm_session_call(struct cm_record *record, struct cm_command *command)
{
	struct cm_update update = { 0 };
	int status = state == CLOSED ? open_session() : state == LOST ? -ENODEV : 0;

	if (status < 0)
		return status;
	command->id = record->origin;
	record->in_daemon = true;
	status = control_call(&connection, &CONTROL_MESSAGE(CM_CALL, command, ),
			      &CONTROL_BUFFER(&update));
	/* No REJ is an errno here, so this one is the socket's. */
	if (status == -ECONNRESET)
		return -ENODEV;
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
