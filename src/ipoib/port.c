/* A port's life, its carrier, and what it renews when the subnet changes under it. */
#include <errno.h>

#include "base/mtu.h"
#include "base/rng.h"
#include "ipoib/internal.h"

enum { MAC_LOCAL = 0x02, MAC_GROUP = 0x01 };

/* The subnet prefix stays out of it, since a manager may change that. */
void ipoib_mac_of(const struct ipoib_address *address, uint8_t mac[MAC_SIZE])
{
	struct reader reader = reader_over(address->gid.raw + GID_GUID_OFFSET, sizeof(uint64_t));
	struct writer writer = writer_over(mac, MAC_SIZE);
	uint64_t hash = rng_next(&(struct rng){ read_be64(&reader) });

	write_be(&writer, rng_next(&(struct rng){ hash ^ address->qpn }), MAC_SIZE);
	mac[0] = (mac[0] | MAC_LOCAL) & ~MAC_GROUP;
}

static void free_port(struct object *object)
{
	struct ipoib_port *port = container_of(object, struct ipoib_port, object);

	port_release(port, port);
}

static const struct object_type port_type = { "IPoIB port", free_port };

int ipoib_port_create(const struct ipoib_config *config, struct ipoib_port **created)
{
	struct ipoib_port *port = config->memory->allocate(config->memory, sizeof *port);
	const struct cm_index empty = { .memory = config->memory, .seed = config->seed };

	if (!port)
		return -ENOMEM;
	object_init(&port->object, &port_type, config->objects, config->address.qpn);
	port->object.hexadecimal = true;
	object_hold(&port->by_host, &port->object, NULL, "host");
	port->config = *config;
	port->changed = true;
	ipoib_mac_of(&config->address, port->mac);
	list_init(&port->neighbours);
	list_init(&port->groups);
	port->neighbours_by_mac = port->queries = port->connections = empty;
	port->groups_by_mgid = port->memberships = empty;
	if (groups_create_broadcast(port)) {
		ipoib_port_close(port);
		ipoib_port_free(port);
		return -ENOMEM;
	}
	*created = port;
	return 0;
}

void ipoib_port_close(struct ipoib_port *port)
{
	object_destroy(&port->object);
	port_lose_carrier(port);
	list_for_each_safe(group, &port->groups, struct group, in_use_order)
		group_destroy(group, IPOIB_DROPPED_NO_CARRIER);
	list_for_each_safe(neighbour, &port->neighbours, struct neighbour, in_use_order)
		neighbour_destroy(neighbour);
}

void ipoib_port_free(struct ipoib_port *port)
{
	object_release(&port->by_host);
}

void ipoib_port_count(struct ipoib_port *port, enum ipoib_counter counter)
{
	port->counters[counter]++;
}

void ipoib_port_set_mac(struct ipoib_port *port, const uint8_t mac[MAC_SIZE])
{
	memcpy(port->mac, mac, MAC_SIZE);
}

int port_issue_key(struct ipoib_port *port, struct cm_index *index, struct cm_entry *entry)
{
	port->changed = true;
	return cm_index_add(index, entry, cm_key(++port->last_key, 0));
}

void port_start_timer(struct ipoib_port *port, struct timer *timer, uint64_t delay_ns)
{
	timer_start(port->config.timers, timer, CALL_HOST(port, now_ns) + delay_ns);
}

int port_gain_carrier(struct ipoib_port *port, const struct member_record *broadcast)
{
	uint8_t mtu_code = broadcast->mtu.value;
	int error = mtu_code_is_valid(mtu_code) ? CALL_HOST(port, link_up, broadcast) : -EINVAL;

	if (error)
		return error;
	port->carrier = true;
	port->link = *broadcast;
	port->datagram_mtu = mtu_bytes(mtu_code) - IPOIB_HEADER_SIZE;
	return 0;
}

/* Inbound connections stay: their senders may never notice that the cable was out. */
void port_lose_carrier(struct ipoib_port *port)
{
	if (port->carrier)
		CALL_HOST(port, link_down);
	port->carrier = false;
	port->changed = true;
	groups_leave(port, IPOIB_DROPPED_NO_CARRIER);
	list_for_each(neighbour, &port->neighbours, struct neighbour, in_use_order)
		neighbour_reset(neighbour, IPOIB_DROPPED_NO_CARRIER);
}

/* Under a new manager the carrier and the connections stay, since the switch still forwards. */
void ipoib_port_changed(struct ipoib_port *port, enum ipoib_change change, bool active,
			const struct gid *gid)
{
	port->config.address.gid = *gid;
	port->active = active;
	if (change != IPOIB_MANAGER_CHANGED || !active)
		port_lose_carrier(port);
	groups_rejoin(port);
	list_for_each(neighbour, &port->neighbours, struct neighbour, in_use_order) {
		if (change == IPOIB_ADDRESS_CHANGED)
			connections_end_inbound(neighbour);
		neighbour_forget_path(neighbour);
		neighbour_resume(neighbour);
	}
}
