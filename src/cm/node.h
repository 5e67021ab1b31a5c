/*
 * One node's connection manager, as its host sees it. The host is the daemon, or a simulator.
 *
 * The core does no I/O and reads no clock: memory, time, timers and a seed are handed in, and
 * everything that leaves does so through `struct cm_host`. One thread at a time uses a node.
 * Programs reach it by IP address and port (cm/id.h) or by service id (cm/ib_cm.h).
 *
 * Any call into the core, and any timer, may call the host back before it returns. A callback
 * must not call into the core, except for functions that take a const pointer, cm_id_set_context(),
 * and the answer to that very callback (cm_mad_sent(), cm_id_route_found()).
 */
#pragma once

#include "base/device_info.h"
#include "base/object.h"
#include "base/subnet_tables.h"
#include "base/timer.h"
#include "cm/address.h"
#include "wire/cm_mad.h"
#include "wire/mpa_frame.h"

struct cm_node;
struct cm_adapter;
struct cm_id;
struct cm_event;
struct cm_route_query;
struct iw_cm_host;
struct mad_send;

struct cm_memory {
	/* Zeroed memory, or NULL. Every failure is survived. */
	void *(*allocate)(const struct cm_memory *memory, size_t size);
	void (*release)(const struct cm_memory *memory, void *block);
};

/* calloc() and free(). */
extern const struct cm_memory cm_heap;

/* On InfiniBand, how a MAD goes to the other port or came from it. */
struct cm_local_route {
	uint16_t lid, pkey;
	uint16_t sl;
};

/* A MAD on its way between the QP 1 of two adapters, which may be the same one. */
struct cm_packet {
	struct gid source, destination;
	struct cm_local_route peer;
	uint8_t mad[MAD_SIZE];
};

/* One step of a connection's state machine, or a message that changed nothing and why. */
struct cm_trace {
	uint64_t owner;	       /* 0 if it concerns nobody */
	uint32_t local_id;     /* the communication id; 0 if there is no connection */
	const char *input;     /* "REQ", "accept", "timeout" */
	const char *from, *to; /* states; both NULL if there is no connection */
	const char *remark;    /* "duplicate", "stale", "backlog_full"; NULL for a plain step */
};

/* Each callback's first argument is cm_config.context. `trace` may be NULL. */
struct cm_host {
	uint64_t (*now_ns)(void *context);

	/*
	 * Puts a copy of `packet` on the wire; one that cannot be sent is simply lost. If it is for
	 * this node it must be queued, not handed back from inside the callback. Unless `send` is
	 * NULL the host owes one cm_mad_sent(send), inside the callback or at any later time.
	 * `owner` is that of the id or listener that it is sent for (even a destroyed one), or 0.
	 */
	void (*send_mad)(void *context, struct cm_adapter *adapter, const struct cm_packet *packet,
			 uint64_t owner, struct mad_send *send);

	/*
	 * Only for an adapter on a subnet. Sends a request to the port's manager, or loses it. An
	 * answer within `wait_ns` is for cm_adapter_receive_from_sa(), but not from inside the
	 * call.
	 */
	void (*send_to_sa)(void *context, struct cm_adapter *adapter, const uint8_t mad[MAD_SIZE],
			   uint64_t owner, uint64_t wait_ns);

	/*
	 * A local QP number is held from its first use in a REQ or REP until the timewait of the
	 * last connection that used it is over, and must not be given to a new QP meanwhile. The
	 * calls for one number alternate. It is whatever the program said: it may name no QP.
	 */
	void (*hold_qpn)(void *context, struct cm_adapter *adapter, uint32_t qpn, bool held);

	/* The adapter that a program binds to by naming this address, or NULL. Never a wildcard. */
	struct cm_adapter *(*find_adapter)(void *context, const struct cm_address *local);

	/* Optional: whether that binding leaves the id without an adapter, as a wildcard does. */
	bool (*binds_loosely)(void *context, const struct cm_address *local);

	/* The host owes one cm_id_route_found(id), at any time, even if `id` is destroyed first. */
	void (*find_route)(void *context, struct cm_id *id, const struct cm_route_query *query);

	/*
	 * A CONNECT_REQUEST, which brings the new `id`. If the host cannot take it, it returns a
	 * negative errno: `id` is then gone, and the peer's next retry gets another chance.
	 */
	int (*request)(void *context, struct cm_id *listener, struct cm_id *id,
		       const struct cm_event *event);

	/* Any other event. None comes for an id once cm_id_destroy() has been called on it. */
	void (*event)(void *context, struct cm_id *id, const struct cm_event *event);

	/* `id` is about to be destroyed with its listener or its node: forget it. */
	void (*discard)(void *context, struct cm_id *id);

	void (*trace)(void *context, const struct cm_trace *trace);
};

