/*
 * IP addressing over the connection manager (IBTA annex A11): the service id names the port space
 * and the destination port, and a header at the start of the private data carries the rest.
 */
#pragma once

#include "base/gid.h"
#include "base/util.h"

enum { CM_IP_HEADER_SIZE = 36 };

enum cm_port_space {
	CM_SPACE_IPOIB = 0x0002,
	CM_SPACE_TCP = 0x0106,
	CM_SPACE_UDP = 0x0111,
	CM_SPACE_IB = 0x013f,
};

struct cm_ip_header {
	uint8_t ip_version; /* 4 or 6 */
	uint16_t source_port;
	struct gid source, destination; /* an IPv4 address is mapped into IPv6 */
};

static inline uint64_t cm_ip_service_id(enum cm_port_space space, uint16_t port)
{
	return (uint64_t)space << 16 | port;
}

/* "tcp", "udp", "ib" or "ipoib"; NULL for any other number. */
const char *cm_port_space_name(uint64_t space);

/* Fails with -EMSGSIZE if it is cut short and -EPROTONOSUPPORT for an unknown version. */
MUST_USE int cm_ip_header_decode(struct cm_ip_header *header, const uint8_t *bytes, size_t size);
void cm_ip_header_encode(const struct cm_ip_header *header, uint8_t bytes[CM_IP_HEADER_SIZE]);
