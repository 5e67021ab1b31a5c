/*
 * The rdma_cm layer: ids, addressed by IP address and port, as Linux offers them to librdmacm.
 *
 * Events are pushed to the host as they happen, often from inside the call that causes them.
 * Channels, queues and migration are the host's. So a program may act on a state that an event
 * still on its way has made obsolete: every call here is safe in every state, and fails with the
 * errno that Linux gives there (-EINVAL, unless the comment names another).
 *
 * Every struct in this file, except the route query and answer, is plain data that can be copied
 * to another process.
 */
#pragma once

#include <infiniband/verbs.h>

#include "cm/node.h"
#include "cm/path.h"
#include "wire/cm_ip.h"

enum {
	CM_BACKLOG_MAX = 1024,
	CM_PRIVATE_MAX = UINT8_MAX, /* what rdma_cm can count, and all of it fits in an MPA frame */
	CM_UDP_QKEY = 0x01234567,
};

/* The numbers are those of Linux's interface. */
enum cm_event_type {
	CM_EVENT_ADDR_RESOLVED = 0,
	CM_EVENT_ADDR_ERROR = 1,
	CM_EVENT_ROUTE_RESOLVED = 2,
	CM_EVENT_ROUTE_ERROR = 3,
	CM_EVENT_CONNECT_REQUEST = 4,
	CM_EVENT_CONNECT_RESPONSE = 5, /* librdmacm readies the QP, if any, and says ESTABLISHED */
	CM_EVENT_CONNECT_ERROR = 6,
	CM_EVENT_UNREACHABLE = 7,
	CM_EVENT_REJECTED = 8,
	CM_EVENT_ESTABLISHED = 9,
	CM_EVENT_DISCONNECTED = 10,
	CM_EVENT_MULTICAST_JOIN = 12,
	CM_EVENT_MULTICAST_ERROR = 13,
	CM_EVENT_TIMEWAIT_EXIT = 15,
};

/* In a call, this side's values. In an event, the peer's, turned into the receiver's view. */
struct cm_conn_param {
	uint32_t qp_num;
	uint32_t ece_vendor_id, ece_options;
	uint8_t responder_resources, initiator_depth;
	uint8_t flow_control, retry_count, rnr_retry_count, srq;
	uint8_t private_data_len; /* more than the message holds is -EINVAL, and none is read */
	uint8_t private_data[CM_PRIVATE_MAX];
};

struct cm_event {
	enum cm_event_type type;
	int32_t status; /* 0, a negative errno, a REJ's reason or a SIDR_REP's status */
	struct cm_conn_param param;
	/* With param.qp_num, where to send datagrams: for ESTABLISHED on a UD id, and a join. */
	uint32_t qkey;
	struct ib_uverbs_ah_attr ah_attr;
	uint32_t membership; /* MULTICAST_JOIN and _ERROR: the handle given to cm_id_join() */
};

/* The call that would succeed, given memory, even if it crosses a message from the peer. */
enum cm_sure_call { CM_SURE_OF_NOTHING, CM_SURE_TO_ESTABLISH, CM_SURE_TO_DISCONNECT };

/* What a program may ask about an id. It changes only in a call on the id or with an event. */
struct cm_snapshot {
	struct cm_address source, destination;
	uint64_t guid; /* of the adapter; 0 while the id has none */
	uint32_t adapter_index;
	uint8_t sure; /* enum cm_sure_call */
	bool has_path;
	struct cm_path path; /* even without one, its GIDs and P_Key are filled in when known */
	/* By IBV_QPS_INIT, _RTR and _RTS. A qp_attr_mask of 0 means that asking gives EINVAL. */
	struct ib_uverbs_qp_attr init, rtr, rts;
};

struct cm_id_params {
	enum cm_port_space space;
	enum ibv_qp_type qp_type; /* RC, UC or UD; read only for CM_SPACE_IB */
	uint64_t owner;		  /* tags its packets and traces; a request gets its listener's */
	void *context;		  /* the host's; a request starts with NULL */
	bool privileged;	  /* may bind a port below 1024 */
	bool v6_only;		  /* the system's default for CM_OPTION_AFONLY on IPv6 */
	struct mpa_wishes mpa;	  /* on iWARP; a request gets its listener's */
};

MUST_USE int cm_id_create(struct cm_node *node, const struct cm_id_params *params,
			  struct cm_id **id);

/*
 * Says the farewell that the state calls for, frees the port and returns; process death is the
 * same. Requests that a listener has not had fetched are discarded and refused.
 */
void cm_id_destroy(struct cm_id *id);

void *cm_id_context(const struct cm_id *id);
void cm_id_set_context(struct cm_id *id, void *context);
void cm_id_snapshot(const struct cm_id *id, struct cm_snapshot *snapshot);

