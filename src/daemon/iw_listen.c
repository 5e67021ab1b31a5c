/*
 * A listener has a door, which is a listening socket, for each TCP address that it is to be found
 * at. No door opens beyond loopback but on the node's --netdev: any other address of the node has a
 * stand-in on loopback, and so has 127.0.0.1 on a node that shares its namespace with others.
 * A wildcard has doors for the first adapter only. Calls to the others are led there, and their
 * line tells which was meant.
 */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/os.h"
#include "daemon/cable.h"
#include "daemon/iw_host.h"

#define OUT_OF_DESCRIPTORS_PAUSE_NS (50 * NS_PER_MS)

/* So that a flood at one door holds up nothing else. */
enum { ARRIVALS_PER_TURN = 16 };

struct door {
	struct watch watch;
	struct iw_listener *listener;
	struct cm_address address;
	uint32_t device;
	struct timer pause;
};

struct iw_listener {
	struct node *node;
	struct cm_id *id;
	struct cm_address address;
	uint64_t owner;
	unsigned count;
	struct door doors[CONTROL_MAX_FDS];
};

static struct cm_address at(struct gid ip, uint16_t port)
{
	return (struct cm_address){ .ip = ip,
				    .family = gid_is_ipv4(&ip) ? AF_INET : AF_INET6,
				    .port = port };
}

/* 10.1.2.3 is 127.1.2.3. */
static struct gid stand_in(const struct gid *ip)
{
	struct gid moved = gid_from_ipv4(ip->raw + GID_IPV4_OFFSET);

	moved.raw[GID_IPV4_OFFSET] = IN_LOOPBACKNET;
	return gid_is_loopback(ip) ? *ip : moved;
}

static bool is_on_interface(const struct node *node, const struct gid *ip)
{
	int index = device_gid_index(&node->id.device, ip);

	return node->netdev && index >= 0 &&
	       node->id.device.gids[index].ifindex == node->id.device.netdev;
}

struct node *iw_adapter_at(struct node *node, const struct cm_address *address)
{
	struct node *adapter = node_adapter_at(node, &address->ip);

	return adapter ? adapter : node;
}

struct cm_address iw_tcp_address(const struct node *node, const struct cm_address *address)
{
	/* An IPv4 address may have come mapped into IPv6. */
	struct cm_address plain = at(address->ip, address->port);
	const struct gid *ip = &address->ip, localhost = gid_loopback(plain.family == AF_INET);

	plain.scope_id = address->scope_id;
	if (gid_is_loopback(ip) ? !gid_equal(ip, &localhost) : is_on_interface(node, ip))
		return plain;
	if (node_has_own_address(&node->id))
		return at(stand_in(&node->id.address), address->port);
	return at(plain.family == AF_INET ? stand_in(ip) : localhost, address->port);
}

static void plan_door(struct iw_listener *listener, struct cm_address address)
{
	for (unsigned i = 0; i < listener->count; i++)
		if (cm_address_same_host(&listener->doors[i].address, &address))
			return;
	listener->doors[listener->count++] = (struct door){
		.listener = listener,
		.address = address,
		.device = gid_is_loopback(&address.ip) ? 0 : listener->node->id.device.netdev,
	};
}

static void plan_wildcard(struct iw_listener *listener, uint16_t family)
{
	const struct node_identity *id = &listener->node->id;
	uint16_t port = listener->address.port;
	const struct cm_address localhost = at(gid_loopback(family == AF_INET), port);
	const struct cm_address own = at(id->address, port);

	plan_door(listener, iw_tcp_address(listener->node, &localhost));
	if (!id->device.netdev || id->device.netdev == LOOPBACK_IFINDEX)
		return;
	if (!node_has_own_address(id)) {
		/* Only if both are tied to a device may it share its port with the wildcard. */
		listener->doors[listener->count - 1].device = LOOPBACK_IFINDEX;
		plan_door(listener, at(cm_address_any(family).ip, port));
	} else if (own.family == family) {
		plan_door(listener, own);
	}
}

static void plan(struct iw_listener *listener, bool afonly)
{
	const struct cm_address *address = &listener->address;

	if (!cm_address_is_any(address)) {
		plan_door(listener, iw_tcp_address(listener->node, address));
		return;
	}
	if (!afonly)
		plan_wildcard(listener, address->family == AF_INET ? AF_INET6 : AF_INET);
	plan_wildcard(listener, address->family);
}

uint64_t iw_listener_locate(const struct iw_listener *listener, struct cm_address *tcp)
{
	for (unsigned i = 0; i < listener->count && gid_is_loopback(&tcp->ip); i++) {
		const struct cm_address *door = &listener->doors[i].address;

		if (door->family == tcp->family && gid_is_loopback(&door->ip))
			*tcp = *door;
	}
	return listener->owner;
}

