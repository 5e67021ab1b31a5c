/*
 * One IP interface on an InfiniBand port, as its host sees it. The host is `nohca ipoib`, or a
 * simulator. On one side are Ethernet frames, to and from a kernel; on the other are datagrams,
 * connections and the SA.
 *
 * The core does no I/O and reads no clock. One thread at a time uses a port, and no callback may
 * call into it. Every call is allowed until ipoib_port_free(), and none starts anything after
 * ipoib_port_close().
 *
 * A path query, a membership and a connection are each named by a key that is never used again.
 * An answer for a key that has ended is ignored.
 */
#pragma once

#include "cm/node.h"
#include "ipoib/report.h"
#include "wire/resolution.h"
#include "wire/sa.h"

enum {
	ETHERNET_HEADER_SIZE = 2 * MAC_SIZE + 2,
	/* A message becomes a frame in place, so it needs this much room before it. */
	IPOIB_HEADROOM = ETHERNET_HEADER_SIZE - IPOIB_HEADER_SIZE,
};

struct ipoib_port;
struct ipoib_route;   /* the host's: where datagrams go */
struct ipoib_channel; /* the host's: a connection and its QP */

/* The first argument is ipoib_config.context. Whatever can fail gives 0 or a negative errno value.
 */
struct ipoib_host {
	uint64_t (*now_ns)(void *context);

	MUST_USE int (*deliver)(void *context, const uint8_t *frame, size_t size);
	/* The kernel may have joined or left a group: ipoib_port_set_groups() is due. */
	void (*check_groups)(void *context);
	/* The broadcast group has been joined, perhaps again. It gives the link its Q_Key and MTU.
	 */
	MUST_USE int (*link_up)(void *context, const struct member_record *broadcast);
	void (*link_down)(void *context);

	MUST_USE int (*query_path)(void *context, uint64_t key, const struct path_record *wanted,
				   uint64_t components);
	MUST_USE int (*join)(void *context, uint64_t key, const struct member_record *wanted,
			     uint64_t components);
	/* Cancels a query that has no answer yet, or leaves a group that has not failed. */
	void (*release)(void *context, uint64_t key);

	MUST_USE int (*route_to_port)(void *context, const struct path_record *path, uint32_t qpn,
				      struct ipoib_route **route);
	/* While it is open, a route that `receives` keeps the UD QP attached to its group. */
	MUST_USE int (*route_to_group)(void *context, const struct member_record *group,
				       bool receives, struct ipoib_route **route);
	void (*close_route)(void *context, struct ipoib_route *route);

	/* These send a REQ, a REP, the RTU, and a REJ that is the end of a request's key. */
	MUST_USE int (*connect)(void *context, uint64_t key, const struct path_record *path,
				uint64_t service_id, const uint8_t greeting[IPOIB_GREETING_SIZE],
				struct ipoib_channel **channel);
	MUST_USE int (*accept)(void *context, uint64_t key,
			       const uint8_t greeting[IPOIB_GREETING_SIZE],
			       struct ipoib_channel **channel);
	MUST_USE int (*establish)(void *context, struct ipoib_channel *channel);
	void (*reject)(void *context, uint64_t key);
	/* Ends the connection, in whatever state, and its key. */
	void (*close_channel)(void *context, struct ipoib_channel *channel);

	/* The message is the caller's again when these return. They fail if the send queue is full.
	 */
	MUST_USE int (*send_datagram)(void *context, struct ipoib_route *route,
				      const uint8_t *message, size_t size);
	MUST_USE int (*send)(void *context, struct ipoib_channel *channel, const uint8_t *message,
			     size_t size);
};

struct ipoib_config {
	const struct ipoib_host *host;
	void *context;
	const struct cm_memory *memory;
	struct timer_queue *timers;
	struct object_registry *objects;
	uint64_t seed;
	struct ipoib_address address; /* which also says whether the mode is connected */
	uint16_t pkey;
};

/* The Ethernet address that stands for a link address. It is the same on every node. */
void ipoib_mac_of(const struct ipoib_address *address, uint8_t mac[MAC_SIZE]);

/* It starts with its InfiniBand port down. */
MUST_USE int ipoib_port_create(const struct ipoib_config *config, struct ipoib_port **port);
/* Ends every query, membership and connection, and waits for nothing. */
void ipoib_port_close(struct ipoib_port *port);
/* It has been closed. */
void ipoib_port_free(struct ipoib_port *port);

/* Rewrites the counters, and whatever else has changed since the last call. */
void ipoib_port_report(struct ipoib_port *port, struct ipoib_report *report);
/* For a loss that only the host sees. */
void ipoib_port_count(struct ipoib_port *port, enum ipoib_counter counter);

/* From the kernel. The frame may be overwritten. */
void ipoib_transmit(struct ipoib_port *port, uint8_t *frame, size_t size);
/* All the IP multicast groups that the interface is in. */
void ipoib_port_set_groups(struct ipoib_port *port, const struct gid *groups, size_t count);
/* The interface has been given another Ethernet address than ipoib_mac_of() its own. */
void ipoib_port_set_mac(struct ipoib_port *port, const uint8_t mac[MAC_SIZE]);
/* Tells the link that an IP address is ours, so that nobody keeps an older QP number for it. */
void ipoib_announce(struct ipoib_port *port, const struct gid *ip, bool router);
/* Whether that announcement would only queue up behind other packets that wait for a join. */
bool ipoib_announcement_would_wait(struct ipoib_port *port, const struct gid *ip);

/* What has happened to the InfiniBand port, from the least upsetting to the most. */
enum ipoib_change {
	IPOIB_MANAGER_CHANGED, /* another manager, or one that has forgotten us */
	IPOIB_STATE_CHANGED,   /* it has been down, or has come up */
	IPOIB_ADDRESS_CHANGED, /* its LID, GID or P_Keys */
};

void ipoib_port_changed(struct ipoib_port *port, enum ipoib_change change, bool active,
			const struct gid *gid);

/* From the SA. NULL is a failure, or for a membership its loss. */
void ipoib_path_found(struct ipoib_port *port, uint64_t key, const struct path_record *path);
void ipoib_group_joined(struct ipoib_port *port, uint64_t key, const struct member_record *group);

/* From the CM. The key of a request is the host's choice, and has its top bit set. */
void ipoib_connection_requested(struct ipoib_port *port, uint64_t key, const struct gid *from,
				const uint8_t greeting[IPOIB_GREETING_SIZE]);
void ipoib_connection_replied(struct ipoib_port *port, uint64_t key,
			      const uint8_t greeting[IPOIB_GREETING_SIZE]);
/* It was refused, got no answer, was ended by the peer, or its QP failed. */
void ipoib_connection_ended(struct ipoib_port *port, uint64_t key);

struct ipoib_origin {
	uint32_t qpn;
	uint16_t lid;
	struct gid sgid, dgid; /* zeroes if the datagram had no GRH */
};

/* From the wire. The message, and IPOIB_HEADROOM bytes before it, may be overwritten. */
void ipoib_receive_datagram(struct ipoib_port *port, const struct ipoib_origin *origin,
			    uint8_t *message, size_t size);
void ipoib_receive(struct ipoib_port *port, uint64_t key, uint8_t *message, size_t size);