/* The numbers are those of Linux's RDMA_OPTION_ID level. */
enum cm_option { CM_OPTION_TOS, CM_OPTION_REUSEADDR, CM_OPTION_AFONLY, CM_OPTION_ACK_TIMEOUT };

/* -ENOSYS for an unknown option. */
MUST_USE int cm_id_set_option(struct cm_id *id, enum cm_option option, int value);

/* Also -EAFNOSUPPORT, -EACCES, -EADDRINUSE, and -EADDRNOTAVAIL, as for a foreign address. */
MUST_USE int cm_id_bind(struct cm_id *id, const struct cm_address *address);

/* Binds first if need be, to `source` unless that is AF_UNSPEC. ADDR_RESOLVED or ADDR_ERROR. */
MUST_USE int cm_id_resolve_addr(struct cm_id *id, const struct cm_address *source,
				const struct cm_address *destination);

/* ROUTE_RESOLVED follows either of these. On a subnet the first asks the SA: ROUTE_ERROR may. */
MUST_USE int cm_id_resolve_route(struct cm_id *id, uint32_t timeout_ms);
MUST_USE int cm_id_set_path(struct cm_id *id, const struct cm_path *path);

/* The backlog counts requests not yet fetched. Out of range, it is CM_BACKLOG_MAX. */
MUST_USE int cm_id_listen(struct cm_id *id, int backlog);

/*
 * The program has read this id's CONNECT_REQUEST: the id leaves the backlog and outlives its
 * listener. Accepting or rejecting says so too, and saying it twice does nothing.
 */
void cm_id_fetched(struct cm_id *id);

/* On iWARP this and cm_id_accept() give -EINPROGRESS, and end in iw_cm_host.finish_call(). */
MUST_USE int cm_id_connect(struct cm_id *id, const struct cm_conn_param *param);

/*
 * Answers a request or, with `param` NULL, a CONNECT_RESPONSE (which sends the RTU and raises no
 * event). A failure also refuses the peer. A request's id gets no events until it is accepted.
 */
MUST_USE int cm_id_accept(struct cm_id *id, const struct cm_conn_param *param);

/* `reason` is CM_REJ_CONSUMER, CM_REJ_VENDOR_OPTION, or 0 for the first. */
MUST_USE int cm_id_reject(struct cm_id *id, unsigned reason, const void *private_data, size_t size);

/* Sends a DREQ, or the DREP that is owed, or nothing. */
MUST_USE int cm_id_disconnect(struct cm_id *id);

/* rdma_notify(). -EISCONN for IBV_EVENT_COMM_EST on a connection that is established. */
MUST_USE int cm_id_notify(struct cm_id *id, enum ibv_event_type event);

/*
 * MULTICAST_JOIN follows. The caller picks `membership`, unique among this id's.
 * -ENOSYS on iWARP. On a subnet MULTICAST_ERROR may come in its place or after it, and the
 * membership must still be left.
 */
MUST_USE int cm_id_join(struct cm_id *id, const struct cm_address *group, uint32_t membership,
			bool send_only);
/* -ENOENT if there is none. Destroying the id leaves every group. */
MUST_USE int cm_id_leave(struct cm_id *id, uint32_t membership);

/* Valid during cm_host.find_route(). */
struct cm_route_query {
	struct cm_address source;      /* ours; a wildcard leaves the choice to the host */
	struct cm_address destination; /* a wildcard means this node */
	struct cm_adapter *adapter;    /* NULL leaves the choice to the host */
	/*
	 * A request from `destination` has named `source`, and brought its own path. The question
	 * is only whether to serve it: is that address this node's, and may we talk to that peer?
	 */
	bool incoming;
};

struct cm_route_answer {
	struct cm_adapter *adapter;
	struct gid source, destination; /* the IP addresses, with the wildcards decided */
	struct gid dgid;		/* where packets go */
	uint8_t sgid_index;
	uint8_t mtu_code; /* the most that the way or the peer allows, or 0 if that is not known */
};

/* `status` is 0 or ADDR_ERROR's negative errno. Only a found outgoing route needs `answer`. */
void cm_id_route_found(struct cm_id *id, int status, const struct cm_route_answer *answer);

/* Status. */

struct cm_id_status {
	const struct cm_id *id;
	uint64_t owner;
	const char *state; /* "LISTEN", "CONNECT" */
	enum cm_port_space space;
	struct cm_address source, destination;
	bool listening;
	uint32_t backlog, waiting;
};

void cm_id_status(const struct cm_id *id, struct cm_id_status *status);
void cm_node_each_id(const struct cm_node *node,
		     void (*visit)(void *argument, const struct cm_id_status *status),
		     void *argument);

/* Whether an id listens on that port, in any port space. */
bool cm_node_listens_on(const struct cm_node *node, uint16_t port);

/* Whether an id has that port in the TCP port space. */
bool cm_node_binds(const struct cm_node *node, uint16_t port);

/* "CONNECT_REQUEST". */
const char *cm_event_name(enum cm_event_type type);
