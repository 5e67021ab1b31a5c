/* The one fabric that this daemon serves. */
#pragma once

#include "base/device_info.h"
#include "base/object.h"

struct fabric {
	const char *name;
	enum device_kind kind;
	int folder_fd;
	struct list nodes, runs, clients; /* each through `in_fabric`, oldest first */
	/* `nohca status` shows the dying objects in here. Services may put theirs in it. */
	struct object_registry objects;
};

extern struct fabric fabric;
