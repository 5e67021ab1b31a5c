/*
 * One connection to the daemon, from a program or from the CLI.
 *
 * Sending never blocks and never fails: what a socket will not take waits in a queue. A client that
 * lets its queue outgrow the bound, or breaks the protocol, is dropped. A client is freed only
 * between turns of the loop, after the services' client_gone hooks.
 */
#pragma once

#include <sys/types.h>

#include "base/object.h"
#include "daemon/outbox.h"

struct client {
	struct object object; /* its number is the pid */
	struct list in_fabric;
	pid_t pid;	   /* in the daemon's PID namespace; 0 if it is not visible there */
	struct run *run;   /* NULL for the CLI */
	struct node *node; /* the run's, or the adapter of it that the client has attached to */
	void *state[SERVICE_COUNT];

	/* The rest is the core's. */
	struct ref of_run;
	struct run *started;
	struct outbox calls, notices;
	bool greeted, dropped;
};

/* Both copy the message and its descriptors, which stay the caller's. */
void client_reply(struct client *client, const struct control_message *reply);
void client_notify(struct client *client, const struct control_message *notice);

/* A reply with no body. */
void client_reply_status(struct client *client, uint32_t type, int status);

/* Ends the connection after this turn of the loop. Nothing more is read or sent. */
void client_drop(struct client *client);

/* Takes a new connection, and closes it if it is another user's or there is no memory. */
void client_accept(int fd);

/* Makes `client` one of the run's. */
MUST_USE int client_join(struct client *client, struct run *run);

/* Takes `fd` as the socket for notices. */
MUST_USE int client_open_notices(struct client *client, int fd);

/* Handles what the client has sent so far. Not for use from one of its own handlers. */
void client_drain(struct client *client);

/* The client whose message is being handled, or NULL. */
struct client *client_being_served(void);

/* Frees the clients that were dropped. */
void clients_reap(void);
