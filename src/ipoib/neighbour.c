/*
 * The other interfaces on the link. A neighbour is learnt from its ARP, its neighbour discovery or
 * its REQ, and is known to the kernel by an Ethernet address. Its path and connection are made by
 * the first packet that needs them, and after any failure again by the next.
 */
#include "ipoib/internal.h"

static void free_neighbour(struct object *object)
{
	struct neighbour *neighbour = container_of(object, struct neighbour, object);
	struct ipoib_port *port = neighbour->port;

	object_release(&neighbour->in_port);
	port_release(port, neighbour);
}

static const struct object_type neighbour_type = { "neighbour", free_neighbour };

static struct cm_key mac_key(const uint8_t mac[MAC_SIZE])
{
	uint64_t number = 0;

	memcpy(&number, mac, MAC_SIZE);
	return cm_key(number, 0);
}

struct neighbour *neighbour_find(const struct ipoib_port *port, const uint8_t mac[MAC_SIZE])
{
	return cm_index_find(&port->neighbours_by_mac, mac_key(mac), struct neighbour, by_mac);
}

static void mark_used(struct neighbour *neighbour)
{
	list_remove(&neighbour->in_use_order);
	list_append(&neighbour->port->neighbours, &neighbour->in_use_order);
}

static struct neighbour *create(struct ipoib_port *port, const struct ipoib_address *address,
				const uint8_t mac[MAC_SIZE])
{
	struct neighbour *neighbour = port_allocate(port, sizeof *neighbour);

	if (!neighbour)
		return NULL;
	object_init(&neighbour->object, &neighbour_type, port->config.objects, address->qpn);
	neighbour->object.hexadecimal = true;
	neighbour->port = port;
	neighbour->address = *address;
	memcpy(neighbour->mac, mac, MAC_SIZE);
	queue_init(&neighbour->resolution);
	queue_init(&neighbour->data);
	if (object_attach(&neighbour->in_port, &port->object, &neighbour->object, "neighbour") ||
	    cm_index_add(&port->neighbours_by_mac, &neighbour->by_mac, mac_key(mac))) {
		object_destroy(&neighbour->object);
		return NULL;
	}
	if (port->neighbour_count == IPOIB_MAX_NEIGHBOURS)
		neighbour_destroy(list_first(&port->neighbours, struct neighbour, in_use_order));
	list_append(&port->neighbours, &neighbour->in_use_order);
	port->neighbour_count++;
	port->changed = true;
	return neighbour;
}

struct neighbour *neighbour_learn(struct ipoib_port *port, const struct ipoib_address *address)
{
	uint8_t mac[MAC_SIZE];

	ipoib_mac_of(address, mac);

	struct neighbour *neighbour = neighbour_find(port, mac);

	if (!neighbour)
		return create(port, address, mac);
	mark_used(neighbour);
	if (!gid_equal(&neighbour->address.gid, &address->gid) ||
	    neighbour->address.qpn != address->qpn ||
	    neighbour->address.connected != address->connected) {
		neighbour_reset(neighbour, IPOIB_DROPPED_NO_NEIGHBOUR);
		neighbour->address = *address;
	}
	return neighbour;
}

void neighbour_forget_path(struct neighbour *neighbour)
{
	struct ipoib_port *port = neighbour->port;

	if (cm_entry_is_indexed(&neighbour->by_query))
		CALL_HOST(port, release, key_of(&neighbour->by_query));
	cm_index_remove(&port->queries, &neighbour->by_query);
	if (neighbour->route)
		CALL_HOST(port, close_route, neighbour->route);
	neighbour->route = NULL;
	port->changed = true;
}

static void drop_waiting(struct neighbour *neighbour, enum ipoib_counter why)
{
	queue_drop(neighbour->port, &neighbour->resolution, why);
	queue_drop(neighbour->port, &neighbour->data, why);
}

void neighbour_reset(struct neighbour *neighbour, enum ipoib_counter why)
{
	neighbour_forget_path(neighbour);
	connection_destroy(neighbour->outbound);
	drop_waiting(neighbour, why);
}

void neighbour_destroy(struct neighbour *neighbour)
{
	struct ipoib_port *port = neighbour->port;

	neighbour_reset(neighbour, IPOIB_DROPPED_NO_NEIGHBOUR);
	connections_end_inbound(neighbour);
	cm_index_remove(&port->neighbours_by_mac, &neighbour->by_mac);
	list_remove(&neighbour->in_use_order);
	port->neighbour_count--;
	object_destroy(&neighbour->object);
}

