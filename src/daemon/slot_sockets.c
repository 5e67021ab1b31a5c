#include "daemon/slot_sockets.h"

#include <assert.h>
#include <errno.h>
#include <linux/filter.h>
#include <netinet/ip.h>
#include <stdlib.h>

#include "base/os.h"
#include "daemon/cm_remote.h"
#include "wire/roce_packet.h"

enum {
	BTH_QPN_WORD = 4, /* the offset of the word that ends in the destination QP number */
	/* More than a socket holds, but an end to a flood. */
	READS_PER_DRAIN = 4096,
};

static int set_option(int fd, int level, int name, const void *value, size_t size)
{
	return setsockopt(fd, level, name, value, (socklen_t)size) < 0 ? -errno : 0;
}

/* 0 before Linux 5.14. */
static uint64_t namespace_of(int fd)
{
	uint64_t cookie = 0;

	getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){ sizeof cookie });
	return cookie;
}

static int attach_program(int fd, int role, struct sock_filter *steps, size_t count)
{
	struct sock_fprog program;

	memset(&program, 0, sizeof program); /* its padding too */
	program.len = (unsigned short)count;
	program.filter = steps;
	return set_option(fd, SOL_SOCKET, role, &program, sizeof program);
}

/* The program sees the UDP payload. If that is too short, it ends with 0. */
static int steer(int fd, uint32_t slot_count)
{
	struct sock_filter steps[] = {
		/* As roce_addressee(): an XRC request goes by its SRQ, which follows the BTH. */
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, ROCE_XRC, 0, 4),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, ROCE_XRC + ROCE_READ_RESPONSE_FIRST, 0, 1),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, ROCE_XRC + ROCE_ATOMIC_ACKNOWLEDGE, 0, 2),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, ROCE_BTH_SIZE),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, BTH_QPN_WORD),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, QPN_MASK),
		BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, QPN_INDEX_BITS),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, slot_count, 1, 0),
		BPF_STMT(BPF_RET | BPF_A, 0),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};

	return attach_program(fd, SO_ATTACH_REUSEPORT_CBPF, steps, ARRAY_SIZE(steps));
}

/*
 * If just one socket has joined an IPv4 group, Linux's early demultiplexing treats the packet as
 * unicast and steers it, which loses it. So slot 0's socket matches every group too, and has the
 * kernel discard its copies.
 */
static int shadow_every_group(int fd)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_NET_OFF),
		BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 4),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPVERSION, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 SKF_NET_OFF + (int)offsetof(struct iphdr, daddr)),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, INADDR_UNSPEC_GROUP, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};
	int error = attach_program(fd, SO_ATTACH_FILTER, steps, ARRAY_SIZE(steps));

	return error ? error
		     : set_option(fd, IPPROTO_IP, IP_MULTICAST_ALL, &(int){ 1 }, sizeof(int));
}

static int bind_to_port(int fd, const struct node_identity *id)
{
	int family = udp_socket_family(fd);
	struct gid local = { { 0 } };
	union udp_address address;

	if (id->addressing == NODE_ADDRESS_GIVEN)
		local = id->address;
	else if (family == AF_INET)
		local = gid_from_ipv4(&(uint32_t){ INADDR_ANY });

	socklen_t size = udp_address_of(&address, family, &local, id->device.netdev);

	return bind(fd, &address.any, size) < 0 ? -errno : 0;
}

/*
 * A second fabric of the same user must not slip into the group. A socket that has a program before
 * it is bound can only found a group, so binding the first one is also the probe for a free port.
 */
static int join_group(const struct slot_sockets *sockets, int fd)
{
	const struct node_identity *id = &sockets->node->id;
	const int on = 1;
	/* By its index, which still serves when the interface has been renamed or has gone. */
	int error = set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &id->device.netdev,
			       sizeof id->device.netdev);

	if (!error)
		error = set_option(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
	/* The address may have left the interface for a while. */
	if (!error && id->addressing == NODE_ADDRESS_GIVEN)
		error = set_option(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof on);
	if (!error && sockets->count == 0)
		error = shadow_every_group(fd);
	if (!error && sockets->count == 0)
		error = steer(fd, 1);
	if (!error)
		error = bind_to_port(fd, id);
	return error ? error : steer(fd, sockets->count + 1);
}