/* Whatever this points to outlives the node. */
struct cm_config {
	const struct cm_host *host;
	const struct iw_cm_host
		*iw_host; /* makes it an iWARP node, which sends no MAD: cm/iw_cm.h */
	void *context;
	const struct cm_memory *memory;
	struct timer_queue *timers;	  /* the host runs it; nodes may share one */
	struct object_registry *registry; /* its dying objects are there for status reports */
	uint64_t seed;	     /* for communication ids, PSNs and ports: a new one at every start */
	uint32_t speedup;    /* timers run this many times faster; 0 counts as 1 */
	uint8_t max_retries; /* of a message that gets no answer: 1 to 15, or 0 for 15 */
};

MUST_USE int cm_node_create(const struct cm_config *config, struct cm_node **node);

/*
 * Forgets everything, as a crash would: nothing is sent. Remaining ids are discarded and QP numbers
 * released. The host still owes its answers, and the last of them frees the node; from here on
 * the core uses only the memory and the registry.
 */
void cm_node_destroy(struct cm_node *node);

/* For timers started from now on. */
void cm_node_set_speedup(struct cm_node *node, uint32_t speedup);

/* `info` outlives the node, and its GIDs may change. The adapter goes with the node. */
MUST_USE int cm_adapter_create(struct cm_node *node, const struct device_info *info,
			       struct cm_adapter **adapter);
const struct device_info *cm_adapter_info(const struct cm_adapter *adapter);

/*
 * Puts a new adapter on an InfiniBand subnet. `port` outlives the node. `agent_id` is the high half
 * of the transaction ids of its SA client.
 */
void cm_adapter_set_port(struct cm_adapter *adapter, const struct port_table *port,
			 uint32_t agent_id);
/* `events` has bit N for each enum port_event N. */
void cm_adapter_port_changed(struct cm_adapter *adapter, unsigned events);
void cm_adapter_receive_from_sa(struct cm_adapter *adapter, const uint8_t mad[MAD_SIZE]);

/* Takes a packet whose MAD has `size` bytes. Anything may be in it. */
void cm_adapter_receive(struct cm_adapter *adapter, const struct cm_packet *packet, size_t size);

/* The owner of the connection or listener that `mad` would reach now, or 0. */
uint64_t cm_adapter_recipient(const struct cm_adapter *adapter, const struct cm_mad *mad);

/* The completion of one cm_host.send_mad(). */
void cm_mad_sent(struct mad_send *send);

/* Status. */

enum cm_counter {
	CM_COUNT_MALFORMED,	   /* short, or no CM message */
	CM_COUNT_UNEXPECTED,	   /* for no known connection, or for one in the wrong state */
	CM_COUNT_DUPLICATE,	   /* a copy of a message that has been dealt with */
	CM_COUNT_STALE,		   /* a REQ or REP for a QP that we thought connected */
	CM_COUNT_NO_LISTENER,	   /* a request for a service that nobody offers */
	CM_COUNT_REFUSED,	   /* a request with an unusable path, address or QP type */
	CM_COUNT_BACKLOG_FULL,	   /* a request that found no room */
	CM_COUNT_NO_MEMORY,	   /* a message dropped for want of it */
	CM_COUNT_RETRIES,	   /* transmissions after a message's first */
	CM_COUNT_TIMEOUTS,	   /* messages whose retries ran out */
	CM_COUNT_LATE_COMPLETIONS, /* of messages that no longer mattered */
	CM_COUNT_CROWDED_OUT,	   /* a TCP connection that was silent while too many others came */
	CM_COUNTERS
};

struct cm_counters {
	uint64_t sent[CM_MAD_KINDS], received[CM_MAD_KINDS];
	uint64_t frames_sent[MPA_KINDS], frames_received[MPA_KINDS];
	uint64_t of[CM_COUNTERS];
};

const struct cm_counters *cm_node_counters(const struct cm_node *node);

/* "backlog_full". */
const char *cm_counter_name(enum cm_counter counter);

/* A connection or SIDR exchange, from its first message until its timewait is over. */
struct cm_connection_status {
	uint64_t owner;
	const struct cm_adapter *adapter;
	const char *state; /* "ESTABLISHED", "TIMEWAIT" */
	bool active;	   /* this side sent the request */
	bool destroyed;	   /* by its owner */
	bool in_timewait;
	uint64_t timewait_left_ns;
	uint64_t service_id;
	uint32_t local_id, remote_id, local_qpn, remote_qpn;
	struct gid local_gid, remote_gid;
	const struct cm_id *id;	       /* NULL once destroyed, or if it was made by service id */
	const struct mpa_terms *terms; /* on iWARP, where there is no remote id or QP number */
};

void cm_node_each_connection(const struct cm_node *node,
			     void (*visit)(void *argument,
					   const struct cm_connection_status *status),
			     void *argument);

/* Whether cm_node_each_connection() would visit any. */
bool cm_node_has_connections(const struct cm_node *node);
