#include "cm/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

union ip_sockaddr {
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

int cm_address_from_sockaddr(struct cm_address *address, const void *sockaddr, size_t size)
{
	union ip_sockaddr copy = { .v6 = { 0 } };

	memcpy(&copy, sockaddr, MIN_OF(size, sizeof copy));
	*address = (struct cm_address){ .family = copy.v6.sin6_family };
	switch (address->family) {
	case AF_UNSPEC:
		return 0;
	case AF_INET:
		address->ip = gid_from_ipv4(&copy.v4.sin_addr);
		address->port = ntohs(copy.v4.sin_port);
		return size < sizeof copy.v4 ? -EINVAL : 0;
	case AF_INET6:
		memcpy(&address->ip, &copy.v6.sin6_addr, sizeof address->ip);
		address->port = ntohs(copy.v6.sin6_port);
		address->scope_id = copy.v6.sin6_scope_id;
		return size < sizeof copy.v6 ? -EINVAL : 0;
	default:
		return -EAFNOSUPPORT;
	}
}

size_t cm_address_to_sockaddr(const struct cm_address *address, struct sockaddr_in6 *sockaddr)
{
	union ip_sockaddr filled = { .v6 = { .sin6_family = address->family } };
	size_t size = 0;

	if (address->family == AF_INET) {
		filled.v4.sin_port = htons(address->port);
		memcpy(&filled.v4.sin_addr, address->ip.raw + GID_IPV4_OFFSET,
		       sizeof filled.v4.sin_addr);
		size = sizeof filled.v4;
	} else if (address->family == AF_INET6) {
		filled.v6.sin6_port = htons(address->port);
		filled.v6.sin6_scope_id = address->scope_id;
		memcpy(&filled.v6.sin6_addr, &address->ip, sizeof address->ip);
		size = sizeof filled.v6;
	}
	memcpy(sockaddr, &filled, sizeof *sockaddr);
	return size;
}

struct cm_address cm_address_any(uint16_t family)
{
	struct cm_address any = { .family = family };

	if (family == AF_INET)
		any.ip = gid_from_ipv4(&(struct in_addr){ INADDR_ANY });
	return any;
}

bool cm_address_is_any(const struct cm_address *address)
{
	struct cm_address any = cm_address_any(address->family);

	return cm_address_same_host(address, &any);
}

bool cm_address_same_host(const struct cm_address *a, const struct cm_address *b)
{
	return a->family == b->family && gid_equal(&a->ip, &b->ip);
}

void cm_address_format(const struct cm_address *address, char text[CM_ADDRESS_TEXT_SIZE])
{
	char host[INET6_ADDRSTRLEN];

	if (address->family == AF_INET) {
		inet_ntop(AF_INET, address->ip.raw + GID_IPV4_OFFSET, host, sizeof host);
		snprintf(text, CM_ADDRESS_TEXT_SIZE, "%s:%u", host, address->port);
	} else if (address->family == AF_INET6 || address->family == AF_IB) {
		inet_ntop(AF_INET6, &address->ip, host, sizeof host);
		snprintf(text, CM_ADDRESS_TEXT_SIZE, "[%s]:%u", host, address->port);
	} else {
		snprintf(text, CM_ADDRESS_TEXT_SIZE, "-");
	}
}
