/*
 * Multicast for a node that has one address of its interface. Its sockets are bound to that
 * address, so nothing sent to a group reaches them. A process therefore opens one more socket for
 * each group that it joins, bound to the group, which the members on other nodes of this host can
 * share.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"
#include "base/own_fd.h"
#include "link/udp.h"

enum { GROUPS_PER_TURN = 8 };

struct group_socket {
	struct list in_groups;
	struct gid group;
	int fd;
	struct udp_receiver *receiver;
};

struct udp_groups {
	int epoll;
	struct list sockets;
};

static bool hears_every_address(int fd)
{
	union udp_address local = { 0 };

	getsockname(fd, &local.any, &(socklen_t){ sizeof local });
	return local.any.sa_family == AF_INET ? local.ipv4.sin_addr.s_addr == INADDR_ANY
					      : IN6_IS_ADDR_UNSPECIFIED(&local.ipv6.sin6_addr);
}

static int create_groups(struct udp_port *port)
{
	struct udp_groups *groups = malloc(sizeof *groups);

	if (!groups)
		return -ENOMEM;
	groups->epoll = own_fd_adopt(epoll_create1(EPOLL_CLOEXEC));
	if (groups->epoll < 0) {
		free(groups);
		return -EMFILE;
	}
	list_init(&groups->sockets);
	port->groups = groups;
	return 0;
}

static int listen_to(int fd, const struct gid *group, uint32_t ifindex)
{
	union udp_address address;
	socklen_t size = udp_address_of(&address, udp_socket_family(fd), group, ifindex);

	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &ifindex, sizeof ifindex) < 0 ||
	    bind(fd, &address.any, size) < 0)
		return -errno;
	return udp_socket_set_membership(fd, group, ifindex, true);
}

static void discard(struct group_socket *socket)
{
	list_remove(&socket->in_groups);
	os_close(socket->fd);
	free(socket->receiver);
	free(socket);
}

static int add_socket(struct udp_port *port, const struct gid *group)
{
	struct hca *hca = port->hca;
	struct group_socket *socket = calloc(1, sizeof *socket);

	if (!socket)
		return -ENOMEM;
	list_append(&port->groups->sockets, &socket->in_groups);
	socket->group = *group;
	socket->fd = own_fd_adopt(udp_socket_create());

	int error = socket->fd < 0 ? socket->fd : listen_to(socket->fd, group, hca->info.netdev);

	if (!error && !(socket->receiver = udp_receiver_create(socket->fd, hca->slot, &hca->info,
							       hca_counters(hca))))
		error = -ENOMEM;
	if (!error && epoll_ctl(port->groups->epoll, EPOLL_CTL_ADD, socket->fd,
				&(struct epoll_event){ .events = EPOLLIN, .data.ptr = socket }) < 0)
		error = -errno;
	if (error)
		discard(socket);
	return error;
}

int udp_groups_join(struct udp_port *port, const struct gid *group)
{
	if (!udp_port_is_open(port) || hears_every_address(port->fd))
		return 0;

	int error = port->groups ? 0 : create_groups(port);

	return error ? error : add_socket(port, group);
}

void udp_groups_leave(struct udp_port *port, const struct gid *group)
{
	if (!port->groups)
		return;
	list_for_each_safe(socket, &port->groups->sockets, struct group_socket, in_groups) {
		if (gid_equal(&socket->group, group)) {
			/* Closing would not do this while a child that is being started has a copy.
			 */
			epoll_ctl(port->groups->epoll, EPOLL_CTL_DEL, socket->fd, NULL);
			discard(socket);
		}
	}
}

/* It leaves the epoll instance as it is, since a forked child shares that with its parent. */
void udp_groups_close(struct udp_port *port)
{
	if (!port->groups)
		return;
	list_for_each_safe(socket, &port->groups->sockets, struct group_socket, in_groups)
		discard(socket);
	os_close(port->groups->epoll);
	free(port->groups);
	port->groups = NULL;
}

int udp_groups_take(struct udp_port *port)
{
	struct epoll_event ready[GROUPS_PER_TURN];

	if (!port->groups)
		return -1;

	/* The raw call is not a cancellation point. */
	long count =
		syscall(SYS_epoll_pwait, port->groups->epoll, ready, GROUPS_PER_TURN, 0, NULL, 0);

	for (long i = 0; i < count; i++)
		udp_receive(((struct group_socket *)ready[i].data.ptr)->receiver, &port->recipient);
	return port->groups->epoll;
}
