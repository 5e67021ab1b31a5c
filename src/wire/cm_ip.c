#include "wire/cm_ip.h"

#include <errno.h>

#include "wire/cursor.h"

enum { HEADER_VERSION = 0 };

const char *cm_port_space_name(uint64_t space)
{
	switch (space) {
	case CM_SPACE_IPOIB:
		return "ipoib";
	case CM_SPACE_TCP:
		return "tcp";
	case CM_SPACE_UDP:
		return "udp";
	case CM_SPACE_IB:
		return "ib";
	default:
		return NULL;
	}
}

/* On the wire an IPv4 address follows twelve zero bytes; it is not mapped. */
static struct gid read_address(struct reader *reader, uint8_t ip_version)
{
	struct gid address;

	read_bytes(reader, &address, sizeof address);
	return ip_version == 4 ? gid_from_ipv4(address.raw + GID_IPV4_OFFSET) : address;
}

static void write_address(struct writer *writer, const struct gid *address, uint8_t ip_version)
{
	size_t padding = ip_version == 4 ? GID_IPV4_OFFSET : 0;

	write_zeroes(writer, padding);
	write_bytes(writer, address->raw + padding, sizeof *address - padding);
}

int cm_ip_header_decode(struct cm_ip_header *header, const uint8_t *bytes, size_t size)
{
	struct reader reader = reader_over(bytes, size);
	uint8_t version = read_u8(&reader);

	header->ip_version = read_u8(&reader) >> 4;
	header->source_port = read_be16(&reader);
	header->source = read_address(&reader, header->ip_version);
	header->destination = read_address(&reader, header->ip_version);
	if (reader.overrun)
		return -EMSGSIZE;
	if (version != HEADER_VERSION || (header->ip_version != 4 && header->ip_version != 6))
		return -EPROTONOSUPPORT;
	return 0;
}

void cm_ip_header_encode(const struct cm_ip_header *header, uint8_t bytes[CM_IP_HEADER_SIZE])
{
	struct writer writer = writer_over(bytes, CM_IP_HEADER_SIZE);

	write_u8(&writer, HEADER_VERSION);
	write_u8(&writer, (uint8_t)(header->ip_version << 4));
	write_be16(&writer, header->source_port);
	write_address(&writer, &header->source, header->ip_version);
	write_address(&writer, &header->destination, header->ip_version);
}
