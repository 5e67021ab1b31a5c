/*
 * The paths that we emulate: /sys/class/infiniband*, /sys/class/misc/rdma_cm and /dev/infiniband.
 * Each stands for the same path under the node's root, a tree that the daemon has written. All here
 * is async-signal-safe and keeps errno.
 */
#pragma once

#include <alloca.h>
#include <limits.h>

#include "preload/kernel/char_device.h"

struct route {
	const char *path;		  /* to hand to libc */
	bool emulated;			  /* it lies in the node's tree, or is a device */
	const struct char_device *device; /* if it is one, and then `path` is a stand-in */
};

/* `path` is absolute, and has no "." or ".." before its last part. */
bool path_is_emulated(const char *path);

/* A quick test that most paths fail. `path` may be NULL. */
bool path_may_be_ours(const char *path);

/* Where `path`, relative to the folder `at`, really is. The result may point into `room`. */
struct route path_route(int at, const char *path, char room[PATH_MAX]);

/* The same in the caller's frame, which grows only if need be: stacks may be small. */
#define ROUTE(at, path)                                                                            \
	({                                                                                         \
		char *room_ = unlikely(path_may_be_ours(path)) ? alloca(PATH_MAX) : NULL;          \
		room_ ? path_route(at, path, room_) : (struct route){ path, false, NULL };         \
	})

/* Rewrites a real path in the node's tree as the one that it stands for. Returns `path`. */
char *path_disguise(char *path);
