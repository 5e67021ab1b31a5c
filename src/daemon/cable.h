/* An adapter's cable, which `nohca link` and the `unplug` rule pull. */
#pragma once

#include "daemon/client.h"
#include "daemon/node.h"

/*
 * The daemon and every new route obey at once, and a connected QP as soon as its adapter has read
 * the notice. It calls no connection manager.
 */
void cable_set(struct node *node, bool plugged);

static inline bool cable_is_pulled(const struct node *node)
{
	return node && node->id.device.unplugged;
}

/* Whether that goes for every adapter of the host. */
bool cables_are_all_pulled(const struct node *node);

/* CORE_LINK is answered once all adapters have obeyed, but for those of stopped processes. */
void cable_on_link(struct client *client, struct control_message *message);
void cable_client_gone(struct client *client);
