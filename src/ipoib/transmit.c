/* From the kernel to the wire: a frame loses its Ethernet addresses, which only say where it goes.
 */
#include "ipoib/internal.h"

static bool fits(struct ipoib_port *port, const uint8_t *message, size_t size, uint32_t mtu)
{
	if (likely(size - IPOIB_HEADER_SIZE <= mtu))
		return true;
	port->counters[IPOIB_DROPPED_TOO_BIG]++;
	receive_too_big(port, message, size, mtu);
	return false;
}

void transmit_datagram(struct ipoib_port *port, struct ipoib_route *route, const uint8_t *message,
		       size_t size)
{
	if (fits(port, message, size, port->datagram_mtu))
		port->counters[CALL_HOST(port, send_datagram, route, message, size)
				       ? IPOIB_DROPPED_SEND_QUEUE_FULL
				       : IPOIB_SENT_DATAGRAMS]++;
}

void transmit_connected(struct connection *connection, const uint8_t *message, size_t size)
{
	struct ipoib_port *port = connection->neighbour->port;

	if (fits(port, message, size, connection->mtu))
		port->counters[CALL_HOST(port, send, connection->channel, message, size)
				       ? IPOIB_DROPPED_SEND_QUEUE_FULL
				       : IPOIB_SENT_CONNECTED]++;
}

/* Writes the header in front of `packet`, and gives the message that the two make. */
static uint8_t *encapsulate(uint8_t *packet, uint16_t type)
{
	struct writer writer = writer_over(packet - IPOIB_HEADER_SIZE, IPOIB_HEADER_SIZE);

	write_be16(&writer, type);
	write_be16(&writer, 0);
	return packet - IPOIB_HEADER_SIZE;
}

struct outgoing {
	uint8_t to[MAC_SIZE];
	uint16_t type;
	struct gid group; /* the IP destination, if that is a multicast group; else zeroes */
	bool resolves;
};

static void send_packet(struct ipoib_port *port, const struct outgoing *outgoing, uint8_t *packet,
			size_t size)
{
	const uint8_t *message = encapsulate(packet, outgoing->type);
	struct neighbour *neighbour;

	size += IPOIB_HEADER_SIZE;
	if (outgoing->to[0] & 1) {
		struct gid mgid = gid_is_zero(&outgoing->group)
					  ? ipoib_broadcast_mgid(port->config.pkey)
					  : ipoib_mgid(&outgoing->group, port->config.pkey);

		group_send(port, &mgid, message, size);
	} else if (!(neighbour = neighbour_find(port, outgoing->to))) {
		port->counters[IPOIB_DROPPED_NO_NEIGHBOUR]++;
	} else if (outgoing->resolves) {
		neighbour_send_resolution(neighbour, message, size);
	} else {
		neighbour_send_data(neighbour, message, size);
	}
}

static bool link_address_of(void *context, enum address_role role, const uint8_t *mac, uint8_t *to)
{
	const struct ipoib_port *port = context;
	const struct neighbour *neighbour = neighbour_find(port, mac);
	bool is_own = memcmp(mac, port->mac, MAC_SIZE) == 0;

	if (is_own || neighbour)
		ipoib_address_encode(to, is_own ? &port->config.address : &neighbour->address);
	return is_own || neighbour || role == ADDRESS_ECHOED;
}

/* `ip` is NULL for ARP. */
static void send_resolution(struct ipoib_port *port, struct outgoing *outgoing,
			    const struct ip_packet *ip, const uint8_t *bytes, size_t size)
{
	const struct translator translator = { FORM_ETHERNET, link_address_of, port };
	uint8_t message[IPOIB_HEADER_SIZE + RESOLUTION_MAX_SIZE];
	uint8_t *packet = message + IPOIB_HEADER_SIZE;
	int translated = ip ? discovery_translate(packet, ip, &translator)
			    : arp_translate(packet, bytes, size, &translator);

	outgoing->resolves = true;
	if (translated < 0)
		port->counters[IPOIB_DROPPED_MALFORMED]++;
	else
		send_packet(port, outgoing, packet, (size_t)translated);
}

static void send_ip(struct ipoib_port *port, struct outgoing *outgoing, uint8_t *bytes, size_t size)
{
	struct ip_packet ip;

	if (ip_packet_decode(&ip, outgoing->type, bytes, size)) {
		port->counters[IPOIB_DROPPED_MALFORMED]++;
		return;
	}
	if (gid_is_multicast(&ip.destination))
		outgoing->group = ip.destination;
	if (ip_packet_reports_groups(&ip))
		CALL_HOST(port, check_groups);
	if (ip_packet_is_discovery(&ip))
		send_resolution(port, outgoing, &ip, bytes, size);
	else
		send_packet(port, outgoing, bytes, ip.size);
}

void ipoib_transmit(struct ipoib_port *port, uint8_t *frame, size_t size)
{
	struct reader reader = reader_over(frame, size);
	struct outgoing outgoing = { 0 };

	read_bytes(&reader, outgoing.to, MAC_SIZE);
	read_span(&reader, MAC_SIZE);
	outgoing.type = read_be16(&reader);
	if (reader.overrun)
		port->counters[IPOIB_DROPPED_MALFORMED]++;
	else if (!port->carrier)
		port->counters[IPOIB_DROPPED_NO_CARRIER]++;
	else if (outgoing.type == ETHER_IPV4 || outgoing.type == ETHER_IPV6)
		send_ip(port, &outgoing, frame + ETHERNET_HEADER_SIZE, reader.left);
	else if (outgoing.type == ETHER_ARP)
		send_resolution(port, &outgoing, NULL, reader.next, reader.left);
	else
		port->counters[IPOIB_DROPPED_NOT_IP]++;
}

bool ipoib_announcement_would_wait(struct ipoib_port *port, const struct gid *ip)
{
	struct gid mgid = gid_is_ipv4(ip) ? ipoib_broadcast_mgid(port->config.pkey)
					  : ipoib_mgid(&ipv6_all_nodes, port->config.pkey);

	return group_has_waiting(port, &mgid);
}

void ipoib_announce(struct ipoib_port *port, const struct gid *ip, bool router)
{
	uint8_t message[IPOIB_HEADER_SIZE + RESOLUTION_MAX_SIZE];
	uint8_t *packet = message + IPOIB_HEADER_SIZE;
	struct outgoing outgoing = { .to = { 1 },
				     .type = gid_is_ipv4(ip) ? ETHER_ARP : ETHER_IPV6 };

	if (!gid_is_ipv4(ip))
		outgoing.group = ipv6_all_nodes;
	if (port->carrier)
		send_packet(
			port, &outgoing, packet,
			resolution_write_announcement(packet, ip, &port->config.address, router));
	else
		port->counters[IPOIB_DROPPED_NO_CARRIER]++;
}
