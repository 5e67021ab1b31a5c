/* An IP address and port, or a GID and service id, as the rdma_cm layer keeps them. Plain data. */
#pragma once

#include <netinet/in.h>

#include "base/gid.h"
#include "base/util.h"

/* "[" address "]:" port. */
enum { CM_ADDRESS_TEXT_SIZE = INET6_ADDRSTRLEN + 8 };

/* All zeroes is no address. */
struct cm_address {
	struct gid ip;	   /* an IPv4 address is mapped into IPv6, its wildcard too */
	uint32_t scope_id; /* the interface, for a link-local IPv6 address */
	uint16_t family;   /* AF_INET, AF_INET6, AF_IB or AF_UNSPEC */
	uint16_t port;	   /* in host order */
	/* With AF_IB, `ip` is a GID and `port` the end of the service id. */
	struct cm_native_address {
		uint64_t service_id;
		uint32_t space_mask; /* which of the 32 bits above the port a bind asks for */
		uint32_t pkey;
	} native;
};

/*
 * `size` bytes of a sockaddr, which need not be aligned. Fails with -EAFNOSUPPORT for a family
 * other than AF_INET, AF_INET6 and AF_UNSPEC, and with -EINVAL if there are too few bytes for the
 * family.
 */
MUST_USE int cm_address_from_sockaddr(struct cm_address *address, const void *sockaddr,
				      size_t size);

/* Fills all of `sockaddr`, with a sockaddr_in if that is the family. Returns the size used. */
size_t cm_address_to_sockaddr(const struct cm_address *address, struct sockaddr_in6 *sockaddr);

/* The wildcard address of a family, with port 0. */
struct cm_address cm_address_any(uint16_t family);

/* True for 0.0.0.0, :: and no address at all. */
bool cm_address_is_any(const struct cm_address *address);

/* Compares family and address, not ports. */
bool cm_address_same_host(const struct cm_address *a, const struct cm_address *b);

/* "192.0.2.1:7174", "[::1]:7174", or "-" for no address. */
void cm_address_format(const struct cm_address *address, char text[CM_ADDRESS_TEXT_SIZE]);
