/* The main loop of both echo servers: one client at a time, until SIGTERM comes between two. */
#pragma once

#include <signal.h>
#include <sys/signalfd.h>

#include "echo.h"

/* Gives the next client's id a channel of its own. Returns false if it is time to stop. */
static inline bool await_client(struct rdma_event_channel *requests, int stop, struct connection *c)
{
	struct pollfd ready[] = { { .fd = requests->fd, .events = POLLIN },
				  { .fd = stop, .events = POLLIN } };
	struct rdma_cm_event *request;

	must(poll(ready, 2, -1) > 0, "poll");
	if (!ready[0].revents)
		return false;
	must(!rdma_get_cm_event(requests, &request) &&
		     request->event == RDMA_CM_EVENT_CONNECT_REQUEST,
	     "rdma_get_cm_event");
	c->id = request->id;
	rdma_ack_cm_event(request);
	must(!rdma_migrate_id(c->id, rdma_create_event_channel()), "rdma_migrate_id");
	return true;
}

static inline int serve_clients(int argc, char **argv, void (*serve)(struct connection *client))
{
	static struct connection client;
	struct rdma_event_channel *requests;
	struct rdma_cm_id *listener;
	sigset_t signals;

	if (argc != 2) {
		fprintf(stderr, "usage: %s PORT\n", argv[0]);
		return EXIT_FAILURE;
	}
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	struct rdma_addrinfo *address = look_up(NULL, argv[1]);
	int stop = signalfd(-1, &signals, 0);

	must((requests = rdma_create_event_channel()), "rdma_create_event_channel");
	must(!rdma_create_id(requests, &listener, NULL, RDMA_PS_TCP), "rdma_create_id");
	must(!rdma_bind_addr(listener, address->ai_src_addr), "rdma_bind_addr");
	rdma_freeaddrinfo(address);
	must(!rdma_listen(listener, 1), "rdma_listen");
	while (await_client(requests, stop, &client)) {
		struct rdma_event_channel *events = client.id->channel;

		open_queues(&client);
		serve(&client);
		close_connection(&client);
		rdma_destroy_event_channel(events);
	}
	rdma_destroy_id(listener);
	rdma_destroy_event_channel(requests);
	return EXIT_SUCCESS;
}
