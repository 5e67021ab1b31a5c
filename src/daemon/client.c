#include "daemon/client.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/sanity.h"
#include "daemon/fabric.h"
#include "daemon/run.h"
#include "daemon/service.h"

enum {
	/* So that one busy client cannot starve the others. */
	MESSAGES_PER_TURN = 32,
	/* More than a socket holds, but an end for a client that goes on sending. */
	MESSAGES_PER_DRAIN = 4096,
};

static bool any_dropped;
static struct client *being_served;

struct client *client_being_served(void)
{
	return being_served;
}

void client_drop(struct client *client)
{
	client->dropped = any_dropped = true;
}

static void deliver(struct client *client, struct outbox *outbox,
		    const struct control_message *message)
{
	if (!client->dropped && outbox_send(outbox, message) != 0)
		client_drop(client);
}

void client_reply(struct client *client, const struct control_message *reply)
{
	deliver(client, &client->calls, reply);
}

void client_notify(struct client *client, const struct control_message *notice)
{
	deliver(client, &client->notices, notice);
}

void client_reply_status(struct client *client, uint32_t type, int status)
{
	client_reply(client, &(struct control_message){ .type = type, .status = status });
}

static const struct handler *find_handler(const struct client *client, uint32_t type)
{
	uint32_t id = control_service_of(type);
	const struct service *service = id < SERVICE_COUNT ? services[id] : NULL;

	if (!service || client->greeted == (type == CORE_HELLO))
		return NULL;
	for (size_t i = 0; i < service->cli_handler_count; i++)
		if (service->cli_handlers[i].type == type)
			return &service->cli_handlers[i];
	if (id != SERVICE_CORE && !client->run)
		return NULL;
	for (size_t i = 0; i < service->handler_count; i++)
		if (service->handlers[i].type == type)
			return &service->handlers[i];
	return NULL;
}

static void dispatch(struct client *client, struct control_message *message)
{
	const struct handler *handler = find_handler(client, message->type);

	being_served = client;
	if (handler && message->size >= handler->size &&
	    message->size <= MAX_OF(handler->size, handler->max_size) && request_is_sane(message))
		handler->handle(client, message);
	else
		client_drop(client);
	being_served = NULL;
	control_close_fds(message);
}

static void serve(struct client *client, unsigned most)
{
	alignas(max_align_t) char body[CONTROL_MAX_BODY];

	while (most-- && !client->dropped) {
		struct control_message message = CONTROL_BUFFER(&body);
		int error = control_receive(client->calls.watch.fd, &message, MSG_DONTWAIT);

		if (error == -EAGAIN)
			return;
		/* It is we who had no room for its descriptors. That one message has no answer. */
		if (error == -EMFILE && message.type != CORE_WATCH_COMMAND)
			client_reply_status(client, message.type, -ENFILE);
		else if (error)
			client_drop(client);
		else
			dispatch(client, &message);
	}
}

void client_drain(struct client *client)
{
	serve(client, MESSAGES_PER_DRAIN);
}

static void calls_ready(struct watch *watch, uint32_t events)
{
	struct client *client = container_of(watch, struct client, calls.watch);

	if ((events & EPOLLOUT) && outbox_flush(&client->calls) != 0)
		client_drop(client);
	if (events & ~EPOLLOUT)
		serve(client, MESSAGES_PER_TURN);
}

static void notices_ready(struct watch *watch, uint32_t events)
{
	struct client *client = container_of(watch, struct client, notices.watch);

	if (events & (EPOLLHUP | EPOLLERR))
		outbox_close(&client->notices);
	else if (outbox_flush(&client->notices) != 0)
		client_drop(client);
}

/* The folder's mode keeps other users out already; this holds even if someone loosens it. */
static bool is_our_user(int fd, struct ucred *peer)
{
	socklen_t size = sizeof *peer;

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) == 0 && peer->uid == geteuid();
}

static const struct object_type client_type = { "client", object_free_allocation };

void client_accept(int fd)
{
	struct ucred peer;
	struct client *client = is_our_user(fd, &peer) ? calloc(1, sizeof *client) : NULL;

	if (!client) {
		close(fd);
		return;
	}
	client->pid = peer.pid;
	outbox_init(&client->calls, calls_ready);
	outbox_init(&client->notices, notices_ready);
	if (outbox_open(&client->calls, fd, EPOLLIN) != 0) {
		free(client);
		return;
	}
	object_init(&client->object, &client_type, &fabric.objects, (uint32_t)peer.pid);
	list_append(&fabric.clients, &client->in_fabric);
}

int client_join(struct client *client, struct run *run)
{
	int error = object_attach(&client->of_run, &run->object, &client->object, "connection");

	if (error)
		return error;
	client->run = run;
	client->node = run->node;
	run_review(run);
	return 0;
}

int client_open_notices(struct client *client, int fd)
{
	return outbox_open(&client->notices, fd, 0);
}

static void client_free(struct client *client)
{
	struct run *run = client->run ? client->run : client->started;
	struct ref self = { 0 };

	object_hold(&self, &client->object, NULL, "its end");
	object_destroy(&client->object);
	services_unwind(SERVICE_COUNT, client_gone, client);
	list_remove(&client->in_fabric);
	outbox_close(&client->calls);
	outbox_close(&client->notices);
	object_release(&client->of_run);
	if (client->started)
		client->started->starter = NULL;
	object_release(&self);
	if (run)
		run_review(run);
}

void clients_reap(void)
{
	/* A hook may drop further clients. */
	while (any_dropped) {
		any_dropped = false;
		list_for_each_safe(client, &fabric.clients, struct client, in_fabric)
			if (client->dropped)
				client_free(client);
	}
}