static void path_failed(struct neighbour *neighbour)
{
	cm_index_remove(&neighbour->port->queries, &neighbour->by_query);
	neighbour->port->counters[IPOIB_FAILED_PATHS]++;
	drop_waiting(neighbour, IPOIB_DROPPED_NO_PATH);
}

static void query_path(struct neighbour *neighbour)
{
	struct ipoib_port *port = neighbour->port;
	const struct path_record wanted = { .dgid = neighbour->address.gid,
					    .sgid = port->config.address.gid,
					    .traffic_class = port->link.traffic_class,
					    .count = 1,
					    .pkey = port->link.pkey };

	if (cm_entry_is_indexed(&neighbour->by_query))
		return;
	if (port_issue_key(port, &port->queries, &neighbour->by_query) ||
	    CALL_HOST(port, query_path, key_of(&neighbour->by_query), &wanted,
		      PATH_DGID | PATH_SGID | PATH_TRAFFIC_CLASS | PATH_COUNT | PATH_PKEY))
		path_failed(neighbour);
}

void ipoib_path_found(struct ipoib_port *port, uint64_t key, const struct path_record *path)
{
	struct neighbour *neighbour =
		cm_index_find(&port->queries, cm_key(key, 0), struct neighbour, by_query);

	if (!neighbour)
		return;
	port->changed = true;
	if (!path ||
	    CALL_HOST(port, route_to_port, path, neighbour->address.qpn, &neighbour->route)) {
		path_failed(neighbour);
		return;
	}
	cm_index_remove(&port->queries, &neighbour->by_query);
	neighbour->path = *path;
	neighbour_resume(neighbour);
}

static bool wants_connection(const struct neighbour *neighbour)
{
	return neighbour->address.connected && neighbour->port->config.address.connected;
}

static bool is_connected(const struct neighbour *neighbour)
{
	return neighbour->outbound && neighbour->outbound->mtu;
}

static void resume_data(struct neighbour *neighbour)
{
	struct ipoib_port *port = neighbour->port;

	if (is_connected(neighbour)) {
		for (struct waiting_message *message; (message = queue_take(&neighbour->data));) {
			transmit_connected(neighbour->outbound, message->bytes, message->size);
			port_release(port, message);
		}
	} else if (neighbour->outbound) {
		return;
	} else if (!neighbour->route) {
		query_path(neighbour);
	} else if (!wants_connection(neighbour)) {
		queue_send_datagrams(port, &neighbour->data, neighbour->route);
	} else if (connection_open(neighbour)) {
		queue_drop(port, &neighbour->data, IPOIB_DROPPED_NO_CONNECTION);
	}
}

void neighbour_resume(struct neighbour *neighbour)
{
	if (neighbour->route)
		queue_send_datagrams(neighbour->port, &neighbour->resolution, neighbour->route);
	else if (neighbour->resolution.count)
		query_path(neighbour);
	if (neighbour->data.count)
		resume_data(neighbour);
}

/*
 * It never waits for a connection. The peer may need this very message before it can answer, and
 * then each would wait for the other.
 */
void neighbour_send_resolution(struct neighbour *neighbour, const uint8_t *message, size_t size)
{
	mark_used(neighbour);
	queue_add(neighbour->port, &neighbour->resolution, message, size);
	neighbour_resume(neighbour);
}

void neighbour_send_data(struct neighbour *neighbour, const uint8_t *message, size_t size)
{
	mark_used(neighbour);
	if (is_connected(neighbour)) {
		transmit_connected(neighbour->outbound, message, size);
	} else if (neighbour->route && !wants_connection(neighbour)) {
		transmit_datagram(neighbour->port, neighbour->route, message, size);
	} else {
		queue_add(neighbour->port, &neighbour->data, message, size);
		neighbour_resume(neighbour);
	}
}

/* Nobody tells us when another port is given a new LID, but its datagrams show it. */
void neighbour_heard(struct neighbour *neighbour, uint16_t lid)
{
	if (neighbour->route && neighbour->path.dlid != lid) {
		neighbour_forget_path(neighbour);
		connection_destroy(neighbour->outbound);
		neighbour_resume(neighbour);
	} else if (neighbour->outbound) {
		connection_hurry(neighbour->outbound);
	}
}
