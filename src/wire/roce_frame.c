#include "wire/roce_frame.h"

#include <errno.h>
#include <netinet/in.h>

#include "wire/crc32.h"
#include "wire/ip_header.h"

enum {
	UDP_SIZE = 8,
	UDP_CHECKSUM_OFFSET = 6,
};

static size_t headers_size(const struct roce_route *route)
{
	return ip_header_size(&route->destination) + UDP_SIZE;
}

/* Both checksums are written as `checksum`. */
static void write_headers(struct writer *writer, const struct roce_route *route, size_t packet_size,
			  uint16_t checksum)
{
	uint16_t udp_size = UDP_SIZE + packet_size + ROCE_ICRC_SIZE;

	ip_header_write(writer, &(struct ip_header){ .source = &route->source,
						     .destination = &route->destination,
						     .flow_label = route->flow_label,
						     .payload_size = udp_size,
						     .id = route->ip_id,
						     .checksum = checksum,
						     .protocol = IPPROTO_UDP,
						     .traffic_class = route->traffic_class,
						     .hop_limit = route->hop_limit });
	write_be16(writer, route->source_port);
	write_be16(writer, ROCE_UDP_PORT);
	write_be16(writer, udp_size);
	write_be16(writer, checksum);
}

uint32_t roce_icrc(const struct roce_route *route, const uint8_t *packet, size_t size)
{
	/* Whatever a router may change counts as all ones. */
	struct roce_route masked = *route;
	uint8_t start[IB_LRH_SIZE + IPV6_SIZE + UDP_SIZE + ROCE_BTH_SIZE];
	struct writer writer = writer_over(start, sizeof start);
	const size_t rest = ROCE_BTH_CONGESTION_OFFSET + 1;

	masked.traffic_class = masked.hop_limit = UINT8_MAX;
	masked.flow_label = FLOW_LABEL_MASK;
	write_be(&writer, UINT64_MAX, IB_LRH_SIZE);
	write_headers(&writer, &masked, size, UINT16_MAX);
	write_bytes(&writer, packet, ROCE_BTH_CONGESTION_OFFSET);
	write_u8(&writer, UINT8_MAX);
	write_bytes(&writer, packet + rest, ROCE_BTH_SIZE - rest);
	return crc32_update(crc32_update(0, start, sizeof start - writer.left),
			    packet + ROCE_BTH_SIZE, size - ROCE_BTH_SIZE);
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
	ip_fill_header_checksum(buffer);
	write_span(&writer, size);
	write_be32(&writer, __builtin_bswap32(roce_icrc(route, buffer + offset, size)));
	if (route->udp_checksum)
		ip_fill_payload_checksum(buffer, IPPROTO_UDP, UDP_SIZE + size + ROCE_ICRC_SIZE,
					 UDP_CHECKSUM_OFFSET);
	return (int)(capacity - writer.left);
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
