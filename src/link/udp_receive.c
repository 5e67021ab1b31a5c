/*
 * A datagram may be many packets that the kernel has joined (GRO). It is steered by its first, so
 * it can hold strays that belong to another process of the node. Each of those is sent on to our
 * own address, with its route behind it, and the kernel steers it again.
 */
#include <netinet/udp.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/subnet_tables.h"
#include "link/udp_io.h"
#include "wire/icrc_check.h"

enum {
	BATCH = 8,
	MAX_DATAGRAM_SIZE = 65536,
	CONTROL_SIZE = CMSG_SPACE(sizeof(struct in6_pktinfo)) + 3 * CMSG_SPACE(sizeof(int)),
};

struct datagram {
	union udp_address from;
	struct iovec room;
	_Alignas(struct cmsghdr) uint8_t control[CONTROL_SIZE];
	uint8_t bytes[UDP_HEADROOM + MAX_DATAGRAM_SIZE];
};

struct udp_receiver {
	int fd, family;
	uint32_t slot;
	const struct device_info *info;
	struct transport_counters *counters;
	bool busy; /* the last call found something */
	struct icrc_checker checker;
	struct mmsghdr messages[BATCH];
	struct datagram datagrams[BATCH];
};

struct udp_receiver *udp_receiver_create(int fd, uint32_t slot, const struct device_info *info,
					 struct transport_counters *counters)
{
	struct udp_receiver *receiver = calloc(1, sizeof *receiver);

	if (!receiver)
		return NULL;
	receiver->fd = fd;
	receiver->family = udp_socket_family(fd);
	receiver->slot = slot;
	receiver->info = info;
	receiver->counters = counters;
	return receiver;
}

static int int_in(const struct cmsghdr *header)
{
	int value;

	memcpy(&value, CMSG_DATA(header), sizeof value);
	return value;
}

static void read_control(const struct cmsghdr *header, struct roce_route *route,
			 size_t *segment_size)
{
	const uint8_t *data = CMSG_DATA(header);
	int level = header->cmsg_level, type = header->cmsg_type;

	if (level == IPPROTO_UDP && type == UDP_GRO)
		*segment_size = (size_t)int_in(header);
	else if (level == IPPROTO_IP && type == IP_PKTINFO)
		route->destination = gid_from_ipv4(data + offsetof(struct in_pktinfo, ipi_addr));
	else if (level == IPPROTO_IPV6 && type == IPV6_PKTINFO)
		memcpy(&route->destination, data, sizeof route->destination);
	else if (type == (level == IPPROTO_IP ? IP_TTL : IPV6_HOPLIMIT))
		route->hop_limit = (uint8_t)int_in(header);
	else if (level == IPPROTO_IP && type == IP_TOS)
		route->traffic_class = *data;
	else if (level == IPPROTO_IPV6 && type == IPV6_TCLASS)
		route->traffic_class = (uint8_t)int_in(header);
}

static struct roce_route route_of(struct msghdr *message, size_t *segment_size)
{
	const union udp_address *from = message->msg_name;
	struct roce_route route = { 0 };

	if (from->any.sa_family == AF_INET) {
		route.source = gid_from_ipv4(&from->ipv4.sin_addr);
		route.source_port = ntohs(from->ipv4.sin_port);
	} else {
		memcpy(&route.source, &from->ipv6.sin6_addr, sizeof route.source);
		route.source_port = ntohs(from->ipv6.sin6_port);
	}
	for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
	     header = CMSG_NXTHDR(message, header))
		read_control(header, &route, segment_size);
	return route;
}

static bool is_for_us(const struct device_info *info, const struct gid *destination)
{
	return device_gid_index(info, destination) >= 0 || gid_is_multicast(destination);
}

