/*
 * The objects of a port. Neighbours and groups are its children, and connections a neighbour's. A
 * path query ends with its neighbour and a join with its group. So the one thing that keeps a
 * closing port from starting anything is that a dying object takes no children.
 */
#pragma once

#include "cm/index.h"
#include "ipoib/port.h"

/* A copy of a message that waits for a path, a connection or a join. */
struct waiting_message {
	struct list link;
	size_t size;
	uint8_t bytes[];
};

struct message_queue {
	struct list messages;
	uint32_t count, bytes;
};

/* As on Linux, a connection carries data one way, from the side that asked for it. */
struct connection {
	struct object object;
	struct ref in_neighbour;
	struct cm_entry by_key;
	struct neighbour *neighbour;
	struct ipoib_channel *channel;
	uint32_t mtu;		 /* of an outbound one; 0 until its REP */
	struct timer impatience; /* see connection_hurry() */
};

struct neighbour {
	struct object object;
	struct ref in_port;
	struct ipoib_port *port;
	struct list in_use_order;
	struct cm_entry by_mac, by_query;
	struct ipoib_address address;
	uint8_t mac[MAC_SIZE];
	struct path_record path;   /* valid while there is a route */
	struct ipoib_route *route; /* NULL until the SA has answered */
	struct connection *outbound, *inbound;
	struct connection *newcomer; /* a second inbound one, on which nothing has come yet */
	/* Resolution waits for the path alone. Data may also wait for the connection. */
	struct message_queue resolution, data;
};

struct group {
	struct object object;
	struct ref in_port;
	struct ipoib_port *port;
	struct list in_use_order;
	struct cm_entry by_mgid, by_key;
	struct gid mgid;
	bool member; /* else it is joined only to send */
	bool listed; /* by ipoib_port_set_groups(), while that runs */
	bool used;   /* during this period of `idleness` */
	uint16_t mlid;
	struct ipoib_route *route; /* NULL until it is joined */
	struct message_queue waiting;
	struct timer retry, idleness;
	uint32_t failures;
};

struct ipoib_port {
	struct object object;
	struct ref by_host;
	struct ipoib_config config;
	uint8_t mac[MAC_SIZE];
	bool active; /* the InfiniBand port is */
	bool carrier;
	bool changed;		   /* since the last report */
	struct member_record link; /* the broadcast group's, while there is a carrier */
	uint32_t datagram_mtu;
	struct group *broadcast;	/* NULL once the port is closed */
	struct list neighbours, groups; /* the least recently used first */
	uint32_t neighbour_count, group_count;
	struct cm_index neighbours_by_mac, queries, connections, groups_by_mgid, memberships;
	uint64_t last_key;
	uint64_t counters[IPOIB_COUNTER_COUNT];
};

/* CALL_HOST(port, join, key, ...) */
#define CALL_HOST(port, name, ...)                                                                 \
	((port)->config.host->name((port)->config.context, ##__VA_ARGS__))

static inline void *port_allocate(struct ipoib_port *port, size_t size)
{
	return port->config.memory->allocate(port->config.memory, size);
}

static inline void port_release(struct ipoib_port *port, void *block)
{
	port->config.memory->release(port->config.memory, block);
}

static inline uint64_t key_of(const struct cm_entry *entry)
{
	return entry->key.words[0];
}

/* port.c */
/* Files `entry` under a new key. */
MUST_USE int port_issue_key(struct ipoib_port *port, struct cm_index *index,
			    struct cm_entry *entry);
void port_start_timer(struct ipoib_port *port, struct timer *timer, uint64_t delay_ns);
MUST_USE int port_gain_carrier(struct ipoib_port *port, const struct member_record *broadcast);
void port_lose_carrier(struct ipoib_port *port);

/* queue.c. A message that is not added or sent is counted as dropped. */
void queue_init(struct message_queue *queue);
void queue_add(struct ipoib_port *port, struct message_queue *queue, const uint8_t *message,
	       size_t size);
/* The oldest message, which the caller releases, or NULL. */
struct waiting_message *queue_take(struct message_queue *queue);
void queue_drop(struct ipoib_port *port, struct message_queue *queue, enum ipoib_counter why);
void queue_send_datagrams(struct ipoib_port *port, struct message_queue *queue,
			  struct ipoib_route *route);

/* transmit.c. Both answer a message that is too big. */
void transmit_datagram(struct ipoib_port *port, struct ipoib_route *route, const uint8_t *message,
		       size_t size);
void transmit_connected(struct connection *connection, const uint8_t *message, size_t size);

/* receive.c */
void receive_too_big(struct ipoib_port *port, const uint8_t *message, size_t size, uint32_t mtu);

/* neighbour.c */
struct neighbour *neighbour_find(const struct ipoib_port *port, const uint8_t mac[MAC_SIZE]);
/* Finds or makes the neighbour, perhaps in the place of another. NULL if it cannot. */
struct neighbour *neighbour_learn(struct ipoib_port *port, const struct ipoib_address *address);
/* It has just sent ARP or neighbour discovery, from this LID. */
void neighbour_heard(struct neighbour *neighbour, uint16_t lid);
void neighbour_send_resolution(struct neighbour *neighbour, const uint8_t *message, size_t size);
void neighbour_send_data(struct neighbour *neighbour, const uint8_t *message, size_t size);
/* Sends what can go now, and starts whatever the rest is waiting for. */
void neighbour_resume(struct neighbour *neighbour);
void neighbour_forget_path(struct neighbour *neighbour);
/* Also ends the outbound connection, and drops what waits. */
void neighbour_reset(struct neighbour *neighbour, enum ipoib_counter why);
void neighbour_destroy(struct neighbour *neighbour);

/* connection.c */
MUST_USE int connection_open(struct neighbour *neighbour);
void connection_hurry(struct connection *connection);
/* Does nothing to NULL. */
void connection_destroy(struct connection *connection);
void connections_end_inbound(struct neighbour *neighbour);

/* group.c */
MUST_USE int groups_create_broadcast(struct ipoib_port *port);
/* Leaves every group but the broadcast group. Only those that the kernel is in are remembered. */
void groups_leave(struct ipoib_port *port, enum ipoib_counter why);
/* Leaves every group. On an active port it joins the broadcast group anew, and then the others. */
void groups_rejoin(struct ipoib_port *port);
bool group_has_waiting(struct ipoib_port *port, const struct gid *mgid);
void group_send(struct ipoib_port *port, const struct gid *mgid, const uint8_t *message,
		size_t size);
void group_destroy(struct group *group, enum ipoib_counter why);
