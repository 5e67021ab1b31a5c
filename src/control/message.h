/*
 * Messages between programs, the CLI and the daemon: a header, a body and a few descriptors, in
 * one packet of a Unix SOCK_SEQPACKET socket. Both ends are the same version on the same machine,
 * so a body is a plain struct.
 *
 * Nothing here is a cancellation point, raises SIGPIPE or fails with EINTR.
 */
#pragma once

#include "base/util.h"

enum { CONTROL_MAX_BODY = 16384, CONTROL_MAX_FDS = 6 };

/* Each service numbers its messages from CONTROL_FIRST_TYPE(its id). */
enum service_id {
	SERVICE_CORE,
	SERVICE_SUBNET,
	SERVICE_ADAPTER,
	SERVICE_CM,
	SERVICE_IB,
	SERVICE_TAP,
	SERVICE_ACCOUNT,
	SERVICE_IPOIB,
	SERVICE_COUNT
};

#define CONTROL_FIRST_TYPE(service) ((service) << 8)

static inline uint32_t control_service_of(uint32_t type)
{
	return type >> 8;
}

/* To receive into one, set `body`, and `size` to the room there. */
struct control_message {
	uint32_t type;	/* a reply has its request's */
	int32_t status; /* of a reply: 0, a count or a negative errno value */
	void *body;
	size_t size;
	int fds[CONTROL_MAX_FDS];
	unsigned fd_count;
};

/* A message whose body is the object at `pointer`. Further fields may follow: `.fd_count = 1`. */
#define CONTROL_MESSAGE(message_type, pointer, ...)                                                \
	((struct control_message){ .type = (message_type),                                         \
				   .body = (void *)(pointer),                                      \
				   .size = sizeof *(pointer),                                      \
				   __VA_ARGS__ })
/* Room to receive the object at `pointer`. */
#define CONTROL_BUFFER(pointer) CONTROL_MESSAGE(0, pointer, )

/*
 * `flags` is 0 or MSG_DONTWAIT, which may give -EAGAIN. Both fail with -ECONNRESET once the other
 * end has gone. The sender keeps its descriptors.
 */
MUST_USE int control_send(int socket, const struct control_message *message, int flags);

/*
 * The receiver owns the descriptors, which are close-on-exec. A message is consumed, and only its
 * type kept, if it does not fit (-EMSGSIZE) or its descriptors do not (-EMFILE).
 */
MUST_USE int control_receive(int socket, struct control_message *message, int flags);

/* Takes one descriptor out of a received message. Gives -1 if there is none at `index`. */
int control_take_fd(struct control_message *message, unsigned index);

/* Closes those that were not taken. */
void control_close_fds(struct control_message *message);

/* Closes `*fd` unless it is negative, and sets it to -1. */
void control_close_fd(int *fd);