static void admit(const struct iw_listener *listener, int fd, const struct cm_address *peer)
{
	struct iw_socket *socket = iw_socket_new(listener->node, fd, IW_RESPONDER);
	struct iw_line_end own = { .owner = listener->owner };

	if (!socket)
		return;
	if (iw_local_address(fd, &own.tcp) == 0) {
		own.shown = cm_address_is_any(&listener->address) ? own.tcp : listener->address;
		socket->line = iw_line_answer(listener->node, &own, peer);
	}
	if (socket->line) {
		struct iw_line_end *end = &socket->line->ends[IW_RESPONDER];

		socket->node = iw_adapter_at(listener->node, &end->shown);
		end->adapter_index = socket->node->id.device.index;
	}
	if (!socket->line || cable_is_pulled(socket->node) || iw_socket_enter(socket, IW_READING) ||
	    iw_cm_arrive(listener->id, socket, &socket->line->ends[IW_RESPONDER].shown,
			 &socket->line->ends[IW_INITIATOR].shown, &socket->conn))
		iw_socket_free(socket);
}

static void reopen(struct timer *timer)
{
	loop_change(&container_of(timer, struct door, pause)->watch, EPOLLIN);
}

/* The connection waits in the kernel meanwhile. */
static void make_room(struct door *door)
{
	if (iw_cm_shed(cm_station_of(door->listener->node)->core, 0))
		return;
	loop_change(&door->watch, 0);
	timer_start(&loop_timers, &door->pause, os_now_ns() + OUT_OF_DESCRIPTORS_PAUSE_NS);
}

/* Programs need the daemon's descriptors too, so strangers get only a share. */
static size_t descriptors_for_strangers(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 4 : SIZE_MAX;
}

static void door_ready(struct watch *watch, uint32_t events)
{
	struct door *door = container_of(watch, struct door, watch);

	(void)events;
	for (int i = 0; i < ARRIVALS_PER_TURN; i++) {
		struct sockaddr_in6 sockaddr;
		struct cm_address peer;
		socklen_t size = sizeof sockaddr;
		int fd = accept4(watch->fd, (struct sockaddr *)&sockaddr, &size,
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0) {
			if (i == 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS ||
				       errno == ENOMEM))
				make_room(door);
			return;
		}
		iw_cm_shed(cm_station_of(door->listener->node)->core, descriptors_for_strangers());
		if (!cables_are_all_pulled(door->listener->node) &&
		    cm_address_from_sockaddr(&peer, &sockaddr, size) == 0)
			admit(door->listener, fd, &peer);
		else
			os_close(fd);
	}
}

static int open_door(struct door *door)
{
	int fd = iw_offer_take(door->address.family);
	int error = MIN_OF(fd, 0);

	door->watch = (struct watch){ fd, door_ready };
	timer_init(&door->pause, reopen);
	if (!error && door->address.family == AF_INET6)
		error = iw_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, true);
	/* Its connections inherit this. */
	if (!error)
		error = iw_set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
	if (!error)
		error = iw_bind(fd, &door->address, door->device);
	if (!error && listen(fd, SOMAXCONN) < 0)
		error = -errno;
	if (!error)
		error = loop_watch(&door->watch, EPOLLIN);
	if (error)
		control_close_fd(&door->watch.fd);
	return error;
}

/* A wildcard does without the doors whose family or address the namespace lacks. */
static int open_doors(struct iw_listener *listener)
{
	unsigned planned = listener->count;
	int error = 0;

	listener->count = 0;
	for (unsigned i = 0; i < planned; i++) {
		struct door *door = &listener->doors[listener->count];

		*door = listener->doors[i];
		error = open_door(door);
		if (error && error != -EAFNOSUPPORT && error != -EADDRNOTAVAIL)
			return error;
		listener->count += !error;
	}
	return listener->count ? 0 : error;
}

int iw_listen(void *context, struct cm_id *id, bool afonly, struct iw_listener **created)
{
	struct iw_listener *listener = calloc(1, sizeof *listener);
	struct cm_id_status status;
	int error = 0;

	if (!listener)
		return -ENOMEM;
	cm_id_status(id, &status);
	listener->node = iw_adapter_at(((struct cm_station *)context)->node, &status.source);
	listener->id = id;
	listener->address = status.source;
	listener->owner = status.owner;
	plan(listener, afonly);
	if (iw_offer_round())
		error = open_doors(listener);
	else
		while (listener->count)
			error = iw_offer_ask(listener->doors[--listener->count].address.family);
	if (error)
		iw_unlisten(listener);
	else
		*created = listener;
	return error;
}

void iw_unlisten(struct iw_listener *listener)
{
	for (unsigned i = 0; i < listener->count; i++) {
		struct door *door = &listener->doors[i];

		timer_stop(&loop_timers, &door->pause);
		loop_unwatch(&door->watch);
		/* A child that the program forked at the wrong moment has the socket too. */
		shutdown(door->watch.fd, SHUT_RDWR);
		os_close(door->watch.fd);
	}
	free(listener);
}