static void forward(struct udp_receiver *receiver, const struct roce_route *route,
		    const uint8_t *bytes, size_t size)
{
	struct iovec parts[] = { { (void *)bytes, size }, { (void *)route, sizeof *route } };
	union udp_address to;
	struct msghdr message = { .msg_name = &to,
				  .msg_namelen =
					  udp_address_of(&to, receiver->family, &route->destination,
							 receiver->info->netdev),
				  .msg_iov = parts,
				  .msg_iovlen = ARRAY_SIZE(parts) };

	if (syscall(SYS_sendmsg, receiver->fd, &message, MSG_DONTWAIT) < 0)
		receiver->counters->dropped_undeliverable++;
	else
		receiver->counters->wire_packets_forwarded++;
}

/* `route->ip_id` is the packet's place in its datagram. */
static void take_packet(struct udp_receiver *receiver, struct udp_recipient *recipient,
			const struct roce_route *route, const uint8_t *bytes, size_t size)
{
	struct transport_counters *counters = receiver->counters;
	struct roce_packet packet;

	if (size < ROCE_BTH_SIZE + ROCE_ICRC_SIZE ||
	    roce_packet_decode(&packet, bytes, size - ROCE_ICRC_SIZE)) {
		counters->dropped_malformed++;
	} else if (!icrc_is_right(&receiver->checker, route, bytes, size)) {
		counters->dropped_bad_icrc++;
	} else if ((packet.pkey ^ DEVICE_PKEY) & PKEY_PARTITION) {
		counters->dropped_bad_pkey++;
	} else if (gid_is_multicast(&route->destination)
			   ? packet.dest_qpn == QPN_MULTICAST
			   : qpn_slot(roce_addressee(&packet)) == receiver->slot) {
		counters->wire_packets_received++;
		recipient->take(recipient, route, &packet);
	} else if (route->ip_id && !gid_is_multicast(&route->destination)) {
		forward(receiver, route, bytes, size);
	} else {
		counters->dropped_unknown_qp++;
	}
}

/* Only this node's own sockets can send from its address and port. */
static bool was_forwarded(const struct roce_route *route, size_t size)
{
	return route->source_port == ROCE_UDP_PORT && size > sizeof *route &&
	       gid_equal(&route->source, &route->destination);
}

static void take_datagram(struct udp_receiver *receiver, struct udp_recipient *recipient,
			  struct mmsghdr *message)
{
	const uint8_t *bytes = message->msg_hdr.msg_iov->iov_base;
	size_t left = message->msg_len, segment_size = left;
	struct roce_route route = route_of(&message->msg_hdr, &segment_size);

	if (was_forwarded(&route, left)) {
		segment_size = left -= sizeof route;
		memcpy(&route, bytes + left, offsetof(struct roce_route, udp_checksum));
		route.ip_id = 0;
	}
	if (!is_for_us(receiver->info, &route.destination)) {
		receiver->counters->dropped_wrong_destination++;
		return;
	}
	do {
		size_t size = MIN_OF(left, segment_size);

		take_packet(receiver, recipient, &route, bytes, size);
		route.ip_id++;
		bytes += size;
		left -= size;
	} while (left);
}

bool udp_receive(struct udp_receiver *receiver, struct udp_recipient *recipient)
{
	/* Asking for a second datagram that is not there would delay the first. */
	unsigned most = receiver->busy ? BATCH : 1;

	for (unsigned i = 0; i < most; i++) {
		struct datagram *datagram = &receiver->datagrams[i];

		datagram->room =
			(struct iovec){ datagram->bytes + UDP_HEADROOM, MAX_DATAGRAM_SIZE };
		receiver->messages[i].msg_hdr =
			(struct msghdr){ .msg_name = &datagram->from,
					 .msg_namelen = sizeof datagram->from,
					 .msg_iov = &datagram->room,
					 .msg_iovlen = 1,
					 .msg_control = datagram->control,
					 .msg_controllen = sizeof datagram->control };
	}

	/* The raw call is not a cancellation point. */
	long count =
		syscall(SYS_recvmmsg, receiver->fd, receiver->messages, most, MSG_DONTWAIT, NULL);

	for (long i = 0; i < count; i++)
		take_datagram(receiver, recipient, &receiver->messages[i]);
	receiver->busy = count > 0;
	return receiver->busy;
}
