/* Creating a socket for RoCEv2, and its addresses. */
#include <netinet/udp.h>

#include "base/os.h"
#include "link/udp_io.h"

enum {
	/* A busy interface holds a sender back. A neighbour that never answers must not. */
	SEND_PATIENCE_US = 10000,
};

/* Linux 4.20 has it, and older headers do not. */
#ifndef IPV6_MULTICAST_ALL
#define IPV6_MULTICAST_ALL 29
#endif

static const struct {
	int level, name, value;
	bool required;
} options[] = {
	/* With this, and unconnected, a socket sends IPv4 id 0, so the ICRC can be computed. */
	{ IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE, true },
	{ IPPROTO_IP, IP_RECVTTL, 1, true },
	{ IPPROTO_IP, IP_RECVTOS, 1, true },
	{ IPPROTO_IP, IP_MULTICAST_LOOP, 0, true },
	{ IPPROTO_IP, IP_MULTICAST_ALL, 0, true },
	{ IPPROTO_IPV6, IPV6_V6ONLY, 0, true },
	{ IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE, true },
	{ IPPROTO_IPV6, IPV6_RECVPKTINFO, 1, true },
	{ IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1, true },
	{ IPPROTO_IPV6, IPV6_RECVTCLASS, 1, true },
	{ IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0, true },
	{ IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0, false },
	/* Adapters send no UDP checksum, even over IPv6. */
	{ IPPROTO_UDP, UDP_NO_CHECK6_RX, 1, true },
	{ IPPROTO_UDP, UDP_GRO, 1, false },
	{ SOL_SOCKET, SO_RCVBUF, UDP_WANTED_BUFFER, true },
	{ SOL_SOCKET, SO_SNDBUF, UDP_WANTED_BUFFER, true },
};

static int set_options(int fd, int family)
{
	const struct timeval patience = { .tv_usec = SEND_PATIENCE_US };
	const int on = 1;

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if ((family == AF_INET6 || options[i].level != IPPROTO_IPV6) &&
		    setsockopt(fd, options[i].level, options[i].name, &options[i].value,
			       sizeof options[i].value) &&
		    options[i].required)
			return -errno;
	/* An IPv6 socket reports IPv4 destinations its own way. */
	if (family == AF_INET && setsockopt(fd, IPPROTO_IP, IP_PKTINFO, &on, sizeof on))
		return -errno;
	return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) ? -errno : 0;
}

int udp_socket_create(void)
{
	int family = AF_INET6;
	int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 && errno == EAFNOSUPPORT)
		fd = socket(family = AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;

	int error = set_options(fd, family);

	if (error)
		os_close(fd);
	return error ? error : fd;
}

int udp_socket_family(int fd)
{
	int family = AF_INET6;
	socklen_t size = sizeof family;

	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size);
	return family;
}

socklen_t udp_address_of(union udp_address *address, int family, const struct gid *gid,
			 uint32_t ifindex)
{
	if (family == AF_INET) {
		address->ipv4 = (struct sockaddr_in){ .sin_family = AF_INET,
						      .sin_port = htons(ROCE_UDP_PORT) };
		memcpy(&address->ipv4.sin_addr, gid->raw + GID_IPV4_OFFSET,
		       sizeof address->ipv4.sin_addr);
		return sizeof address->ipv4;
	}
	/* The scope matters only to a link-local address. */
	address->ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
					       .sin6_port = htons(ROCE_UDP_PORT),
					       .sin6_scope_id = ifindex };
	memcpy(&address->ipv6.sin6_addr, gid, sizeof *gid);
	return sizeof address->ipv6;
}

int udp_socket_set_membership(int fd, const struct gid *group, uint32_t ifindex, bool is_member)
{
	struct group_req request = { .gr_interface = ifindex };
	bool is_ipv4 = gid_is_ipv4(group);
	union udp_address address;
	socklen_t size = udp_address_of(&address, is_ipv4 ? AF_INET : AF_INET6, group, 0);

	memcpy(&request.gr_group, &address, size);
	if (setsockopt(fd, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
		       is_member ? MCAST_JOIN_GROUP : MCAST_LEAVE_GROUP, &request,
		       sizeof request) < 0)
		return errno == ENOBUFS ? -ENOMEM : -errno; /* the limit on a socket's groups */
	return 0;
}
