/* From the wire to the kernel: a message gains the Ethernet addresses that it never had. */
#include "ipoib/internal.h"

/* A datagram without a GRH does not say who sent it. The kernel does not mind. */
static const uint8_t unknown_sender[MAC_SIZE] = { 0x02 };

struct incoming {
	struct ipoib_port *port;
	const struct ipoib_origin *origin; /* NULL on a connection */
	uint8_t to[MAC_SIZE], from[MAC_SIZE];
	uint16_t type;
	bool out_of_room;
};

static struct incoming addressed_to_us(struct ipoib_port *port, const uint8_t from[MAC_SIZE])
{
	struct incoming incoming = { .port = port };

	memcpy(incoming.to, port->mac, MAC_SIZE);
	memcpy(incoming.from, from, MAC_SIZE);
	return incoming;
}

/* There is room for the Ethernet header before `packet`. */
static int deliver(const struct incoming *incoming, uint8_t *packet, size_t size)
{
	uint8_t *frame = packet - ETHERNET_HEADER_SIZE;
	struct writer writer = writer_over(frame, ETHERNET_HEADER_SIZE);

	write_bytes(&writer, incoming->to, MAC_SIZE);
	write_bytes(&writer, incoming->from, MAC_SIZE);
	write_be16(&writer, incoming->type);
	return CALL_HOST(incoming->port, deliver, frame, ETHERNET_HEADER_SIZE + size);
}

static enum ipoib_counter hand_over(const struct incoming *incoming, uint8_t *packet, size_t size)
{
	return deliver(incoming, packet, size) ? IPOIB_DROPPED_BY_KERNEL : IPOIB_RECEIVED;
}

static bool mac_of(void *context, enum address_role role, const uint8_t *from, uint8_t *mac)
{
	struct incoming *incoming = context;
	const struct ipoib_origin *origin = incoming->origin;
	struct ipoib_address address = ipoib_address_decode(from);

	if (!ipoib_address_is_unicast(&address))
		return role == ADDRESS_ECHOED;
	ipoib_mac_of(&address, mac);
	if (role == ADDRESS_ECHOED) {
		const struct ipoib_address *own = &incoming->port->config.address;

		if (address.qpn == own->qpn && gid_equal(&address.gid, &own->gid))
			memcpy(mac, incoming->port->mac, MAC_SIZE);
		return true;
	}

	struct neighbour *neighbour = neighbour_learn(incoming->port, &address);

	incoming->out_of_room = !neighbour;
	/* A redirect offers the address of a third party. */
	if (neighbour && origin && origin->qpn == address.qpn) {
		memcpy(incoming->from, mac, MAC_SIZE);
		neighbour_heard(neighbour, origin->lid);
	}
	return neighbour;
}

/* `ip` is NULL for ARP. */
static enum ipoib_counter take_resolution(struct incoming *incoming, const struct ip_packet *ip,
					  const uint8_t *bytes, size_t size)
{
	const struct translator translator = { FORM_INFINIBAND, mac_of, incoming };
	uint8_t frame[ETHERNET_HEADER_SIZE + RESOLUTION_MAX_SIZE];
	uint8_t *packet = frame + ETHERNET_HEADER_SIZE;
	int translated = ip ? discovery_translate(packet, ip, &translator)
			    : arp_translate(packet, bytes, size, &translator);

	if (translated < 0)
		return incoming->out_of_room ? IPOIB_DROPPED_NO_NEIGHBOUR : IPOIB_DROPPED_MALFORMED;
	return hand_over(incoming, packet, (size_t)translated);
}

/* RFC 1112, section 6.4, and RFC 2464, section 7. */
static void write_group_mac(uint8_t mac[MAC_SIZE], const struct gid *group)
{
	mac[0] = mac[1] = 0x33;
	memcpy(mac + 2, group->raw + GID_IPV4_OFFSET, IPV4_ADDRESS_SIZE);
	if (gid_is_ipv4(group)) {
		mac[0] = 0x01;
		mac[1] = 0x00;
		mac[2] = 0x5e;
		mac[3] &= 0x7f;
	}
}

static enum ipoib_counter take(struct incoming *incoming, uint8_t *message, size_t size)
{
	struct reader reader = reader_over(message, size);
	struct ip_packet ip;

	incoming->type = read_be16(&reader);
	read_be16(&reader);
	if (reader.overrun)
		return IPOIB_DROPPED_MALFORMED;
	if (!incoming->port->carrier)
		return IPOIB_DROPPED_NO_CARRIER;
	if (incoming->type == ETHER_ARP)
		return take_resolution(incoming, NULL, reader.next, reader.left);
	if (incoming->type != ETHER_IPV4 && incoming->type != ETHER_IPV6)
		return IPOIB_DROPPED_NOT_IP;
	if (ip_packet_decode(&ip, incoming->type, reader.next, reader.left))
		return IPOIB_DROPPED_MALFORMED;
	if (gid_is_multicast(&ip.destination))
		write_group_mac(incoming->to, &ip.destination);
	if (ip_packet_is_discovery(&ip))
		return take_resolution(incoming, &ip, reader.next, reader.left);
	return hand_over(incoming, message + IPOIB_HEADER_SIZE, ip.size);
}

void ipoib_receive_datagram(struct ipoib_port *port, const struct ipoib_origin *origin,
			    uint8_t *message, size_t size)
{
	const struct ipoib_address *own = &port->config.address;
	struct incoming incoming = addressed_to_us(port, unknown_sender);

	incoming.origin = origin;
	if (gid_is_multicast(&origin->dgid)) {
		/* The adapter loops it back, and the kernel has already done so. */
		if (origin->qpn == own->qpn && gid_equal(&origin->sgid, &own->gid)) {
			port->counters[IPOIB_OWN_MULTICAST]++;
			return;
		}
		memset(incoming.to, UINT8_MAX, MAC_SIZE);
	}
	if (!gid_is_zero(&origin->sgid))
		ipoib_mac_of(&(struct ipoib_address){ .gid = origin->sgid, .qpn = origin->qpn },
			     incoming.from);
	port->counters[take(&incoming, message, size)]++;
}

void ipoib_receive(struct ipoib_port *port, uint64_t key, uint8_t *message, size_t size)
{
	const struct connection *connection =
		cm_index_find(&port->connections, cm_key(key, 0), struct connection, by_key);
	struct incoming incoming =
		addressed_to_us(port, connection ? connection->neighbour->mac : unknown_sender);

	if (connection && unlikely(connection->neighbour->newcomer == connection))
		connection_destroy(connection->neighbour->inbound);
	port->counters[take(&incoming, message, size)]++;
}

void receive_too_big(struct ipoib_port *port, const uint8_t *message, size_t size, uint32_t mtu)
{
	struct reader reader = reader_over(message, size);
	struct incoming incoming = addressed_to_us(port, unknown_sender);
	uint8_t frame[ETHERNET_HEADER_SIZE + IP_MAX_ERROR_SIZE];
	uint8_t *error = frame + ETHERNET_HEADER_SIZE;
	struct ip_packet ip;

	incoming.type = read_be16(&reader);
	read_be16(&reader);
	if (incoming.type != ETHER_ARP &&
	    !ip_packet_decode(&ip, incoming.type, reader.next, reader.left) &&
	    (size = ip_write_too_big(error, &ip, mtu)))
		hand_over(&incoming, error, size);
}
