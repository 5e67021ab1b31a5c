/* What the files of the account service share, and what the connection manager tells it. */
#pragma once

#include <jansson.h>

#include "control/cm_messages.h"
#include "daemon/client.h"
#include "daemon/run.h"
#include "transport/published.h"

struct account {
	int fd;
	struct transport_counters counters;
	uint64_t failures[COMPLETION_STATUSES];
	uint64_t placed_by_peers;
	json_t *connections, *endings;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name
/* The open accounts that cover a client, innermost first. */
#define for_each_account(each, client)                                                             \
	for (const struct run *run_ = (client)->run; run_; run_ = run_->parent)                    \
		for (struct account *each = run_->state[SERVICE_ACCOUNT]; each; each = NULL)
// NOLINTEND(bugprone-macro-parentheses)

/* One end of a connection. Its id keeps a pointer, which is NULL while there is nothing to tell. */
struct account_connection;

/* Before a program's command is carried out, since its events may come first, and after. */
void account_command(struct account_connection **connection, const struct client *client,
		     const struct cm_id *id, enum cm_operation operation);
void account_result(struct account_connection **connection, enum cm_operation operation,
		    int status);
void account_event(struct account_connection **connection, const struct client *client,
		   const struct cm_id *id, const struct cm_event *event);
/* The id goes. */
void account_close(struct account_connection *connection);

/* Enters those of the run that still have their ids. */
void account_live_connections(const struct run *run);
