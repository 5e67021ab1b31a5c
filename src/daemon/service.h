/*
 * A service is one part of the daemon's work: a table of the messages that it takes, and hooks into
 * the lives of nodes, runs and clients. Every hook may be NULL. Each of those objects has a slot,
 * `state[SERVICE_x]`, that starts as NULL and is the service's to fill and to free.
 *
 * A client ends before its run, and a run before its node. Hooks that begin something are called in
 * the order of the services' ids, and those that end something in reverse. If one that begins
 * fails, the ending hook is called for the services before it.
 *
 * The hooks from node_added to node_removed are called for each adapter of a host, from the first
 * on. All others that take a node get the first, and answer for the host.
 */
#pragma once

#include <jansson.h>

#include "control/message.h"

struct client;
struct node;
struct run;
struct run_options;

/* A client that sends an unknown type, or a body of another size or not sane, is dropped. */
struct handler {
	uint32_t type;
	/*
	 * Answers a call with client_reply(), now or later. The body is aligned for any type and
	 * lasts until this returns, when the descriptors that it did not take are closed.
	 */
	void (*handle)(struct client *client, struct control_message *message);
	size_t size;
	size_t max_size; /* if not 0, the body may have from `size` to this many bytes */
};

struct service {
	const struct handler *handlers; /* outside the core, called only for clients with a run */
	size_t handler_count;
	const struct handler *cli_handlers; /* and these for any client */
	size_t cli_handler_count;

	int (*start)(void);
	void (*stop)(void); /* after the last node has gone */

	int (*node_added)(struct node *node);
	/*
	 * Keeps a node that has no run, and with it the daemon, for timewait and the like. Asked
	 * after each turn of the loop. Such a node is still removed if a new one needs its place.
	 */
	bool (*node_busy)(const struct node *node);
	/* Its interface has changed, and with it the GIDs, the MTU or the state of the port. */
	void (*node_changed)(struct node *node);
	/*
	 * On an ib fabric, the port_table of its adapter has changed. `events` has bit N
	 * for each enum port_event N, and may have none.
	 */
	void (*port_changed)(struct node *node, unsigned events);
	/* On an ib fabric, the switch's forwarding tables have changed. */
	void (*routes_changed)(void);
	void (*node_removed)(struct node *node);

	/* Takes the service's options. May refuse the run with run_refuse(). */
	int (*run_starting)(struct run *run, struct run_options *options);
	/*
	 * The command has exited and `nohca run` waits to return: complete the output and close it.
	 * Called at most once, and only if an option made the CLI stay.
	 */
	void (*run_finishing)(struct run *run);
	/* The last process of the run has gone. */
	void (*run_ended)(struct run *run);

	/* Called for every client, from the loop and never from inside another call. */
	void (*client_gone)(struct client *client);

	/* For `nohca wait`. Call wait_port_listens() when the answer becomes true. */
	bool (*port_listens)(const struct node *node, uint16_t port);

	/*
	 * Add members to the status of a node and of the fabric. The CLI prints an array of flat
	 * objects as a table, and anything else as indented "name: value" lines.
	 */
	void (*node_status)(const struct node *node, json_t *status);
	void (*fabric_status)(json_t *status);
};

/* By id. */
extern const struct service *const services[SERVICE_COUNT];

/* Calls a hook of every service that has it, in order. */
#define services_call(hook, ...)                                                                   \
	do {                                                                                       \
		for (int id_ = 0; id_ < SERVICE_COUNT; id_++)                                      \
			if (services[id_]->hook)                                                   \
				services[id_]->hook(__VA_ARGS__);                                  \
	} while (0)

/* Calls a hook of the first `count` services, in reverse. */
#define services_unwind(count, hook, ...)                                                          \
	do {                                                                                       \
		for (int id_ = (count); id_-- > 0;)                                                \
			if (services[id_]->hook)                                                   \
				services[id_]->hook(__VA_ARGS__);                                  \
	} while (0)
