/* The RoCEv2 link: one process's port on the network, with a link for each host that it talks to.
 */
#pragma once

#include "link/udp_io.h"
#include "transport/hca.h"

struct udp_groups;
struct udp_link;

struct udp_port {
	struct hca *hca;
	int fd;
	bool has_queued;	  /* packets wait for udp_port_flush() */
	uint32_t one_sided_taken; /* packets that asked for no receive request */
	struct udp_link *links;
	struct list backlog; /* the links on which QPs wait */
	struct udp_sender *sender;
	struct udp_receiver *receiver;
	struct udp_recipient recipient;
	struct udp_groups *groups; /* NULL until one needs a socket of its own */
};

/* On success the port has taken `fd`, the bound socket of the adapter's slot. */
MUST_USE int udp_port_open(struct udp_port *port, struct hca *hca, int fd);
void udp_port_close(struct udp_port *port);
/* Closes the port under QPs that may still use it, as in a forked child. */
void udp_port_disown(struct udp_port *port);

static inline bool udp_port_is_open(const struct udp_port *port)
{
	return port->hca;
}

/* The link to a host or group, or NULL without memory or an open port. */
struct link *udp_link_to(struct udp_port *port, const struct gid *gid);
/* Frees the links that no QP is using. */
void udp_prune_links(struct udp_port *port);

/* Takes some packets, and lets waiting QPs send. Returns whether anything moved. */
bool udp_progress(struct udp_port *port);
/* Whether udp_progress() has something to send, for which no packet will wake us. */
bool udp_can_resume(const struct udp_port *port);

/* Makes sure that the port hears a multicast group. A port that is not open needs nothing. */
MUST_USE int udp_groups_join(struct udp_port *port, const struct gid *group);
void udp_groups_leave(struct udp_port *port, const struct gid *group);
void udp_groups_close(struct udp_port *port);
/* Takes some of what udp_progress() cannot hear. Gives what is readable while more waits, or -1. */
int udp_groups_take(struct udp_port *port);

static inline void udp_port_flush(struct udp_port *port)
{
	if (unlikely(port->has_queued))
		udp_flush(port->sender);
	port->has_queued = false;
}
