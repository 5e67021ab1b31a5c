/* Port spaces, and Linux's rules for who may share a port. */
#include <errno.h>

#include "cm/id/state.h"

enum {
	FIRST_UNPRIVILEGED_PORT = 1024,
	/* Linux's default ip_local_port_range. */
	FIRST_EPHEMERAL_PORT = 32768,
	EPHEMERAL_PORTS = 28232,
	FIRST_HIGH_PORT = FIRST_EPHEMERAL_PORT + EPHEMERAL_PORTS,
	HIGH_PORTS = UINT16_MAX + 1 - FIRST_HIGH_PORT,
};

static void free_port(struct object *object)
{
	struct cm_port *port = container_of(object, struct cm_port, object);

	cm_release_child(port->node, port, &port->in_node);
}

static const struct object_type port_type = { "port", free_port };

struct cm_port *cm_node_find_port(const struct cm_node *node, enum cm_port_space space,
				  uint16_t number)
{
	return cm_index_find(&node->by[CM_BY_PORT], cm_key(space, number), struct cm_port, entry);
}

static int create_port(struct cm_node *node, enum cm_port_space space, uint16_t number,
		       struct cm_port **created)
{
	struct cm_port *port = cm_allocate(node, sizeof *port);

	if (!port)
		return -ENOMEM;
	port->node = node;
	object_init(&port->object, &port_type, node->config.registry, number);

	int error = object_attach(&port->in_node, &node->object, &port->object, "attachment");

	if (!error)
		error = cm_index_add(&node->by[CM_BY_PORT], &port->entry, cm_key(space, number));
	if (error)
		object_destroy(&port->object);
	else
		*created = port;
	return error;
}

static int check_sharing(const struct cm_port *port, const struct cm_id *id, bool reuseaddr)
{
	list_for_each(ref, &port->object.children, struct ref, link) {
		const struct cm_id *other = cm_id_of(ref->holder);

		if (other == id || (reuseaddr && other->options.reuseaddr))
			continue;
		if (id->options.afonly && other->options.afonly &&
		    id->source.family != other->source.family)
			continue;
		if (cm_address_is_any(&id->source) || cm_address_is_any(&other->source))
			return -EADDRNOTAVAIL;
		if (cm_address_same_host(&id->source, &other->source))
			return -EADDRINUSE;
	}
	return 0;
}

int cm_id_check_exclusive(const struct cm_id *id)
{
	return check_sharing(cm_id_port(id), id, false);
}

static bool hosts_differ(const struct cm_address *a, const struct cm_address *b)
{
	return !cm_address_is_any(a) && !cm_address_is_any(b) && !cm_address_same_host(a, b);
}

/* An ephemeral port can be shared by connections that differ at one end or the other. */
static bool is_told_apart(const struct cm_port *port, const struct cm_id *id)
{
	list_for_each(ref, &port->object.children, struct ref, link) {
		const struct cm_id *other = cm_id_of(ref->holder);
		uint16_t ours = id->destination.port, theirs = other->destination.port;

		if (!(ours && theirs && ours != theirs) &&
		    !hosts_differ(&id->source, &other->source) &&
		    !hosts_differ(&id->destination, &other->destination))
			return false;
	}
	return true;
}

static bool may_listen_on_tcp(const struct cm_id *id)
{
	return id->node->protocol->runs_on_tcp && id->destination.family == AF_UNSPEC;
}

static int try_ephemeral(const struct cm_id *id, uint16_t number)
{
	const struct cm_port *port = cm_node_find_port(id->node, id->params.space, number);

	if (port && !is_told_apart(port, id))
		return -EADDRINUSE;
	return may_listen_on_tcp(id) ? id->node->protocol->try_port(id, number) : 0;
}

/* Returns the port, or a negative errno. */
static int pick_from(struct cm_id *id, uint16_t first, uint32_t count)
{
	/* Any step that is prime to the range visits all of it; a random one forms no clusters. */
	static const uint16_t steps[] = { 1009, 2003, 3001, 4001, 5003, 6007, 7001, 8009 };
	uint32_t offset = rng_below(&id->node->rng, count);
	uint32_t step = steps[rng_below(&id->node->rng, ARRAY_SIZE(steps))];

	for (uint32_t tries = 0; tries < count; tries++) {
		uint16_t number = (uint16_t)(first + offset);
		int error = try_ephemeral(id, number);

		if (error != -EADDRINUSE)
			return error ? error : number;
		offset = (offset + step) % count;
	}
	return -EADDRNOTAVAIL;
}

/* An id that may come to listen on TCP keeps clear of the ports that the kernel gives to clients.
 */
static int pick_ephemeral(struct cm_id *id)
{
	int number =
		may_listen_on_tcp(id) ? pick_from(id, FIRST_HIGH_PORT, HIGH_PORTS) : -EADDRNOTAVAIL;

	return number == -EADDRNOTAVAIL ? pick_from(id, FIRST_EPHEMERAL_PORT, EPHEMERAL_PORTS)
					: number;
}

/* Returns the port that the id asks for, or a negative errno. */
static int check_named(const struct cm_id *id)
{
	uint16_t number = id->source.port;
	const struct cm_port *port = cm_node_find_port(id->node, id->params.space, number);

	if (number < FIRST_UNPRIVILEGED_PORT && !id->params.privileged)
		return -EACCES;

	int error = port ? check_sharing(port, id, id->options.reuseaddr) : 0;

	return error ? error : number;
}

int cm_id_bind_port(struct cm_id *id)
{
	int number = id->source.port ? check_named(id) : pick_ephemeral(id);

	if (number < 0)
		return number;

	struct cm_port *port = cm_node_find_port(id->node, id->params.space, (uint16_t)number);
	int error = port ? 0 : create_port(id->node, id->params.space, (uint16_t)number, &port);

	if (!error)
		error = object_attach(&id->in_port, &port->object, &id->object, "binding");
	if (!error)
		id->source.port = (uint16_t)number;
	return error;
}

void cm_id_unbind_port(struct cm_id *id)
{
	struct cm_port *port = cm_id_port(id);

	object_release(&id->in_port);
	if (port && !object_has_children(&port->object)) {
		cm_index_remove(&port->node->by[CM_BY_PORT], &port->entry);
		object_destroy(&port->object);
	}
}

bool cm_node_listens_on(const struct cm_node *node, uint16_t number)
{
	static const enum cm_port_space spaces[] = { CM_SPACE_TCP, CM_SPACE_UDP, CM_SPACE_IB,
						     CM_SPACE_IPOIB };

	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		const struct cm_port *port = cm_node_find_port(node, spaces[i], number);

		if (port && port->listeners)
			return true;
	}
	return false;
}

bool cm_node_binds(const struct cm_node *node, uint16_t number)
{
	return cm_node_find_port(node, CM_SPACE_TCP, number) != NULL;
}
