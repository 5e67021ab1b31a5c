/* The options of all commands, from one table that also writes the help. */
#pragma once

#include "base/timer.h"
#include "control/core_messages.h"

enum command_id {
	FOR_RUN = 1 << 0,
	FOR_WAIT = 1 << 1,
	FOR_STATUS = 1 << 2,
	FOR_ENV = 1 << 3,
	FOR_DOWN = 1 << 4,
	FOR_LINK = 1 << 6,
	FOR_IPOIB = 1 << 7,
	FOR_EXPLAIN = 1 << 8,
	FOR_DOCTOR = 1 << 9,
	FOR_FAULT = 1 << 10,
	FOR_TRACE = 1 << 11,
	FOR_EXPLORE = 1 << 12
};

enum { OPTIONS_MOST_FOR_RUN = 128 };

struct options {
	bool help, json, private, lazy, github;
	const char *fabric, *netdev, *html;
	enum device_kind kind;
	const char *like;
	uint64_t timeout_ns; /* or TIME_NEVER */
	const char *timeout_text;
	const char *seed; /* of `fault add` */

	/* The node's options, and those for the daemon's services with their descriptors. */
	struct core_run_request request;
	size_t forwarded_size;
	int fds[CONTROL_MAX_FDS];
	unsigned fd_count;

	/* What `explore` passes on to `run`: "--name=value" each, and then NULL. */
	char *for_run[OPTIONS_MOST_FOR_RUN + 1];

	char **operands; /* ends with NULL */
	int operand_count;
};

struct command {
	const char *name;
	enum command_id id;
	const char *operands; /* for the usage line; "" if it takes none */
	const char *summary, *details;
	int (*execute)(struct options *options);
};

/*
 * Dies on a mistake. `arguments` follow the command's name, and are reordered. The options of `run`
 * end at its first operand; those of other commands may stand anywhere.
 */
void options_parse(struct options *options, const struct command *command, char **arguments);

void options_print_help(const struct command *command);

/* Passes an option on to the daemon's services, which read it with run_option(). */
void options_forward(struct options *options, const char *name, const char *value);

/* The same with a close-on-exec descriptor for output. `run` then waits until that is complete. */
void options_forward_output(struct options *options, const char *name, const char *value, int fd);

/* The value of the first such option that was passed on, or NULL. */
const char *options_forwarded(const struct options *options, const char *name);

/* "100", "64K", "1.5MiB", or death that names the option. K, M, G and T are powers of 1024. */
uint64_t options_size(const char *option, const char *text);

/* Adds to `for_run`. `value` is NULL for a switch. */
void options_keep_for_run(struct options *options, const char *name, const char *value);

/* A decimal number from `least` to `most`, or death that names `what`. */
uint64_t options_number(const char *what, const char *text, uint64_t least, uint64_t most);
