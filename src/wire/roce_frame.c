#include "wire/roce_frame.h"

#include <errno.h>
#include <netinet/in.h>

#include "wire/crc32.h"
#include "wire/cursor.h"

enum {
	IPV4_SIZE = 20,
	IPV6_SIZE = 40,
	UDP_SIZE = 8,
	IPV4_FIRST_BYTE = 0x45, /* the version, and a header without options */
	IPV4_DONT_FRAGMENT = 0x4000,
	IPV4_CHECKSUM_OFFSET = 10,
	UDP_CHECKSUM_OFFSET = 6,
	IPV4_ADDRESS_SIZE = 4,
	IPV6_VERSION = 6,
	FLOW_LABEL_BITS = 20,
	FLOW_LABEL_MASK = (1 << FLOW_LABEL_BITS) - 1,
	LRH_SIZE = 8, /* InfiniBand's link header, which the ICRC counts as all ones */
	BTH_CONGESTION_OFFSET = 4,
};

static size_t headers_size(const struct roce_route *route)
{
	return (gid_is_ipv4(&route->destination) ? IPV4_SIZE : IPV6_SIZE) + UDP_SIZE;
}

/* Both checksums are written as `checksum`. */
static void write_headers(struct writer *writer, const struct roce_route *route, size_t packet_size,
			  uint16_t checksum)
{
	uint16_t udp_size = UDP_SIZE + packet_size + ROCE_ICRC_SIZE;

	if (gid_is_ipv4(&route->destination)) {
		write_u8(writer, IPV4_FIRST_BYTE);
		write_u8(writer, route->traffic_class);
		write_be16(writer, IPV4_SIZE + udp_size);
		write_be16(writer, route->ip_id);
		write_be16(writer, IPV4_DONT_FRAGMENT);
		write_u8(writer, route->hop_limit);
		write_u8(writer, IPPROTO_UDP);
		write_be16(writer, checksum);
		write_bytes(writer, route->source.raw + GID_IPV4_OFFSET, IPV4_ADDRESS_SIZE);
		write_bytes(writer, route->destination.raw + GID_IPV4_OFFSET, IPV4_ADDRESS_SIZE);
	} else {
		write_be32(writer, (IPV6_VERSION << 8 | route->traffic_class) << FLOW_LABEL_BITS |
					   (route->flow_label & FLOW_LABEL_MASK));
		write_be16(writer, udp_size);
		write_u8(writer, IPPROTO_UDP);
		write_u8(writer, route->hop_limit);
		write_bytes(writer, &route->source, sizeof route->source);
		write_bytes(writer, &route->destination, sizeof route->destination);
	}
	write_be16(writer, route->source_port);
	write_be16(writer, ROCE_UDP_PORT);
	write_be16(writer, udp_size);
	write_be16(writer, checksum);
}

uint32_t roce_icrc(const struct roce_route *route, const uint8_t *packet, size_t size)
{
	/* Whatever a router may change counts as all ones. */
	struct roce_route masked = *route;
	uint8_t start[LRH_SIZE + IPV6_SIZE + UDP_SIZE + ROCE_BTH_SIZE];
	struct writer writer = writer_over(start, sizeof start);
	const size_t rest = BTH_CONGESTION_OFFSET + 1;

	masked.traffic_class = masked.hop_limit = UINT8_MAX;
	masked.flow_label = FLOW_LABEL_MASK;
	write_be(&writer, UINT64_MAX, LRH_SIZE);
	write_headers(&writer, &masked, size, UINT16_MAX);
	write_bytes(&writer, packet, BTH_CONGESTION_OFFSET);
	write_u8(&writer, UINT8_MAX);
	write_bytes(&writer, packet + rest, ROCE_BTH_SIZE - rest);
	return crc32_update(crc32_update(0, start, sizeof start - writer.left),
			    packet + ROCE_BTH_SIZE, size - ROCE_BTH_SIZE);
}

/* The Internet checksum (RFC 1071) of an even number of bytes and of `sum`, stored at `field`. */
static void fill_checksum(uint8_t *field, const uint8_t *bytes, size_t size, uint32_t sum)
{
	struct reader reader = reader_over(bytes, size);
	struct writer writer = writer_over(field, sizeof(uint16_t));

	while (reader.left)
		sum += read_be16(&reader);
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	/* Of the two ways to write zero, UDP takes the plain one for "none". */
	write_be16(&writer, sum == UINT16_MAX ? sum : ~sum);
}

