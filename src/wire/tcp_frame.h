/* A TCP segment in an IP packet, as a capture shows it. */
#pragma once

#include "wire/ip_header.h"

enum { TCP_SIZE = 20, TCP_FRAME_OVERHEAD = IPV6_SIZE + TCP_SIZE /* at most */ };

enum tcp_flag { TCP_IS_FIN = 1, TCP_IS_SYN = 2, TCP_IS_RST = 4, TCP_IS_PSH = 8, TCP_IS_ACK = 16 };

struct tcp_segment {
	struct gid source, destination;
	uint16_t source_port, destination_port;
	uint32_t sequence, acknowledged;
	uint8_t flags;
	const void *payload;
	size_t payload_size;
};

/* Returns the size. `frame` has room for the payload and TCP_FRAME_OVERHEAD. */
size_t tcp_frame_encode(const struct tcp_segment *segment, uint8_t *frame);
