/*
 * The CLI's connection to a fabric's daemon, which it starts if need be.
 *
 * Whoever holds the lock on a fabric's folder is its daemon, or is about to become it. A folder
 * whose lock is free is a dead daemon's, and anyone may clear it.
 */
#pragma once

#include <limits.h>

#include "cli/options.h"

/* The pause when a daemon says to ask again in a moment. */
enum { SESSION_RETRY_US = 20000 };

struct session {
	char dir[PATH_MAX];
	char fabric[CORE_NAME_SIZE];
	char folder[PATH_MAX];
	enum device_kind kind;
	uint64_t outer_run_id; /* of the run on this fabric that we were called in, or 0 */
	int daemon_pid;
	int fd; /* -1 if there is no daemon */
};

/* Greets the daemon of the fabric that the options mean, or dies. */
void session_open(struct session *session, const struct options *options, bool start_daemon);

/* Dies of an error of a call. */
_Noreturn void session_fail(const struct session *session, int error);

/* Calls `visit` with a greeted connection to each other fabric of the user's that answers soon. */
void session_visit_others(const struct session *session,
			  void (*visit)(const char *fabric, int fd, const void *context),
			  const void *context);
