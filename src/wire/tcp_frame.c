#include "wire/tcp_frame.h"

#include <netinet/in.h>

enum { HOP_LIMIT = 64, HEADER_WORDS_SHIFT = 4, CHECKSUM_OFFSET = 16 };

size_t tcp_frame_encode(const struct tcp_segment *segment, uint8_t *frame)
{
	size_t size = TCP_SIZE + segment->payload_size;
	struct writer writer = writer_over(frame, TCP_FRAME_OVERHEAD + segment->payload_size);

	ip_header_write(&writer, &(struct ip_header){ .source = &segment->source,
						      .destination = &segment->destination,
						      .payload_size = (uint16_t)size,
						      .protocol = IPPROTO_TCP,
						      .hop_limit = HOP_LIMIT });
	write_be16(&writer, segment->source_port);
	write_be16(&writer, segment->destination_port);
	write_be32(&writer, segment->sequence);
	write_be32(&writer, segment->acknowledged);
	write_u8(&writer, TCP_SIZE / sizeof(uint32_t) << HEADER_WORDS_SHIFT);
	write_u8(&writer, segment->flags);
	write_be16(&writer, UINT16_MAX); /* the window */
	write_be32(&writer, 0);		 /* the checksum and the urgent pointer */
	write_bytes(&writer, segment->payload, segment->payload_size);
	ip_fill_header_checksum(frame);
	ip_fill_payload_checksum(frame, IPPROTO_TCP, size, CHECKSUM_OFFSET);
	return ip_header_size(&segment->destination) + size;
}
