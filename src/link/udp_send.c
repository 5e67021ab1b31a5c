/*
 * Packets are laid end to end, and those of one size for one process leave as one datagram, which
 * the kernel or the interface cuts up again (GSO). Its last packet may be shorter, so an ACK that
 * follows a request costs almost nothing.
 */
#include <endian.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/udp_io.h"

enum {
	MAX_DATAGRAMS = 32,
	MAX_SEGMENTS = 64,
	MAX_DATAGRAM_SIZE = 65535 - 40 - 8,
	BUFFER_SIZE = 96 * 1024,
	MAX_PACKET_SIZE = ROCE_MAX_PAYLOAD + 64,
	CONTROL_SIZE = CMSG_SPACE(sizeof(struct in6_pktinfo)) + 3 * CMSG_SPACE(sizeof(int)),
};

struct datagram {
	struct roce_route route; /* its ip_id counts the packets, as the kernel will */
	uint32_t slot;
	uint16_t segment_size;
	struct iovec bytes;
	union udp_address to;
	_Alignas(struct cmsghdr) uint8_t control[CONTROL_SIZE];
};

struct udp_sender {
	int fd, family;
	uint32_t ifindex;
	uint16_t max_segments;
	struct transport_counters *counters;
	unsigned count;
	size_t used;
	struct datagram datagrams[MAX_DATAGRAMS];
	struct mmsghdr messages[MAX_DATAGRAMS];
	uint8_t buffer[BUFFER_SIZE];
};

struct udp_sender *udp_sender_create(int fd, uint32_t ifindex, struct transport_counters *counters)
{
	struct udp_sender *sender = calloc(1, sizeof *sender);
	int size = 0;

	if (!sender)
		return NULL;
	sender->fd = fd;
	sender->family = udp_socket_family(fd);
	sender->ifindex = ifindex;
	sender->counters = counters;
	/* A kernel that does not know the option would ignore it, and send one long datagram. */
	sender->max_segments =
		setsockopt(fd, IPPROTO_UDP, UDP_SEGMENT, &size, sizeof size) ? 1 : MAX_SEGMENTS;
	return sender;
}

static bool can_join(const struct udp_sender *sender, const struct datagram *datagram,
		     const struct roce_route *route, uint32_t slot, size_t size)
{
	const struct roce_route *taken = &datagram->route;
	size_t so_far = datagram->bytes.iov_len;

	return size <= datagram->segment_size && taken->ip_id < sender->max_segments &&
	       so_far == (size_t)taken->ip_id * datagram->segment_size &&
	       so_far + size <= MAX_DATAGRAM_SIZE && datagram->slot == slot &&
	       gid_equal(&taken->destination, &route->destination) &&
	       gid_equal(&taken->source, &route->source) &&
	       taken->traffic_class == route->traffic_class && taken->hop_limit == route->hop_limit;
}

/* The datagram that the packet at the end of the buffer goes in. */
static struct datagram *datagram_for(struct udp_sender *sender, const struct roce_route *route,
				     uint32_t slot, size_t size)
{
	struct datagram *datagram = &sender->datagrams[sender->count];

	if (sender->count && can_join(sender, datagram - 1, route, slot, size))
		return datagram - 1;
	sender->count++;
	datagram->route = *route;
	datagram->route.source_port = ROCE_UDP_PORT;
	datagram->route.ip_id = 0;
	datagram->slot = slot;
	datagram->segment_size = (uint16_t)size;
	datagram->bytes = (struct iovec){ sender->buffer + sender->used, 0 };
	return datagram;
}

