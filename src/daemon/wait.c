#include "daemon/wait.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/fabric.h"
#include "daemon/run.h"
#include "daemon/service.h"

struct waiter {
	struct list link;
	struct client *client;
	struct core_wait wanted;
};

static struct list waiters = { &waiters, &waiters };

static bool covers(const struct core_wait *wanted, const struct node *node)
{
	return !wanted->node[0] || strcmp(wanted->node, node->id.name) == 0;
}

static void waiter_free(struct waiter *waiter)
{
	list_remove(&waiter->link);
	free(waiter);
}

void wait_port_listens(const struct node *node, uint16_t port)
{
	list_for_each_safe(waiter, &waiters, struct waiter, link) {
		if (waiter->wanted.port == port && covers(&waiter->wanted, node)) {
			client_reply_status(waiter->client, CORE_WAIT, 0);
			waiter_free(waiter);
		}
	}
}

static bool listens(const struct node *node, uint16_t port)
{
	for (int i = 0; i < SERVICE_COUNT; i++)
		if (services[i]->port_listens && services[i]->port_listens(node, port))
			return true;
	return false;
}

void wait_begin(struct client *client, const struct core_wait *request)
{
	const struct run *run = run_find(request->run_id);
	struct waiter *waiter = malloc(sizeof *waiter);

	if (!waiter) {
		client_reply_status(client, CORE_WAIT, -ENOMEM);
		return;
	}
	*waiter = (struct waiter){ .client = client, .wanted = *request };
	if (!request->node[0] && run && !run->node->id.is_default)
		memcpy(waiter->wanted.node, run->node->id.name, CORE_NAME_SIZE);
	waiter->wanted.node[CORE_NAME_SIZE - 1] = '\0';
	list_append(&waiters, &waiter->link);
	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		if (listens(node, request->port))
			wait_port_listens(node, request->port);
}

void wait_cancel(struct client *client)
{
	list_for_each_safe(waiter, &waiters, struct waiter, link)
		if (waiter->client == client)
			waiter_free(waiter);
}
