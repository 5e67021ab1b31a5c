/* The adapter's lock is held, so this makes system calls in a way that is no cancellation point. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"
#include "base/own_fd.h"
#include "link/tcp.h"

enum {
	LINKS_PER_TURN = 16,
	/* No network has segments this long. On loopback the MSS starts low and grows. */
	LOOPBACK_MSS = 16384,
};

static struct tcp_link *link_of(struct stream *stream)
{
	return container_of(stream, struct tcp_link, stream);
}

int tcp_port_open(struct tcp_port *port)
{
	int epoll = own_fd_adopt(epoll_create1(EPOLL_CLOEXEC));

	if (epoll < 0)
		return -errno;
	*port = (struct tcp_port){ .epoll = epoll, .space = calloc(1, sizeof *port->space) };
	list_init(&port->links);
	if (port->space)
		return 0;
	os_close(epoll);
	return -ENOMEM;
}

void tcp_port_close(struct tcp_port *port)
{
	if (!tcp_port_is_open(port))
		return;
	os_close(port->epoll);
	free(port->space);
	port->space = NULL;
}

void tcp_port_disown(struct tcp_port *port)
{
	if (!tcp_port_is_open(port))
		return;
	/* The parent has the same epoll instance, which must keep its sockets. */
	os_close(port->epoll);
	port->epoll = -1;
	list_for_each_safe(link, &port->links, struct tcp_link, in_port)
		qp_enter_error(link->stream.qp);
	tcp_port_close(port);
}

static int watch(struct tcp_link *link, int operation)
{
	/* A hang-up cannot be masked, but it can be reported only once. */
	struct epoll_event event = { .events = (link->paused ? EPOLLET : EPOLLIN) |
					       (link->wants_room ? EPOLLOUT : 0),
				     .data.ptr = link };

	if (event.events == link->watched)
		return 0;
	link->watched = event.events;
	return epoll_ctl(link->port->epoll, operation, link->fd, &event) ? -errno : 0;
}

/*
 * On a card a connection costs no descriptor. So once half of the program's are in use, a socket
 * moves past its soft limit, which is lifted for that moment. Gives the number that it has now.
 */
static int move_out_of_the_way(int fd)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) || (rlim_t)fd < limit.rlim_cur / 2 ||
	    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }))
		return fd;

	int moved = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, limit.rlim_cur);

	setrlimit(RLIMIT_NOFILE, &limit);
	if (moved < 0)
		return fd;
	os_close(fd);
	return own_fd_adopt(moved);
}

int tcp_link_open(struct tcp_link *link, struct tcp_port *port, int fd)
{
	*link = (struct tcp_link){ .stream.space = port->space,
				   .port = port,
				   .fd = move_out_of_the_way(own_fd_adopt(fd)) };

	int error = watch(link, EPOLL_CTL_ADD);

	if (error) {
		os_close(link->fd);
		return error;
	}
	list_append(&port->links, &link->in_port);
	port->link_count++;
	return 0;
}

void tcp_link_close(struct tcp_link *link)
{
	struct tcp_port *port = link->port;

	/* Closing would not do this, since the daemon has the socket too. */
	epoll_ctl(port->epoll, EPOLL_CTL_DEL, link->fd, NULL);
	os_close(link->fd);
	list_remove(&link->in_port);
	port->link_count--;
	if (port->serving == link)
		port->serving = NULL;
}

uint32_t tcp_link_mss(const struct tcp_link *link)
{
	int mss;
	socklen_t size = sizeof mss;

	if (getsockopt(link->fd, IPPROTO_TCP, TCP_MAXSEG, &mss, &size) || mss >= LOOPBACK_MSS)
		return FPDU_MAX_SIZE + FPDU_MARKER_INTERVAL;
	return (uint32_t)mss;
}

void tcp_link_pause(struct tcp_link *link, bool paused)
{
	link->paused = paused;
	watch(link, EPOLL_CTL_MOD);
}

void tcp_link_wait_for_room(struct stream *stream)
{
	link_of(stream)->wants_room = true;
	watch(link_of(stream), EPOLL_CTL_MOD);
}

ssize_t tcp_link_read(struct stream *stream, const struct iovec *parts, uint32_t count)
{
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = count };
	int fd = link_of(stream)->fd;
	long size = count == 1 ? syscall(SYS_recvfrom, fd, parts->iov_base, parts->iov_len,
					 MSG_DONTWAIT, NULL, NULL)
			       : syscall(SYS_recvmsg, fd, &message, MSG_DONTWAIT);

	return size < 0 ? -errno : size;
}

size_t tcp_link_write(struct stream *stream, const struct iovec *parts, uint32_t count)
{
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = count };
	int fd = link_of(stream)->fd, flags = MSG_DONTWAIT | MSG_NOSIGNAL;
	long size = count == 1 ? syscall(SYS_sendto, fd, parts->iov_base, parts->iov_len, flags,
					 NULL, 0)
			       : syscall(SYS_sendmsg, fd, &message, flags);

	/* Registered memory has been unmapped. Trying again would not help, so read() is told. */
	if (size < 0 && errno == EFAULT)
		shutdown(fd, SHUT_RDWR);
	return size < 0 ? 0 : (size_t)size;
}

static void serve(struct tcp_port *port, struct tcp_link *link, uint32_t events)
{
	port->serving = link;
	if (events & ~EPOLLOUT)
		stream_receive(&link->stream);
	if (port->serving && (events & EPOLLOUT)) {
		link->wants_room = false;
		stream_resume(&link->stream);
		if (port->serving)
			watch(link, EPOLL_CTL_MOD);
	}
	port->serving = NULL;
}

bool tcp_progress(struct tcp_port *port)
{
	struct epoll_event ready[LINKS_PER_TURN];
	long count = syscall(SYS_epoll_pwait, port->epoll, ready, LINKS_PER_TURN, 0, NULL, 0);

	for (long i = 0; i < count; i++)
		serve(port, ready[i].data.ptr, ready[i].events);
	return count > 0;
}
