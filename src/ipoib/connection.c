/*
 * Connected mode (RFC 4755), as Linux speaks it: each side opens a connection of its own to send
 * on, and accepts the other's. So two requests that cross need no tie-break.
 */
#include <errno.h>

#include "ipoib/internal.h"

#define IMPATIENCE_NS (500 * NS_PER_MS)

static void free_connection(struct object *object)
{
	struct connection *connection = container_of(object, struct connection, object);
	struct ipoib_port *port = connection->neighbour->port;

	object_release(&connection->in_neighbour);
	port_release(port, connection);
}

static const struct object_type connection_type = { "connection", free_connection };

static void start_over(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, impatience);
	struct neighbour *neighbour = connection->neighbour;

	connection_destroy(connection);
	neighbour_resume(neighbour);
}

/*
 * The peer has shown that it can be reached. A REQ that was lost while it could not would be
 * repeated only after seconds, so unless the answer comes soon a new one takes its place.
 */
void connection_hurry(struct connection *connection)
{
	if (!connection->mtu && !connection->impatience.running)
		port_start_timer(connection->neighbour->port, &connection->impatience,
				 IMPATIENCE_NS);
}

static struct connection *create(struct neighbour *neighbour, const char *role)
{
	struct ipoib_port *port = neighbour->port;
	struct connection *connection = port_allocate(port, sizeof *connection);

	if (!connection)
		return NULL;
	object_init(&connection->object, &connection_type, port->config.objects,
		    neighbour->address.qpn);
	connection->object.hexadecimal = true;
	connection->neighbour = neighbour;
	timer_init(&connection->impatience, start_over);
	if (object_attach(&connection->in_neighbour, &neighbour->object, &connection->object,
			  role)) {
		object_destroy(&connection->object);
		return NULL;
	}
	port->changed = true;
	return connection;
}

void connection_destroy(struct connection *connection)
{
	if (!connection)
		return;

	struct neighbour *neighbour = connection->neighbour;
	struct ipoib_port *port = neighbour->port;

	if (neighbour->outbound == connection)
		neighbour->outbound = NULL;
	if (neighbour->inbound == connection)
		neighbour->inbound = neighbour->newcomer;
	if (neighbour->newcomer == connection || neighbour->newcomer == neighbour->inbound)
		neighbour->newcomer = NULL;
	if (connection->channel)
		CALL_HOST(port, close_channel, connection->channel);
	cm_index_remove(&port->connections, &connection->by_key);
	timer_stop(port->config.timers, &connection->impatience);
	port->changed = true;
	object_destroy(&connection->object);
}

void connections_end_inbound(struct neighbour *neighbour)
{
	connection_destroy(neighbour->newcomer);
	connection_destroy(neighbour->inbound);
}

static void write_greeting(const struct ipoib_port *port, uint8_t bytes[IPOIB_GREETING_SIZE])
{
	ipoib_greeting_encode(
		bytes, &(struct ipoib_greeting){ port->config.address.qpn, IPOIB_MAX_MESSAGE });
}

int connection_open(struct neighbour *neighbour)
{
	struct ipoib_port *port = neighbour->port;
	struct connection *connection = create(neighbour, "outbound");
	uint8_t greeting[IPOIB_GREETING_SIZE];
	int error = connection ? port_issue_key(port, &port->connections, &connection->by_key)
			       : -ENOMEM;

	write_greeting(port, greeting);
	if (!error)
		error = CALL_HOST(port, connect, key_of(&connection->by_key), &neighbour->path,
				  ipoib_service_id(neighbour->address.qpn), greeting,
				  &connection->channel);
	if (error)
		connection_destroy(connection);
	else
		neighbour->outbound = connection;
	return error;
}

static struct connection *find(const struct ipoib_port *port, uint64_t key)
{
	return cm_index_find(&port->connections, cm_key(key, 0), struct connection, by_key);
}

/* The path goes too, since a path that has gone bad looks just like this. */
void ipoib_connection_ended(struct ipoib_port *port, uint64_t key)
{
	struct connection *connection = find(port, key);

	if (!connection)
		return;

	struct neighbour *neighbour = connection->neighbour;
	bool outbound = neighbour->outbound == connection;

	port->counters[IPOIB_ENDED_CONNECTIONS]++;
	connection_destroy(connection);
	if (!outbound)
		return;
	queue_drop(port, &neighbour->data, IPOIB_DROPPED_NO_CONNECTION);
	if (neighbour->route)
		neighbour_forget_path(neighbour);
}

void ipoib_connection_replied(struct ipoib_port *port, uint64_t key,
			      const uint8_t greeting[IPOIB_GREETING_SIZE])
{
	struct connection *connection = find(port, key);
	uint32_t size = ipoib_greeting_decode(greeting).receive_size;

	if (!connection || connection->neighbour->outbound != connection || connection->mtu)
		return;
	if (size <= IPOIB_HEADER_SIZE || CALL_HOST(port, establish, connection->channel)) {
		ipoib_connection_ended(port, key);
		return;
	}
	connection->mtu = MIN_OF(size - IPOIB_HEADER_SIZE, IPOIB_MAX_MTU);
	timer_stop(port->config.timers, &connection->impatience);
	port->changed = true;
	neighbour_resume(connection->neighbour);
}

/*
 * A peer sends on one connection only. But a request may be a late one that it has given up, so the
 * connection that we have stays until data comes on the new one.
 */
static int accept_from(struct neighbour *neighbour, uint64_t key)
{
	struct ipoib_port *port = neighbour->port;
	uint8_t greeting[IPOIB_GREETING_SIZE];

	connection_destroy(neighbour->newcomer);

	struct connection *connection = create(neighbour, "inbound");
	int error = connection
			    ? cm_index_add(&port->connections, &connection->by_key, cm_key(key, 0))
			    : -ENOMEM;

	write_greeting(port, greeting);
	if (!error)
		error = CALL_HOST(port, accept, key, greeting, &connection->channel);
	if (error)
		connection_destroy(connection);
	else if (neighbour->inbound)
		neighbour->newcomer = connection;
	else
		neighbour->inbound = connection;
	return error;
}

void ipoib_connection_requested(struct ipoib_port *port, uint64_t key, const struct gid *from,
				const uint8_t greeting[IPOIB_GREETING_SIZE])
{
	struct ipoib_address address = { *from, ipoib_greeting_decode(greeting).qpn, true };
	bool welcome = port->config.address.connected && ipoib_address_is_unicast(&address);
	struct neighbour *neighbour = welcome ? neighbour_learn(port, &address) : NULL;

	if (neighbour && !accept_from(neighbour, key))
		return;
	port->counters[IPOIB_REFUSED_REQUESTS]++;
	CALL_HOST(port, reject, key);
}
