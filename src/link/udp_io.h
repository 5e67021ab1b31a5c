/*
 * RoCEv2 packets through an ordinary UDP socket, for an adapter and for the daemon's QP 1.
 *
 * A node's processes each have a socket in one SO_REUSEPORT group on port 4791, and the kernel
 * steers a datagram by the slot in its destination QP number. A socket serves IPv4 and IPv6.
 */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "transport/published.h"
#include "wire/roce_frame.h"

/* The system grants less unless it has been tuned. Windows assume only its default limit. */
enum { UDP_WANTED_BUFFER = 4 * 1024 * 1024 };

/* Gives a close-on-exec socket with every option that sending and receiving need, not yet bound. */
MUST_USE int udp_socket_create(void);

/* AF_INET6, or AF_INET on a kernel that has no IPv6. */
int udp_socket_family(int fd);

/* The address of a GID's port 4791, in the form that a socket of this family takes. */
union udp_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

socklen_t udp_address_of(union udp_address *address, int family, const struct gid *gid,
			 uint32_t ifindex);

MUST_USE int udp_socket_set_membership(int fd, const struct gid *group, uint32_t ifindex,
				       bool is_member);

struct udp_sender;
struct udp_receiver;

/* Neither owns the socket or the counters. Both give NULL without memory, and are freed by free().
 */
struct udp_sender *udp_sender_create(int fd, uint32_t ifindex, struct transport_counters *counters);

/*
 * Queues a copy of the packet. Of `route` it takes the addresses, the traffic class and the hop
 * limit (0 for the system's). A packet that cannot be sent is counted and lost.
 */
void udp_send(struct udp_sender *sender, const struct roce_route *route,
	      const struct roce_packet *packet);
/* Sends all that is queued, in one system call. */
void udp_flush(struct udp_sender *sender);

struct udp_recipient {
	/*
	 * Takes a packet that is whole, has the right ICRC and P_Key, and is for our slot or for a
	 * multicast group. The UDP_HEADROOM bytes before its payload may be overwritten.
	 */
	void (*take)(struct udp_recipient *recipient, const struct roce_route *route,
		     const struct roce_packet *packet);
};

enum { UDP_HEADROOM = 40 };

/* `info` outlives the receiver. Only packets to one of its GIDs, or to a group, are taken. */
struct udp_receiver *udp_receiver_create(int fd, uint32_t slot, const struct device_info *info,
					 struct transport_counters *counters);

/* Takes some of what has arrived, without waiting. Returns whether anything had. */
bool udp_receive(struct udp_receiver *receiver, struct udp_recipient *recipient);
