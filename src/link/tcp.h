/*
 * The iWARP link: one process's TCP connections, each of which carries one QP's stream. One epoll
 * descriptor stands for them all, so an idle connection costs no time.
 */
#pragma once

#include "transport/rdmap/stream.h"

struct tcp_link {
	struct stream stream;
	struct tcp_port *port;
	int fd;
	bool wants_room, paused;
	uint32_t watched; /* the events that epoll has been asked for */
	struct list in_port;
};

struct tcp_port {
	struct stream_space *space; /* NULL while the port is closed */
	int epoll;
	uint32_t link_count;
	struct list links;
	struct tcp_link *serving; /* until it is closed */
};

MUST_USE int tcp_port_open(struct tcp_port *port);
/* It has no links. */
void tcp_port_close(struct tcp_port *port);
/* In a forked child: ends every stream, and leaves the parent's connections as they are. */
void tcp_port_disown(struct tcp_port *port);

static inline bool tcp_port_is_open(const struct tcp_port *port)
{
	return port->space;
}

/* Serves some of the links that are ready. Returns whether any was. */
bool tcp_progress(struct tcp_port *port);

/* Takes `fd`, a connected socket, even if it fails. Its owner starts the stream. */
MUST_USE int tcp_link_open(struct tcp_link *link, struct tcp_port *port, int fd);
void tcp_link_close(struct tcp_link *link);

/* The most that one TCP segment carries. */
uint32_t tcp_link_mss(const struct tcp_link *link);

/* While a link is paused, bytes that wait in its socket do not make it ready. */
void tcp_link_pause(struct tcp_link *link, bool paused);

/* For the stream_ops of a link's stream. */
ssize_t tcp_link_read(struct stream *stream, const struct iovec *parts, uint32_t count);
size_t tcp_link_write(struct stream *stream, const struct iovec *parts, uint32_t count);
void tcp_link_wait_for_room(struct stream *stream);
