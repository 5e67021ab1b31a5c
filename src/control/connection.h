/*
 * A program's connection to the daemon of its run. A process may have several.
 *
 * On the call socket the program speaks: calls, whose replies their callers read, and one-way
 * messages, all handled in the order sent. On the notice socket the daemon speaks, and some thread
 * of the program reads it. Nothing orders a notice against a reply.
 *
 * Any thread may call and post at any time. The daemon sees the client go when the last copy of the
 * call socket is closed, so a forked child should close the connections that it inherits.
 */
#pragma once

#include <pthread.h>

#include "control/core_messages.h"

struct control_connection {
	int call_fd, notice_fd; /* blocking, close-on-exec */
	pthread_mutex_t call_lock;
};

/* -ENODEV: not inside a run, or its daemon has gone. -EPROTONOSUPPORT: that is another version. */
MUST_USE int control_open(struct control_connection *connection);

/* Takes no lock, so it is safe in a forked child. */
void control_close(struct control_connection *connection);

/*
 * Gives the reply's status, or an error of control_send() or control_receive(), or -EPROTO for a
 * reply that is not sane. `reply` may be NULL if it has neither a body nor descriptors.
 */
MUST_USE int control_call(struct control_connection *connection,
			  const struct control_message *request, struct control_message *reply);

/* Sends a message that has no reply. */
MUST_USE int control_post(struct control_connection *connection,
			  const struct control_message *message);

/*
 * Fills in the adapters of this process's node and gives their number, or fails as control_open()
 * does. The kernel face shows their sysfs under /sys.
 */
MUST_USE int control_list_devices(struct device_info devices[CORE_MAX_ADAPTERS]);

/* control_call() on a socket that only one thread uses. */
MUST_USE int control_exchange(int socket, const struct control_message *request,
			      struct control_message *reply);

/*
 * control_receive() for the notices of one service. A daemon that sends anything else cannot be
 * followed, and is taken to have gone.
 */
MUST_USE int control_receive_notice(int socket, enum service_id service,
				    struct control_message *notice, int flags);

/* Makes a connection's first call. `notice_fd` is the daemon's end of that socket, or -1. */
MUST_USE int control_greet(int socket, uint64_t run_id, int notice_fd,
			   struct core_welcome *welcome);
