/* The clients that sit in `nohca wait`. */
#pragma once

#include "daemon/client.h"
#include "daemon/node.h"

/* Tells those who wait for it that something has begun to listen on `port`. */
void wait_port_listens(const struct node *node, uint16_t port);

/* Replies now or later. */
void wait_begin(struct client *client, const struct core_wait *request);
void wait_cancel(struct client *client);
