/* IP over InfiniBand: addresses, the encapsulation, groups and connections (RFC 4391, 4755). */
#pragma once

#include "base/gid.h"
#include "wire/cursor.h"

enum {
	IPOIB_HEADER_SIZE = 4, /* an EtherType and two reserved bytes */
	IPOIB_ADDRESS_SIZE = 20,
	IPOIB_GREETING_SIZE = 8,
	IPOIB_MAX_MTU = 65520,
	IPOIB_MAX_MESSAGE = IPOIB_HEADER_SIZE + IPOIB_MAX_MTU,
	IPOIB_MULTICAST_QPN = 0xffffff,
	IPOIB_QKEY = 0x0b1b, /* of the broadcast group, as subnet managers make it by default */
};

enum ether_type { ETHER_IPV4 = 0x0800, ETHER_ARP = 0x0806, ETHER_IPV6 = 0x86dd };

struct ipoib_address {
	struct gid gid;
	uint32_t qpn;	/* of its UD QP */
	bool connected; /* it takes RC connections */
};

struct ipoib_address ipoib_address_decode(const uint8_t bytes[IPOIB_ADDRESS_SIZE]);
void ipoib_address_encode(uint8_t bytes[IPOIB_ADDRESS_SIZE], const struct ipoib_address *address);

/* Whether one interface could have it. */
bool ipoib_address_is_unicast(const struct ipoib_address *address);

struct gid ipoib_broadcast_mgid(uint16_t pkey);
/* `group` is an IPv6 multicast address, or a mapped IPv4 one. */
struct gid ipoib_mgid(const struct gid *group, uint16_t pkey);

/* The IPv6 link-local address of a port's interfaces. */
struct gid ipoib_link_local(const struct gid *port_gid);

/* Linux's prefix. RFC 4755 has another, on which Linux does not listen. */
static inline uint64_t ipoib_service_id(uint32_t qpn)
{
	return UINT64_C(0x1000000000000000) | qpn;
}

/* The private data of a REQ and a REP. */
struct ipoib_greeting {
	uint32_t qpn;	       /* of the sender's UD QP */
	uint32_t receive_size; /* the longest message that it takes */
};

struct ipoib_greeting ipoib_greeting_decode(const uint8_t bytes[IPOIB_GREETING_SIZE]);
void ipoib_greeting_encode(uint8_t bytes[IPOIB_GREETING_SIZE],
			   const struct ipoib_greeting *greeting);
