#include "wire/ip_header.h"

#include <netinet/in.h>

/* The Internet checksum (RFC 1071) of the bytes and of `sum`, before it is inverted. */
static uint16_t add_up(const uint8_t *bytes, size_t size, uint32_t sum)
{
	struct reader reader = reader_over(bytes, size);

	while (reader.left > 1)
		sum += read_be16(&reader);
	sum += read_u8(&reader) << 8;
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return (uint16_t)sum;
}

static void fill_checksum(uint8_t *field, uint16_t sum, bool is_udp)
{
	struct writer writer = writer_over(field, sizeof(uint16_t));

	/* Of the two ways to write zero, UDP takes the plain one for "none". */
	write_be16(&writer, is_udp && sum == UINT16_MAX ? sum : ~sum);
}

void ip_fill_header_checksum(uint8_t *frame)
{
	if (frame[0] == IPV4_FIRST_BYTE)
		fill_checksum(frame + IPV4_CHECKSUM_OFFSET, add_up(frame, IPV4_SIZE, 0), false);
}

bool ipv4_header_checksum_holds(const uint8_t header[IPV4_SIZE])
{
	return add_up(header, IPV4_SIZE, 0) == UINT16_MAX;
}

static size_t header_size_of(const uint8_t *frame)
{
	return frame[0] == IPV4_FIRST_BYTE ? IPV4_SIZE : IPV6_SIZE;
}

/* The addresses come just before the payload, so they are summed in one go with it. */
static uint16_t add_up_payload(const uint8_t *frame, uint8_t protocol, size_t payload_size)
{
	const uint8_t *payload = frame + header_size_of(frame);
	size_t addresses =
		2 * (frame[0] == IPV4_FIRST_BYTE ? IPV4_ADDRESS_SIZE : sizeof(struct gid));

	if (protocol == IPPROTO_ICMP)
		return add_up(payload, payload_size, 0);
	return add_up(payload - addresses, addresses + payload_size, protocol + payload_size);
}

void ip_fill_payload_checksum(uint8_t *frame, uint8_t protocol, size_t payload_size, size_t offset)
{
	fill_checksum(frame + header_size_of(frame) + offset,
		      add_up_payload(frame, protocol, payload_size), protocol == IPPROTO_UDP);
}

bool ip_payload_checksum_holds(const uint8_t *frame, uint8_t protocol, size_t payload_size)
{
	return add_up_payload(frame, protocol, payload_size) == UINT16_MAX;
}
