#include "wire/ip_packet.h"

#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

enum { IPV4_MAX_ERROR_SIZE = 576, ICMP_HEADER_SIZE = 8, ERROR_HOP_LIMIT = 64 };

/* For an ICMP error whose sender has no address of its own (RFC 7600). */
static const uint8_t dummy_ipv4[IPV4_ADDRESS_SIZE] = { 192, 0, 0, 8 };

static bool read_ipv4_header(struct reader *reader, struct ip_packet *packet)
{
	uint8_t first = read_u8(reader);

	packet->header_size = (first & 0x0f) * sizeof(uint32_t);
	read_u8(reader);
	packet->size = read_be16(reader);
	read_be16(reader);
	packet->later_fragment = read_be16(reader) & IP_OFFMASK;
	read_u8(reader);
	packet->protocol = read_u8(reader);
	read_be16(reader);
	packet->source = read_ipv4_address(reader);
	packet->destination = read_ipv4_address(reader);
	return first >> 4 == IPVERSION && packet->header_size >= IPV4_SIZE;
}

static bool read_ipv6_header(struct reader *reader, struct ip_packet *packet)
{
	uint32_t first = read_be32(reader);

	packet->header_size = IPV6_SIZE;
	packet->size = IPV6_SIZE + read_be16(reader);
	packet->protocol = read_u8(reader);
	read_u8(reader);
	read_bytes(reader, &packet->source, sizeof packet->source);
	read_bytes(reader, &packet->destination, sizeof packet->destination);
	/* A mapped address would pass for IPv4, and has no place on a link. */
	return first >> 28 == IPV6_VERSION && !gid_is_ipv4(&packet->source) &&
	       !gid_is_ipv4(&packet->destination);
}

int ip_packet_decode(struct ip_packet *packet, uint16_t type, const uint8_t *bytes, size_t size)
{
	struct reader reader = reader_over(bytes, size);

	*packet = (struct ip_packet){ .bytes = bytes, .is_ipv4 = type == ETHER_IPV4 };

	bool sound = packet->is_ipv4 ? read_ipv4_header(&reader, packet)
				     : read_ipv6_header(&reader, packet);

	if (!sound || reader.overrun || packet->size < packet->header_size || packet->size > size)
		return -EBADMSG;
	return 0;
}

static uint8_t icmp_protocol(const struct ip_packet *packet)
{
	return packet->is_ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
}

int ip_packet_icmp_type(const struct ip_packet *packet)
{
	if (packet->protocol != icmp_protocol(packet) || packet->later_fragment ||
	    packet->size == packet->header_size)
		return -1;
	return packet->bytes[packet->header_size];
}

/* MLD comes behind a router alert, which little else has. */
bool ip_packet_reports_groups(const struct ip_packet *packet)
{
	return packet->protocol == (packet->is_ipv4 ? IPPROTO_IGMP : IPPROTO_HOPOPTS) &&
	       gid_is_multicast(&packet->destination);
}

static bool is_error(const struct ip_packet *packet)
{
	int type = ip_packet_icmp_type(packet);

	if (type < 0)
		return false;
	return packet->is_ipv4 ? !ICMP_INFOTYPE(type) : !(type & ICMP6_INFOMSG_MASK);
}

/* The error comes as if from the destination, since a kernel refuses IPv4 from its own address. */
static struct gid sender_of_error(const struct ip_packet *packet)
{
	bool to_many = gid_is_multicast(&packet->destination) ||
		       (packet->is_ipv4 && packet->destination.raw[GID_IPV4_OFFSET] == UINT8_MAX);

	if (!to_many)
		return packet->destination;
	return packet->is_ipv4 ? gid_from_ipv4(dummy_ipv4) : packet->source;
}

size_t ip_write_too_big(uint8_t out[IP_MAX_ERROR_SIZE], const struct ip_packet *packet,
			uint32_t mtu)
{
	struct writer writer = writer_over(out, IP_MAX_ERROR_SIZE);
	struct gid sender = sender_of_error(packet);
	size_t header_size = ip_header_size(&sender);
	size_t room = (packet->is_ipv4 ? IPV4_MAX_ERROR_SIZE : IP_MAX_ERROR_SIZE) - header_size;
	size_t size = MIN_OF(ICMP_HEADER_SIZE + packet->size, room);

	if (packet->later_fragment || is_error(packet) || gid_is_multicast(&packet->source))
		return 0;
	ip_header_write(&writer, &(struct ip_header){ .source = &sender,
						      .destination = &packet->source,
						      .payload_size = (uint16_t)size,
						      .protocol = icmp_protocol(packet),
						      .hop_limit = ERROR_HOP_LIMIT });
	write_u8(&writer, packet->is_ipv4 ? ICMP_DEST_UNREACH : ICMP6_PACKET_TOO_BIG);
	write_u8(&writer, packet->is_ipv4 ? ICMP_FRAG_NEEDED : 0);
	write_be16(&writer, 0);
	write_be32(&writer, mtu);
	write_bytes(&writer, packet->bytes, size - ICMP_HEADER_SIZE);
	ip_fill_header_checksum(out);
	ip_fill_payload_checksum(out, icmp_protocol(packet), size, ICMP_CHECKSUM_OFFSET);
	return header_size + size;
}
