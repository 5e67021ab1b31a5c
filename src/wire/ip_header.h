/* The IP header of a frame in a capture, or under an ICRC: IPv4 if the GIDs are IPv4-mapped. */
#pragma once

#include "base/gid.h"
#include "wire/cursor.h"

enum {
	IPV4_SIZE = 20,
	IPV6_SIZE = 40,
	IPV4_FIRST_BYTE = 0x45, /* the version, and a header without options */
	IPV4_DONT_FRAGMENT = 0x4000,
	IPV4_CHECKSUM_OFFSET = 10,
	IPV4_ADDRESS_SIZE = 4,
	IPV6_VERSION = 6,
	GRH_SIZE = IPV6_SIZE,
	GRH_NEXT_IS_BTH = 0x1b,
	FLOW_LABEL_BITS = 20,
	FLOW_LABEL_MASK = (1 << FLOW_LABEL_BITS) - 1,
};

struct ip_header {
	const struct gid *source, *destination;
	uint32_t flow_label;
	uint16_t payload_size, id, checksum;
	uint8_t protocol, traffic_class, hop_limit;
};

static inline size_t ip_header_size(const struct gid *destination)
{
	return gid_is_ipv4(destination) ? IPV4_SIZE : IPV6_SIZE;
}

static inline struct gid read_ipv4_address(struct reader *reader)
{
	uint8_t address[IPV4_ADDRESS_SIZE];

	read_bytes(reader, address, sizeof address);
	return gid_from_ipv4(address);
}

/* InfiniBand's GRH is one too, whatever its GIDs look like. */
static inline void ipv6_header_write(struct writer *writer, const struct ip_header *header)
{
	write_be32(writer, (IPV6_VERSION << 8 | header->traffic_class) << FLOW_LABEL_BITS |
				   (header->flow_label & FLOW_LABEL_MASK));
	write_be16(writer, header->payload_size);
	write_u8(writer, header->protocol);
	write_u8(writer, header->hop_limit);
	write_bytes(writer, header->source, sizeof *header->source);
	write_bytes(writer, header->destination, sizeof *header->destination);
}

static inline void ip_header_write(struct writer *writer, const struct ip_header *header)
{
	if (gid_is_ipv4(header->destination)) {
		write_u8(writer, IPV4_FIRST_BYTE);
		write_u8(writer, header->traffic_class);
		write_be16(writer, IPV4_SIZE + header->payload_size);
		write_be16(writer, header->id);
		write_be16(writer, IPV4_DONT_FRAGMENT);
		write_u8(writer, header->hop_limit);
		write_u8(writer, header->protocol);
		write_be16(writer, header->checksum);
		write_bytes(writer, header->source->raw + GID_IPV4_OFFSET, IPV4_ADDRESS_SIZE);
		write_bytes(writer, header->destination->raw + GID_IPV4_OFFSET, IPV4_ADDRESS_SIZE);
	} else {
		ipv6_header_write(writer, header);
	}
}

/* Both take a written frame whose checksum is 0. The first does nothing to IPv6. */
void ip_fill_header_checksum(uint8_t *frame);
/* That of UDP, TCP or either ICMP, which is at `offset` in their header. */
void ip_fill_payload_checksum(uint8_t *frame, uint8_t protocol, size_t payload_size, size_t offset);

bool ipv4_header_checksum_holds(const uint8_t header[IPV4_SIZE]);
bool ip_payload_checksum_holds(const uint8_t *frame, uint8_t protocol, size_t payload_size);
