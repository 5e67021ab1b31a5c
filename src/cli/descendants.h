/* The processes below this one, as /proc shows them. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

enum { TASK_NAME_SIZE = 16 };

/* A process or a thread. */
struct task {
	pid_t id, parent;
	char state; /* 'R', 'S', 'Z' ... */
	char name[TASK_NAME_SIZE];
};

struct tasks {
	struct task *each; /* the caller frees it */
	size_t count;
};

/* Parents come before their children. */
struct tasks descendants_find(void);
struct tasks descendants_threads_of(pid_t pid);

/* A fabric's daemon, which leaves by itself and may serve others. */
bool descendant_is_daemon(const struct task *process);
