/* Attaching processes to their node's adapter, and the QP numbers that they may use. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/os.h"
#include "base/shared_memory.h"
#include "daemon/adapter_endpoint.h"
#include "daemon/fabric.h"
#include "daemon/iw_host.h"
#include "daemon/spare_fds.h"
#include "daemon/subnet_service.h"
#include "daemon/tap_service.h"
#include "transport/xrc_table.h"

enum { FIRST_SLOT = 1, USABLE_SLOTS = QPN_SLOTS - 2 };

struct qpn_hold {
	uint32_t qpn, count;
	UT_hash_handle hh;
};

void adapter_qpn_hold(struct node *node, uint32_t qpn)
{
	struct switchboard *switchboard = switchboard_of(node);
	struct qpn_hold *hold;

	qpn &= QPN_MASK;
	HASH_FIND(hh, switchboard->holds, &qpn, sizeof qpn, hold);
	if (!hold && (hold = calloc(1, sizeof *hold))) {
		hold->qpn = qpn;
		HASH_ADD(hh, switchboard->holds, qpn, sizeof qpn, hold);
	}
	if (!hold || !hold->hh.tbl) {
		free(hold);
		return;
	}
	hold->count++;
	switchboard->board->held_qpns[qpn / 8] |= (uint8_t)(1U << qpn % 8);
}

void adapter_qpn_release(struct node *node, uint32_t qpn)
{
	struct switchboard *switchboard = switchboard_of(node);
	struct qpn_hold *hold;

	qpn &= QPN_MASK;
	HASH_FIND(hh, switchboard->holds, &qpn, sizeof qpn, hold);
	if (!hold || --hold->count)
		return;
	switchboard->board->held_qpns[qpn / 8] &= (uint8_t) ~(1U << qpn % 8);
	HASH_DEL(switchboard->holds, hold);
	free(hold);
}

/*
 * Slots go round, so that a number that a peer remembers is not soon somebody else's. With an
 * interface each slot that has ever been used costs a socket, so there the lowest is taken.
 */
static int choose_slot(const struct node *node)
{
	struct switchboard *switchboard = switchboard_of(node);
	uint32_t skipped = node->netdev ? 0 : switchboard->last_slot;

	for (uint32_t i = 0; i < USABLE_SLOTS; i++) {
		uint32_t slot = FIRST_SLOT + (skipped + i) % USABLE_SLOTS;

		if (!switchboard->slots[slot])
			return (int)(switchboard->last_slot = slot);
	}
	return -EUSERS;
}

static void update_tap_points(const struct endpoint *endpoint)
{
	const struct client *client = endpoint->client;

	switchboard_of(client->node)->board->tap_points[endpoint->slot] =
		tap_points_of(client->run) | endpoint->peers_tap_points;
}

void adapters_update_taps(void)
{
	uint64_t anybodys = tap_points_of_all();

	list_for_each(client, &fabric.clients, struct client, in_fabric) {
		if (!endpoint_of(client))
			continue;
		endpoint_of(client)->peers_tap_points &= anybodys;
		update_tap_points(endpoint_of(client));
	}
}

void adapter_tap_for_peer(struct client *adapter, const struct run *peer)
{
	endpoint_of(adapter)->peers_tap_points |= tap_points_of(peer) & TAP_TRAFFIC;
	update_tap_points(endpoint_of(adapter));
}

static bool uses_udp(const struct node *node)
{
	return node->netdev && node->id.device.kind == DEVICE_ROCE;
}

static int attach(struct client *client, struct control_message *message)
{
	const struct adapter_attach *request = message->body;
	struct node *node = node_adapter(client->node, request->index);
	struct endpoint *endpoint;

	if (endpoint_of(client) ||
	    message->fd_count < ADAPTER_FD_SOCKET + (uses_udp(client->node) ? 1U : 0U))
		return -EINVAL;
	if (!node)
		return -ENODEV;
	if (!has_spare_fds(SPARE_FDS))
		return -ENFILE;

	int slot = choose_slot(node);

	if (slot < 0)
		return slot;
	endpoint = malloc(sizeof *endpoint);
	if (!endpoint)
		return -ENOMEM;
	*endpoint = (struct endpoint){ .client = client, .slot = (uint32_t)slot };
	endpoint->segment = shared_memory_map(message->fds[ADAPTER_FD_SEGMENT],
					      sizeof *endpoint->segment, false);
	if (!endpoint->segment) {
		free(endpoint);
		return -ENOMEM;
	}
	for (unsigned i = 0; i < ARRAY_SIZE(endpoint->fds); i++)
		endpoint->fds[i] = control_take_fd(message, i);
	list_init(&endpoint->links);
	client->node = node;
	client->state[SERVICE_ADAPTER] = switchboard_of(node)->slots[slot] = endpoint;
	update_tap_points(endpoint);
	links_announce_change();
	return 0;
}

struct client *adapter_with_idle_qp(const struct node *node, uint32_t qpn)
{
	const struct endpoint *endpoint = switchboard_of(node)->slots[qpn_slot(qpn)];
	const struct gate *gate =
		endpoint ? &endpoint->segment->tables.gates[qpn_index(qpn)] : NULL;

	return gate && gate->exists && gate->service == IBV_QPT_RC && gate->state <= IBV_QPS_RTR
		       ? endpoint->client
		       : NULL;
}

struct client *adapter_of_qpn(const struct node *node, uint32_t qpn)
{
	const struct endpoint *endpoint = switchboard_of(node)->slots[qpn_slot(qpn)];

	return endpoint ? endpoint->client : NULL;
}