/* The addresses come just before the UDP header, so they are summed in one go with it. */
static void fill_udp_checksum(const struct roce_route *route, uint8_t *udp, size_t size)
{
	size_t addresses =
		2 * (gid_is_ipv4(&route->destination) ? IPV4_ADDRESS_SIZE : sizeof(struct gid));

	fill_checksum(udp + UDP_CHECKSUM_OFFSET, udp - addresses, addresses + size,
		      IPPROTO_UDP + size);
}

int roce_frame_encode(const struct roce_route *route, const struct roce_packet *packet,
		      uint8_t *buffer, size_t capacity)
{
	size_t offset = headers_size(route);
	struct writer writer = writer_over(buffer, capacity);

	if (capacity < offset + ROCE_ICRC_SIZE)
		return -EMSGSIZE;

	int size = roce_packet_encode(packet, buffer + offset, capacity - offset - ROCE_ICRC_SIZE);

	if (size < 0)
		return size;
	write_headers(&writer, route, size, 0);
	if (gid_is_ipv4(&route->destination))
		fill_checksum(buffer + IPV4_CHECKSUM_OFFSET, buffer, IPV4_SIZE, 0);
	write_span(&writer, size);
	write_be32(&writer, __builtin_bswap32(roce_icrc(route, buffer + offset, size)));
	if (route->udp_checksum)
		fill_udp_checksum(route, buffer + offset - UDP_SIZE,
				  UDP_SIZE + size + ROCE_ICRC_SIZE);
	return (int)(capacity - writer.left);
}

static struct gid read_ipv4_address(struct reader *reader)
{
	uint8_t address[IPV4_ADDRESS_SIZE];

	read_bytes(reader, address, sizeof address);
	return gid_from_ipv4(address);
}

/* Both give the size of the UDP datagram that follows, or a negative number if none does. */
static int read_ipv4(struct reader *reader, struct roce_route *route)
{
	read_u8(reader);
	route->traffic_class = read_u8(reader);

	int total_size = read_be16(reader);

	route->ip_id = read_be16(reader);

	bool whole = read_be16(reader) == IPV4_DONT_FRAGMENT;

	route->hop_limit = read_u8(reader);

	bool udp = read_u8(reader) == IPPROTO_UDP;

	read_be16(reader);
	route->source = read_ipv4_address(reader);
	route->destination = read_ipv4_address(reader);
	return whole && udp ? total_size - IPV4_SIZE : -EPROTO;
}

static int read_ipv6(struct reader *reader, struct roce_route *route)
{
	uint32_t first = read_be32(reader);
	int size = read_be16(reader);
	bool udp = read_u8(reader) == IPPROTO_UDP;

	route->traffic_class = (uint8_t)(first >> FLOW_LABEL_BITS);
	route->flow_label = first & FLOW_LABEL_MASK;
	route->hop_limit = read_u8(reader);
	read_bytes(reader, &route->source, sizeof route->source);
	read_bytes(reader, &route->destination, sizeof route->destination);
	if (first >> (FLOW_LABEL_BITS + 8) != IPV6_VERSION || gid_is_ipv4(&route->destination))
		return -EPROTO;
	return udp ? size : -EPROTO;
}

int roce_frame_decode(struct roce_route *route, struct roce_packet *packet, const uint8_t *bytes,
		      size_t size)
{
	struct reader reader = reader_over(bytes, size);

	*route = (struct roce_route){ 0 };

	int ip_payload_size = size && bytes[0] == IPV4_FIRST_BYTE ? read_ipv4(&reader, route)
								  : read_ipv6(&reader, route);

	route->source_port = read_be16(&reader);

	uint16_t port = read_be16(&reader), udp_size = read_be16(&reader);

	route->udp_checksum = read_be16(&reader);
	if (reader.overrun)
		return -EMSGSIZE;
	if (ip_payload_size < 0 || port != ROCE_UDP_PORT)
		return -EPROTO;
	if (udp_size != ip_payload_size || udp_size < UDP_SIZE + ROCE_BTH_SIZE + ROCE_ICRC_SIZE)
		return -EMSGSIZE;

	size_t packet_size = udp_size - UDP_SIZE - ROCE_ICRC_SIZE;
	const uint8_t *start = read_span(&reader, packet_size);
	uint32_t icrc = __builtin_bswap32(read_be32(&reader));

	if (reader.overrun)
		return -EMSGSIZE;
	if (icrc != roce_icrc(route, start, packet_size))
		return -EBADMSG;
	return roce_packet_decode(packet, start, packet_size);
}