void udp_send(struct udp_sender *sender, const struct roce_route *route,
	      const struct roce_packet *packet)
{
	if (sender->count == MAX_DATAGRAMS || sender->used + MAX_PACKET_SIZE > BUFFER_SIZE)
		udp_flush(sender);

	/* The ICRC is taken over our copy, since the program's memory may be changing. */
	uint8_t *bytes = sender->buffer + sender->used;
	int encoded = roce_packet_encode(packet, bytes, MAX_PACKET_SIZE - ROCE_ICRC_SIZE);

	if (encoded < 0) {
		sender->counters->dropped_undeliverable++;
		return;
	}

	size_t size = (size_t)encoded + ROCE_ICRC_SIZE;
	struct datagram *datagram =
		datagram_for(sender, route, qpn_slot(roce_addressee(packet)), size);
	uint32_t icrc = htole32(roce_icrc(&datagram->route, bytes, (size_t)encoded));

	memcpy(bytes + encoded, &icrc, sizeof icrc);
	datagram->route.ip_id++;
	datagram->bytes.iov_len += size;
	sender->used += size;
}

static void add_control(struct msghdr *message, int level, int type, const void *data, size_t size)
{
	struct cmsghdr *header =
		(struct cmsghdr *)((uint8_t *)message->msg_control + message->msg_controllen);

	memset(header, 0, CMSG_SPACE(size));
	*header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
				    .cmsg_level = level,
				    .cmsg_type = type };
	memcpy(CMSG_DATA(header), data, size);
	message->msg_controllen += CMSG_SPACE(size);
}

static void describe(const struct udp_sender *sender, struct datagram *datagram,
		     struct msghdr *message)
{
	const struct roce_route *route = &datagram->route;
	bool ipv4 = gid_is_ipv4(&route->destination);
	int level = ipv4 ? IPPROTO_IP : IPPROTO_IPV6;
	int hop_limit = route->hop_limit, traffic_class = route->traffic_class;

	*message = (struct msghdr){ .msg_name = &datagram->to,
				    .msg_namelen =
					    udp_address_of(&datagram->to, sender->family,
							   &route->destination, sender->ifindex),
				    .msg_iov = &datagram->bytes,
				    .msg_iovlen = 1,
				    .msg_control = datagram->control };
	if (ipv4) {
		struct in_pktinfo from = { .ipi_ifindex = (int)sender->ifindex };

		memcpy(&from.ipi_spec_dst, route->source.raw + GID_IPV4_OFFSET,
		       sizeof from.ipi_spec_dst);
		add_control(message, level, IP_PKTINFO, &from, sizeof from);
	} else {
		struct in6_pktinfo from = { .ipi6_ifindex = sender->ifindex };

		memcpy(&from.ipi6_addr, &route->source, sizeof from.ipi6_addr);
		add_control(message, level, IPV6_PKTINFO, &from, sizeof from);
	}
	if (hop_limit)
		add_control(message, level, ipv4 ? IP_TTL : IPV6_HOPLIMIT, &hop_limit, sizeof(int));
	if (traffic_class)
		add_control(message, level, ipv4 ? IP_TOS : IPV6_TCLASS, &traffic_class,
			    sizeof(int));
	if (route->ip_id > 1)
		add_control(message, IPPROTO_UDP, UDP_SEGMENT, &datagram->segment_size,
			    sizeof datagram->segment_size);
}

/* Returns how many of the datagrams from `first` on are dealt with. */
static unsigned send_some(struct udp_sender *sender, unsigned first)
{
	/* The raw call is not a cancellation point. */
	long sent = syscall(SYS_sendmmsg, sender->fd, sender->messages + first,
			    sender->count - first, MSG_NOSIGNAL);

	for (long i = 0; i < sent; i++)
		sender->counters->wire_packets_sent += sender->datagrams[first + i].route.ip_id;
	if (sent > 0 || errno == EINTR)
		return (unsigned)MAX_OF(sent, 0);
	/* That is how a kernel says that this interface cannot have GSO. */
	if (errno == EIO)
		sender->max_segments = 1;
	sender->counters->dropped_undeliverable += sender->datagrams[first].route.ip_id;
	return 1;
}

void udp_flush(struct udp_sender *sender)
{
	for (unsigned i = 0; i < sender->count; i++)
		describe(sender, &sender->datagrams[i], &sender->messages[i].msg_hdr);
	for (unsigned done = 0; done < sender->count;)
		done += send_some(sender, done);
	sender->count = 0;
	sender->used = 0;
}
