/*
 * A manager that is a program takes a moment to bring a new node's port up. So that a command finds
 * it ACTIVE, as under the built-in one, the reply that starts its run is held back until then.
 */
#pragma once

#include "daemon/client.h"
#include "daemon/node.h"

/* Sends the reply to a CORE_START_RUN that has succeeded, now or later. */
void welcome_run(struct client *client, const struct core_run_reply *reply);

/* Sends those that need wait no longer. */
void welcome_review(void);
void welcome_client_gone(struct client *client);

/* subnet_service.c: until when the node's runs are held back. Most often that is 0. */
uint64_t node_awaits_manager_until(const struct node *node);
