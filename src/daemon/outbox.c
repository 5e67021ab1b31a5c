#include "daemon/outbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

struct parcel {
	struct list link;
	struct control_message message; /* owns its descriptors */
	char body[];
};

void outbox_init(struct outbox *outbox, void (*ready)(struct watch *watch, uint32_t events))
{
	*outbox = (struct outbox){ .watch = { -1, ready } };
	list_init(&outbox->queue);
}

int outbox_open(struct outbox *outbox, int fd, uint32_t events)
{
	int error;

	outbox->watch.fd = fd;
	outbox->events = events;
	error = loop_watch(&outbox->watch, events);
	if (error)
		control_close_fd(&outbox->watch.fd);
	return error;
}

static void discard(struct outbox *outbox, struct parcel *parcel)
{
	outbox->queued_bytes -= sizeof *parcel + parcel->message.size;
	list_remove(&parcel->link);
	control_close_fds(&parcel->message);
	free(parcel);
}

void outbox_close(struct outbox *outbox)
{
	if (outbox->watch.fd < 0)
		return;
	loop_unwatch(&outbox->watch);
	control_close_fd(&outbox->watch.fd);
	list_for_each_safe(parcel, &outbox->queue, struct parcel, link)
		discard(outbox, parcel);
}

static int copy_fds(struct control_message *copy, const struct control_message *message)
{
	for (copy->fd_count = 0; copy->fd_count < message->fd_count; copy->fd_count++) {
		int fd = fcntl(message->fds[copy->fd_count], F_DUPFD_CLOEXEC, 0);

		if (fd < 0)
			return -errno;
		copy->fds[copy->fd_count] = fd;
	}
	return 0;
}

static int enqueue(struct outbox *outbox, const struct control_message *message)
{
	size_t size = sizeof(struct parcel) + message->size;
	struct parcel *parcel;
	int error;

	if (outbox->queued_bytes + size > OUTBOX_MAX_BYTES)
		return -ENOBUFS;
	parcel = malloc(size);
	if (!parcel)
		return -ENOMEM;
	parcel->message = *message;
	parcel->message.body = parcel->body;
	if (message->size)
		memcpy(parcel->body, message->body, message->size);
	if (list_is_empty(&outbox->queue))
		loop_change(&outbox->watch, outbox->events | EPOLLOUT);
	list_append(&outbox->queue, &parcel->link);
	outbox->queued_bytes += size;
	error = copy_fds(&parcel->message, message);
	if (error)
		discard(outbox, parcel);
	return error;
}

/* A reader that has gone is no failure: what it sent before it went is still to be handled. */
static int try_send(const struct outbox *outbox, const struct control_message *message)
{
	int error = control_send(outbox->watch.fd, message, MSG_DONTWAIT);

	return error == -ECONNRESET ? 0 : error;
}

int outbox_send(struct outbox *outbox, const struct control_message *message)
{
	int error;

	if (outbox->watch.fd < 0)
		return 0;
	error = list_is_empty(&outbox->queue) ? try_send(outbox, message) : -EAGAIN;
	return error == -EAGAIN ? enqueue(outbox, message) : error;
}

int outbox_flush(struct outbox *outbox)
{
	list_for_each_safe(parcel, &outbox->queue, struct parcel, link) {
		int error = try_send(outbox, &parcel->message);

		if (error)
			return error == -EAGAIN ? 0 : error;
		discard(outbox, parcel);
	}
	loop_change(&outbox->watch, outbox->events);
	return 0;
}
