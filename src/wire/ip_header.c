#include "wire/ip_header.h"

/* The Internet checksum (RFC 1071) of the bytes and of `sum`, stored at `field`. */
static void fill_checksum(uint8_t *field, const uint8_t *bytes, size_t size, uint32_t sum)
{
	struct reader reader = reader_over(bytes, size);
	struct writer writer = writer_over(field, sizeof(uint16_t));

	while (reader.left > 1)
		sum += read_be16(&reader);
	sum += read_u8(&reader) << 8;
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	/* Of the two ways to write zero, UDP takes the plain one for "none". */
	write_be16(&writer, sum == UINT16_MAX ? sum : ~sum);
}

void ip_fill_header_checksum(uint8_t *frame)
{
	if (frame[0] == IPV4_FIRST_BYTE)
		fill_checksum(frame + IPV4_CHECKSUM_OFFSET, frame, IPV4_SIZE, 0);
}

/* The addresses come just before the payload, so they are summed in one go with it. */
void ip_fill_payload_checksum(uint8_t *frame, uint8_t protocol, size_t payload_size, size_t offset)
{
	bool is_ipv4 = frame[0] == IPV4_FIRST_BYTE;
	uint8_t *payload = frame + (is_ipv4 ? IPV4_SIZE : IPV6_SIZE);
	size_t addresses = 2 * (is_ipv4 ? IPV4_ADDRESS_SIZE : sizeof(struct gid));

	fill_checksum(payload + offset, payload - addresses, addresses + payload_size,
		      protocol + payload_size);
}