void adapter_count_bad_icrc(const struct node *node)
{
	switchboard_of(node)->departed.dropped_bad_icrc++;
}

void adapter_notify(struct client *adapter, const struct control_message *notice)
{
	endpoint_notify(endpoint_of(adapter), notice);
}

static void detach(struct client *client)
{
	struct endpoint *endpoint = endpoint_of(client);

	if (!endpoint)
		return;

	struct switchboard *switchboard = switchboard_of(client->node);

	xrc_leave_all(client);
	links_take_down(endpoint);
	groups_leave_all(endpoint);
	if (client->node->netdev)
		slot_sockets_take_back(&client->node->netdev->sockets, endpoint->slot);
	counters_add(&switchboard->departed, &endpoint->segment->tables.counters);
	traffic_keep(endpoint);
	switchboard->slots[endpoint->slot] = NULL;
	shared_memory_unmap(endpoint->segment, sizeof *endpoint->segment);
	for (size_t i = 0; i < ARRAY_SIZE(endpoint->fds); i++)
		os_close(endpoint->fds[i]);
	free(endpoint);
	client->state[SERVICE_ADAPTER] = NULL;
}

static void handle_attach(struct client *client, struct control_message *message)
{
	int error = attach(client, message), socket = -1;
	struct node *node = client->node;

	if (!error && uses_udp(node)) {
		socket = slot_sockets_lend(&node->netdev->sockets, endpoint_of(client)->slot,
					   control_take_fd(message, ADAPTER_FD_SOCKET));
		error = MIN_OF(socket, 0);
		if (error)
			detach(client);
	}
	if (error) {
		client_reply_status(client, message->type, error);
		return;
	}

	struct adapter_attached reply = { .slot = endpoint_of(client)->slot,
					  .info = node->id.device };
	const struct subnet_port *port = node_port(node);
	int extra = socket;

	if (port) {
		reply.subnet_port = subnet_port_number(port);
		extra = fabric_tables_fd();
	}
	if (!tap_given_seed(client->run, &reply.qpn_seed))
		reply.qpn_seed = os_random();
	client_reply(client, &CONTROL_MESSAGE(message->type, &reply, .fd_count = extra < 0 ? 1 : 2,
					      .fds = { switchboard_of(node)->board_fd, extra }));
}

static void node_changed(struct node *node)
{
	struct endpoint **slots = switchboard_of(node)->slots;

	links_announce_change();
	for (uint32_t slot = FIRST_SLOT; slot < QPN_SLOTS; slot++)
		if (slots[slot])
			endpoint_notify(slots[slot],
					&CONTROL_MESSAGE(ADAPTER_CHANGED, &node->id.device));
}

static void port_changed(struct node *node, unsigned events)
{
	struct endpoint **slots = switchboard_of(node)->slots;
	uint32_t body = events;

	for (uint32_t slot = FIRST_SLOT; slot < QPN_SLOTS && events; slot++)
		if (slots[slot])
			endpoint_notify(slots[slot], &CONTROL_MESSAGE(ADAPTER_PORT_EVENTS, &body));
	adapters_review_links();
}

static int node_added(struct node *node)
{
	struct switchboard *switchboard = calloc(1, sizeof *switchboard);
	void *board;
	int fd = switchboard ? shared_memory_publish("nohca-board", sizeof(struct adapter_board),
						     &board)
			     : -ENOMEM;

	if (fd < 0) {
		free(switchboard);
		return fd;
	}
	switchboard->board = board;
	switchboard->board_fd = fd;
	node->state[SERVICE_ADAPTER] = switchboard;
	links_announce_change();
	return 0;
}

/* The connection manager has released its holds by now. */
static void node_removed(struct node *node)
{
	struct switchboard *switchboard = switchboard_of(node);

	shared_memory_unmap(switchboard->board, sizeof *switchboard->board);
	os_close(switchboard->board_fd);
	free(switchboard);
	node->state[SERVICE_ADAPTER] = NULL;
	links_announce_change();
}

static const struct handler handlers[] = {
	{ ADAPTER_ATTACH, handle_attach, sizeof(struct adapter_attach), 0 },
	{ ADAPTER_FIND, links_handle_find, sizeof(struct adapter_find), 0 },
	{ ADAPTER_REFUSE_LINK, links_handle_refusal, sizeof(struct adapter_link), 0 },
	{ ADAPTER_REVIEWED, links_handle_reviewed, 0, 0 },
	{ ADAPTER_MEMBERSHIP, groups_handle_membership, sizeof(struct adapter_membership), 0 },
	{ ADAPTER_XRC_OPEN, xrc_handle_open, sizeof(struct adapter_xrc_open), 0 },
	{ ADAPTER_XRC_REQUEST, xrc_handle_request, sizeof(struct xrc_request), 0 },
	{ STREAM_REPORT, iw_streams_on_report, sizeof(struct stream_report), 0 },
	{ STREAM_JUDGE, iw_streams_on_judge, sizeof(struct stream_passage), 0 },
	{ STREAM_CAPTURE, iw_streams_on_capture, offsetof(struct stream_capture, bytes),
	  sizeof(struct stream_capture) },
};

const struct service adapter_service = {
	.handlers = handlers,
	.handler_count = ARRAY_SIZE(handlers),
	.node_added = node_added,
	.node_changed = node_changed,
	.port_changed = port_changed,
	.routes_changed = adapters_review_links,
	.node_removed = node_removed,
	.client_gone = detach,
	.node_status = adapter_node_status,
	.fabric_status = adapter_fabric_status,
};
