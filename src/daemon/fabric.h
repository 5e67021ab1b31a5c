/* The one fabric that this daemon serves. Its folder is the working directory. */
#pragma once

#include "base/object.h"
#include "control/device_kind.h"

struct fabric {
	const char *name;
	enum device_kind kind;
	struct list nodes, runs, clients; /* each through `in_fabric`, oldest first */
	/* `nohca status` shows the dying objects in here. Services may put theirs in it. */
	struct object_registry objects;
	/* The last name of each kind that a program was given. */
	struct {
		uint64_t cm_request, ib_request, stream;
		uint32_t link, xrc_domain;
	} last;
};

extern struct fabric fabric;

/* Sets up the loop and the services. */
MUST_USE int fabric_start(const char *name, enum device_kind kind);

/* Turns the loop once, and clears away the clients and nodes that are done. */
void fabric_turn(void);

bool fabric_is_idle(void);

/* Ends whatever is left. */
void fabric_stop(void);
