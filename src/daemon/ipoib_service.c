/*
 * IPoIB interfaces for `nohca status`. They are read from memory that each process publishes, so a
 * stopped one shows too. Nothing in it is trusted.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <sched.h>

#include "base/shared_memory.h"
#include "control/ipoib_messages.h"
#include "daemon/client.h"
#include "daemon/fabric.h"
#include "daemon/service.h"
#include "daemon/status.h"

enum { COPY_ATTEMPTS = 8 };

static void publish(struct client *client, struct control_message *message)
{
	void *board = NULL;

	if (message->fd_count == 1 && !client->state[SERVICE_IPOIB])
		client->state[SERVICE_IPOIB] = board =
			shared_memory_map(message->fds[0], sizeof(struct ipoib_board), false);
	client_reply_status(client, message->type, board ? 0 : -EINVAL);
}

static void client_gone(struct client *client)
{
	shared_memory_unmap(client->state[SERVICE_IPOIB], sizeof(struct ipoib_board));
}

/* A writer that has stopped half way leaves a copy that is safe, though perhaps not right. */
static void copy_board(struct ipoib_board *copy, const struct ipoib_board *board)
{
	for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
		uint32_t version = atomic_load(&board->version);

		memcpy(copy->interface, board->interface, sizeof copy->interface);
		copy->report = board->report;
		atomic_thread_fence(memory_order_acquire);
		if (version % 2 == 0 && version == atomic_load(&board->version))
			return;
		sched_yield();
	}
}

static json_t *gid_text(const struct gid *gid)
{
	char text[INET6_ADDRSTRLEN];

	return json_string(inet_ntop(AF_INET6, gid, text, sizeof text));
}

static json_t *number_or_null(uint16_t number)
{
	return number ? json_integer(number) : json_null();
}

static json_t *describe_neighbour(const struct ipoib_neighbour_row *row)
{
	static const char *const states[] = { [IPOIB_NEIGHBOUR_IDLE] = "idle",
					      [IPOIB_NEIGHBOUR_RESOLVING] = "resolving",
					      [IPOIB_NEIGHBOUR_RESOLVED] = "resolved",
					      [IPOIB_NEIGHBOUR_CONNECTING] = "connecting",
					      [IPOIB_NEIGHBOUR_CONNECTED] = "connected" };
	const uint8_t *mac = row->mac;

	return json_pack("{so so sI so ss so sb si}", "mac",
			 json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
				      mac[3], mac[4], mac[5]),
			 "gid", gid_text(&row->gid), "qpn", (json_int_t)row->qpn, "lid",
			 number_or_null(row->lid), "state",
			 row->state < ARRAY_SIZE(states) ? states[row->state] : "?", "mtu",
			 number_or_null(row->mtu), "inbound", row->inbound, "waiting",
			 row->waiting);
}

static json_t *describe_group(const struct ipoib_group_row *row)
{
	static const char *const states[] = { [IPOIB_GROUP_WAITING] = "waiting",
					      [IPOIB_GROUP_JOINING] = "joining",
					      [IPOIB_GROUP_JOINED] = "joined" };

	return json_pack("{so so ss ss si}", "mgid", gid_text(&row->mgid), "mlid",
			 row->mlid ? json_sprintf("0x%04x", row->mlid) : json_null(), "role",
			 row->member ? "member" : "sender", "state",
			 row->state < ARRAY_SIZE(states) ? states[row->state] : "?", "waiting",
			 row->waiting);
}

static json_t *describe_counters(const uint64_t counters[IPOIB_COUNTER_COUNT])
{
	json_t *object = json_object();

#define X(NAME, name)                                                                              \
	json_object_set_new(object, #name, json_integer((json_int_t)counters[IPOIB_##NAME]));
	IPOIB_COUNTERS(X)
#undef X
	return object;
}

static json_t *describe_interface(const struct client *client)
{
	static struct ipoib_board copy;
	const struct ipoib_report *report = &copy.report;
	json_t *neighbours = json_array(), *groups = json_array();

	copy_board(&copy, client->state[SERVICE_IPOIB]);
	copy.interface[sizeof copy.interface - 1] = '\0';
	status_printable(copy.interface);
	for (uint32_t i = 0; i < MIN_OF(report->neighbour_count, IPOIB_MAX_NEIGHBOURS); i++)
		json_array_append_new(neighbours, describe_neighbour(&report->neighbours[i]));
	for (uint32_t i = 0; i < MIN_OF(report->group_count, IPOIB_MAX_GROUPS); i++)
		json_array_append_new(groups, describe_group(&report->groups[i]));
	return json_pack("{ss si ss so sI sb so so so}", "interface", copy.interface, "pid",
			 client->pid, "mode", report->connected ? "connected" : "datagram", "pkey",
			 json_sprintf("0x%04x", report->pkey), "qpn", (json_int_t)report->qpn,
			 "carrier", report->carrier, "neighbours", neighbours, "groups", groups,
			 "counters", describe_counters(report->counters));
}

static void node_status(const struct node *node, json_t *status)
{
	json_t *interfaces;

	if (fabric.kind != DEVICE_IB)
		return;
	interfaces = json_array();
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (client->node == node && client->state[SERVICE_IPOIB])
			json_array_append_new(interfaces, describe_interface(client));
	json_object_set_new(status, "ipoib", interfaces);
}

static const struct handler handlers[] = { { .type = IPOIB_PUBLISH, .handle = publish } };

const struct service ipoib_service = {
	.handlers = handlers,
	.handler_count = ARRAY_SIZE(handlers),
	.client_gone = client_gone,
	.node_status = node_status,
};
