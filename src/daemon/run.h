/*
 * One `nohca run`: its command and all that descends from it. The run lasts as long as the command,
 * any client of it, or any process that has marked its presence (see place_mark_presence()).
 *
 * A process cannot keep its mark across exec, so a run ends only once it has been found empty
 * twice, a grace period apart. That is also what keeps a daemon for the next run of a script.
 */
#pragma once

#include <sys/types.h>

#include "base/object.h"
#include "control/core_messages.h"
#include "daemon/loop.h"

struct run {
	struct object object; /* its children are its clients */
	struct list in_fabric;
	uint64_t id;
	pid_t pid; /* of `nohca run` */
	struct node *node;
	struct run *parent; /* the run of this fabric that it was started in, which outlasts it */
	void *state[SERVICE_COUNT];

	/* The rest is the core's. */
	struct ref of_node;
	unsigned nested_count;
	struct client *starter; /* the CLI, until it execs or exits */
	struct watch command;	/* a pidfd, or -1 */
	struct timer probe, finish;
	uint64_t empty_since_ns; /* or TIME_NEVER */
	bool finished;
	bool kept; /* by `nohca env`, until `nohca down` */
};

/* What the CLI passes on to the services. */
struct run_options {
	const char *text; /* as in core_run_request */
	struct control_message *message;
	char *error; /* CORE_ERROR_SIZE bytes */
};

/* The value of the next --`name` after the value `previous`, or of the first if that is NULL. */
const char *run_option(const struct run_options *options, const char *name, const char *previous);

/* Takes the descriptor that came with --`name`, or gives -1. */
int run_option_fd(struct run_options *options, const char *name);

/* Leaves a line for the user, and gives -EINVAL. */
PRINTF_LIKE(2) int run_refuse(struct run_options *options, const char *format, ...);

/*
 * For a service whose option belongs to the whole fabric: whether a run other than `run` is in use.
 * Gives 1 or 0, or -EAGAIN, for run_starting to return, if that will be known in a moment.
 */
MUST_USE int run_has_company(const struct run *run);

struct run *run_find(uint64_t id);

/* Whether `run` is `outer` or is nested in it. */
bool run_is_within(const struct run *run, const struct run *outer);

MUST_USE int run_start(struct client *starter, struct node *node, struct run *parent,
		       struct run_options *options, struct run **started);
/* Takes `pidfd`. */
MUST_USE int run_watch_command(struct run *run, int pidfd);
/* Completes the output, and then answers the starter. Once only. */
void run_finish(struct run *run);

/* To be called when a client of the run, or its starter, has gone. */
void run_review(struct run *run);

/*
 * Stops keeping the runs of a node, or all if that is NULL. One in which no program has the adapter
 * open ends at once. With NULL, so do the runs that are only in their grace period.
 * Gives whether any run is left; as run_has_company().
 */
MUST_USE int runs_let_go(const struct node *node);

/* Whether any run of the node is in use; as run_has_company(). */
MUST_USE int runs_use_node(const struct node *node);
/* Removes a node, if any, with its runs and those nested in them. None may have a client. */
void runs_evict_node(struct node *node);
