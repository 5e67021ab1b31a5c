#include "daemon/cable.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os.h"
#include "daemon/adapter_service.h"
#include "daemon/iw_host.h"
#include "daemon/netdev.h"

#define PATIENCE_NS NS_PER_S
#define LOOK_AGAIN_NS NS_PER_MS

struct caller {
	struct list link;
	struct client *client;
	struct timer timer;
	uint64_t deadline_ns;
};

static struct list callers = { &callers, &callers };

void cable_set(struct node *node, bool plugged)
{
	struct device_info *device = &node->id.device;

	if (device->unplugged != plugged)
		return;
	device->unplugged = !plugged;
	if (node->netdev && plugged)
		netdev_refresh(node->netdev); /* the port is up only if that has a carrier */
	else
		device->port_down = !plugged;
	services_call(node_changed, node);
	iw_streams_follow_cables();
	adapters_review_links();
}

bool cables_are_all_pulled(const struct node *node)
{
	for_each_adapter(adapter, node)
		if (!cable_is_pulled(adapter))
			return false;
	return true;
}

static void caller_free(struct caller *caller)
{
	timer_stop(&loop_timers, &caller->timer);
	list_remove(&caller->link);
	free(caller);
}

static void answer_if_obeyed(struct timer *timer)
{
	struct caller *caller = container_of(timer, struct caller, timer);
	uint64_t now_ns = os_now_ns();

	if (adapters_are_reviewing() && now_ns < caller->deadline_ns) {
		timer_start(&loop_timers, timer, now_ns + LOOK_AGAIN_NS);
		return;
	}
	client_reply_status(caller->client, CORE_LINK, 0);
	caller_free(caller);
}

void cable_on_link(struct client *client, struct control_message *message)
{
	const struct core_link *request = message->body;
	struct node *node = request->node[CORE_NAME_SIZE - 1] ? NULL : node_named(request->node);
	struct node *only =
		request->names_adapter ? node_adapter(node, request->adapter_index) : NULL;

	if (!node || (request->names_adapter && !only)) {
		client_reply_status(client, CORE_LINK, node ? -ENODEV : -ENOENT);
		return;
	}

	struct caller *caller = malloc(sizeof *caller);

	if (!caller) {
		client_reply_status(client, CORE_LINK, -ENOMEM);
		return;
	}
	for_each_adapter(adapter, node)
		if (!only || adapter == only)
			cable_set(adapter, request->plugged);
	*caller = (struct caller){ .client = client, .deadline_ns = os_now_ns() + PATIENCE_NS };
	list_append(&callers, &caller->link);
	timer_init(&caller->timer, answer_if_obeyed);
	timer_start(&loop_timers, &caller->timer, os_now_ns() + LOOK_AGAIN_NS);
}

void cable_client_gone(struct client *client)
{
	list_for_each_safe(caller, &callers, struct caller, link)
		if (caller->client == client)
			caller_free(caller);
}
