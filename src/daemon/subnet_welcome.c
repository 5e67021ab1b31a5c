#include "daemon/subnet_welcome.h"

#include <stdlib.h>

#include "base/os.h"
#include "daemon/run.h"

struct held_reply {
	struct list link;
	struct client *client;
	struct core_run_reply reply;
	struct timer timer;
};

static struct list held_replies = { &held_replies, &held_replies };

static void forget(struct held_reply *held)
{
	timer_stop(&loop_timers, &held->timer);
	list_remove(&held->link);
	free(held);
}

static void release(struct timer *timer)
{
	struct held_reply *held = container_of(timer, struct held_reply, timer);

	client_reply(held->client, &CONTROL_MESSAGE(CORE_START_RUN, &held->reply, ));
	forget(held);
}

void welcome_run(struct client *client, const struct core_run_reply *reply)
{
	uint64_t until_ns = node_awaits_manager_until(client->started->node);
	struct held_reply *held = until_ns > os_now_ns() ? malloc(sizeof *held) : NULL;

	if (!held) {
		client_reply(client, &CONTROL_MESSAGE(CORE_START_RUN, reply, ));
		return;
	}
	*held = (struct held_reply){ .client = client, .reply = *reply };
	list_append(&held_replies, &held->link);
	timer_init(&held->timer, release);
	timer_start(&loop_timers, &held->timer, until_ns);
}

void welcome_review(void)
{
	list_for_each(held, &held_replies, struct held_reply, link)
		if (!node_awaits_manager_until(held->client->started->node))
			timer_start(&loop_timers, &held->timer, 0);
}

void welcome_client_gone(struct client *client)
{
	list_for_each_safe(held, &held_replies, struct held_reply, link)
		if (held->client == client)
			forget(held);
}
