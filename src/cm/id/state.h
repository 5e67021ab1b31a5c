/*
 * An id, as the files of the rdma_cm layer share it.
 *
 * Addresses, ports, options, the backlog and the order of events are kept here and know nothing of
 * the wire. What does is behind `struct cm_protocol`.
 */
#pragma once

#include "cm/core.h"
#include "cm/ib_cm.h"
#include "cm/id.h"
#include "cm/iw_cm.h"
#include "cm/sa_client.h"

enum cm_id_state {
	CM_ID_IDLE,
	CM_ID_ADDR_BOUND,
	CM_ID_ADDR_QUERY,
	CM_ID_ADDR_RESOLVED,
	CM_ID_ROUTE_QUERY,
	CM_ID_ROUTE_RESOLVED,
	CM_ID_LISTEN,
	CM_ID_ARRIVING, /* a request that the host has yet to hear of */
	CM_ID_REQUEST,	/* one that has not been accepted */
	CM_ID_CONNECT,
	CM_ID_DISCONNECT,
	CM_ID_STATES
};

/* A port of one port space. The ids that are bound to it are its children. */
struct cm_port {
	struct object object;
	struct ref in_node;
	struct cm_entry entry;
	struct cm_node *node;
	uint32_t listeners;
	struct ib_cm_service *service; /* the IB CM's, while it has listeners */
};

struct cm_options {
	bool reuseaddr, afonly, afonly_set, ack_timeout_set;
	uint8_t tos, ack_timeout;
};

struct cm_id {
	struct object object; /* the parent of memberships, and of requests not yet fetched */
	struct ref in_node, in_port;
	struct ref lookup; /* on itself, while the host owes it a route */
	struct list link;
	struct cm_node *node;
	struct cm_id_params params;
	struct cm_options options;

	enum cm_id_state state;
	struct cm_adapter *adapter;
	struct cm_address source, destination;
	struct cm_path path;
	bool has_path, port_is_chosen;
	struct ib_cm_conn *conn; /* one of these two at most, by the node's protocol */
	struct iw_cm_conn *iw_conn;
	struct sa_query *path_query; /* in ROUTE_QUERY */
	struct list memberships;

	uint32_t backlog, waiting; /* a listener's */
	struct iw_listener *iw_listener;

	/* A request's, until it is fetched: first it holds its listener, then it is its child. */
	struct cm_id *listener;
	struct ref arrival, in_backlog;
	struct cm_conn_param request;
};

/*
 * A way to connect. Only `try_port`, `listen`, `unlisten`, `connect` and `qp_attr` meet an id with
 * no connection. `listen` and `unlisten` find the id not counted among its port's listeners.
 */
struct cm_protocol {
	bool runs_on_tcp; /* so it has no path records or multicast, and shares TCP's ports */
	/* Of one that does: -EADDRINUSE if a port that the node has free is taken in TCP. */
	int (*try_port)(const struct cm_id *id, uint16_t port);
	int (*listen)(struct cm_id *id);
	void (*unlisten)(struct cm_id *id);
	int (*connect)(struct cm_id *id, const struct cm_conn_param *param);
	int (*accept)(struct cm_id *id, const struct cm_conn_param *param);
	int (*reject)(struct cm_id *id, uint16_t reason, const void *private_data, size_t size);
	int (*disconnect)(struct cm_id *id);
	int (*notify)(struct cm_id *id, enum ibv_event_type event);
	void (*qp_attr)(const struct cm_id *id, enum ibv_qp_state state,
			struct ib_uverbs_qp_attr *attr);
	/* With a farewell, or as if the request had never come. */
	void (*close)(struct cm_id *id, bool farewell);
};

/* over_ib.c */

extern const struct cm_protocol cm_over_ib;

/* The id that owns a connection, or NULL. */
const struct cm_id *cm_id_of_owner(const struct ib_cm_owner *owner);

/* over_iw.c */

extern const struct cm_protocol cm_over_iw;

/* id.c */

static inline bool cm_id_has_conn(const struct cm_id *id)
{
	return id->conn || id->iw_conn;
}

static inline struct cm_id *cm_id_of(struct object *object)
{
	return container_of(object, struct cm_id, object);
}

/* Passes an event to the host, unless the id's state rules it out. */
void cm_id_raise(struct cm_id *id, const struct cm_event *event);

/* Destroys an id that the host does not know, and that has no requests. */
void cm_id_close(struct cm_id *id, bool farewell);
void cm_id_discard_all(struct cm_node *node);

/* port.c */

static inline struct cm_port *cm_id_port(const struct cm_id *id)
{
	return id->in_port.target ? container_of(id->in_port.target, struct cm_port, object) : NULL;
}

struct cm_port *cm_node_find_port(const struct cm_node *node, enum cm_port_space space,
				  uint16_t number);

/* Binds as cm_id_bind() does, knowing that the id will connect to id->destination. */
MUST_USE int cm_id_bind_port(struct cm_id *id);
void cm_id_unbind_port(struct cm_id *id);

/* Whether `id` could have its port to itself, as a listener must. */
MUST_USE int cm_id_check_exclusive(const struct cm_id *id);

/* listen.c */

enum cm_match { CM_MATCH_NOBODY, CM_MATCH_WRONG_ADDRESS, CM_MATCH_FOUND };

/* Looks for who listens on `adapter` for `local`; `listener` is the nearest miss, if any. */
enum cm_match cm_port_find_listener(const struct cm_port *port, const struct cm_adapter *adapter,
				    const struct cm_address *local, struct cm_id **listener);

/* A new id in the listener's backlog. The protocol fills it in, then announces it. */
MUST_USE int cm_id_create_request(struct cm_id *listener, struct cm_id **id);
void cm_id_finish_arrival(struct cm_id *id, int status);
void cm_id_leave_backlog(struct cm_id *id);

/* route.c */

/* Puts the id on the adapter that has its source address. */
void cm_id_take_adapter(struct cm_id *id, struct cm_adapter *adapter);

/* Asks the host. An id that is ARRIVING may be gone by the return. */
void cm_id_find_route(struct cm_id *id);

/* The path from id->path's source to `dgid`. */
struct cm_path cm_id_make_path(const struct cm_id *id, const struct gid *dgid);

/* Moves to ROUTE_RESOLVED, and says so. */
void cm_id_take_path(struct cm_id *id, const struct cm_path *path);

/* subnet.c */

static inline bool cm_id_is_native(const struct cm_id *id)
{
	return id->source.family == AF_IB;
}

/* The first adapter on a subnet that has this GID, or any GID if it is a wildcard. Or NULL. */
struct cm_adapter *cm_node_subnet_adapter(const struct cm_node *node, const struct gid *gid);
/* The port space in which an AF_IB address is to be bound, or -EINVAL. */
int cm_id_native_space(const struct cm_id *id, const struct cm_address *address);
/* What the host does for IP addresses. */
void cm_id_find_native_route(struct cm_id *id);

uint64_t cm_id_service_id(const struct cm_id *id);
uint32_t cm_id_qkey(const struct cm_id *id);
MUST_USE int cm_id_query_path(struct cm_id *id, uint32_t timeout_ms);
/* Fills in the record and the components. -EINVAL if the address is no group's. */
MUST_USE int cm_id_describe_join(const struct cm_id *id, const struct cm_address *group,
				 struct sa_join *join);

/* multicast.c */

void cm_id_leave_all(struct cm_id *id);