static void take_packet(struct udp_recipient *recipient, const struct roce_route *route,
			const struct roce_packet *packet)
{
	struct slot_sockets *sockets = container_of(recipient, struct slot_sockets, recipient);

	if (packet->dest_qpn == MAD_QPN && !gid_is_multicast(&route->destination))
		cm_remote_receive(sockets->node, route, packet);
	else
		sockets->counters.dropped_unknown_qp++;
}

/* A receiver is large and vacant slots are mostly silent, so one serves all in turn. */
static void read_socket(struct slot_socket *socket, unsigned most_reads)
{
	struct slot_sockets *all = socket->all;
	uint32_t slot = (uint32_t)(socket - all->slots);

	if (!all->receiver || all->receiver_slot != slot) {
		free(all->receiver);
		all->receiver = udp_receiver_create(socket->watch.fd, slot, &all->node->id.device,
						    &all->counters);
		all->receiver_slot = slot;
	}
	while (all->receiver && most_reads-- && udp_receive(all->receiver, &all->recipient))
		;
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	read_socket(container_of(watch, struct slot_socket, watch), 1);
}

/* Takes `fd`. Closing the newest socket renumbers no other. */
static int add_socket(struct slot_sockets *sockets, int fd)
{
	struct slot_socket *socket = &sockets->slots[sockets->count];
	int error;

	*socket = (struct slot_socket){ .watch = { fd, socket_ready }, .all = sockets };
	error = loop_watch(&socket->watch, EPOLLIN);
	if (!error && (error = join_group(sockets, fd)))
		loop_unwatch(&socket->watch);
	if (error)
		os_close(fd);
	else
		sockets->count++;
	return error;
}

int slot_sockets_open(struct slot_sockets *sockets, struct node *node, int fd)
{
	*sockets = (struct slot_sockets){ .node = node, .recipient = { take_packet } };

	int error = add_socket(sockets, fd);

	if (error)
		return error;
	sockets->sender = udp_sender_create(fd, node->id.device.netdev, &sockets->counters);
	return sockets->sender ? 0 : -ENOMEM;
}

void slot_sockets_close(struct slot_sockets *sockets)
{
	free(sockets->sender);
	free(sockets->receiver);
	while (sockets->count) {
		struct watch *watch = &sockets->slots[--sockets->count].watch;

		loop_unwatch(watch);
		os_close(watch->fd);
	}
}

int slot_sockets_lend(struct slot_sockets *sockets, uint32_t slot, int offered)
{
	struct slot_socket *socket = &sockets->slots[slot];
	int error = namespace_of(offered) == namespace_of(sockets->slots[0].watch.fd) ? 0 : -EXDEV;

	assert(slot > 0 && slot <= sockets->count);
	if (!error && slot == sockets->count)
		error = add_socket(sockets, offered);
	else
		os_close(offered);
	if (error)
		return error;
	read_socket(socket, READS_PER_DRAIN);
	/* Unwatched, not just silenced: the daemon must cost an arriving packet nothing. */
	loop_unwatch(&socket->watch);
	socket->is_lent = true;
	return socket->watch.fd;
}

void slot_sockets_take_back(struct slot_sockets *sockets, uint32_t slot)
{
	struct slot_socket *socket = &sockets->slots[slot];

	/* If it cannot be watched, what gathers in it is counted when it is next lent. */
	if (socket->is_lent)
		socket->is_lent = loop_watch(&socket->watch, EPOLLIN) != 0;
}

int slot_sockets_set_membership(struct slot_sockets *sockets, uint32_t slot,
				const struct gid *group, bool is_member)
{
	/* An iWARP node's slots have none. */
	if (slot >= sockets->count)
		return 0;
	return udp_socket_set_membership(sockets->slots[slot].watch.fd, group,
					 sockets->node->id.device.netdev, is_member);
}
