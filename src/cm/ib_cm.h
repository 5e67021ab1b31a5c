/*
 * The InfiniBand connection manager, reached by service id. The rdma_cm layer is one of its users.
 *
 * A connection serves one attempt and belongs to its owner until ib_cm_destroy(). A call that the
 * state does not allow, or with more private data than its message holds, fails with -EINVAL; one
 * that starts retries may fail with -ENOMEM. A call that fails has changed nothing.
 */
#pragma once

#include <infiniband/verbs.h>

#include "cm/node.h"
#include "cm/path.h"

struct ib_cm_conn;
struct ib_cm_service;

enum ib_cm_event {
	IB_CM_EVENT_NONE,
	IB_CM_EVENT_REQUEST, /* a REQ or SIDR_REQ, on a new connection */
	IB_CM_EVENT_REPLY,
	IB_CM_EVENT_ESTABLISHED,
	IB_CM_EVENT_REJECTED,
	IB_CM_EVENT_UNREACHABLE, /* no answer to a REQ, REP or SIDR_REQ */
	IB_CM_EVENT_DISCONNECTED,
	IB_CM_EVENT_DREQ_UNANSWERED,
	IB_CM_EVENT_TIMEWAIT_EXIT,
	IB_CM_EVENT_RESOLVED, /* a SIDR_REP, whatever its status */
	IB_CM_EVENT_PATH_OFFERED,
	IB_CM_EVENT_PATH_ANSWERED,
	IB_CM_EVENT_LAP_UNANSWERED,
	IB_CM_EVENTS
};

struct ib_cm_owner {
	/*
	 * Called once the connection is in its new state. It may make any call on the connection,
	 * destroy included. `mad` is the message that caused the event, or NULL.
	 */
	void (*handle)(void *context, struct ib_cm_conn *conn, enum ib_cm_event event,
		       const struct cm_mad *mad);
	void *context;
	uint64_t tag; /* the `owner` of its packets and traces */
};

struct ib_cm_data {
	const void *bytes;
	size_t size;
};

#define IB_CM_NO_DATA ((struct ib_cm_data){ NULL, 0 })

/* This side's QP, for a REQ, a REP or a SIDR_REP. */
struct ib_cm_offer {
	uint32_t qpn, qkey;
	uint32_t ece_vendor_id, ece_options;
	uint8_t responder_resources, initiator_depth, rnr_retry_count;
	bool flow_control, srq;
	struct ib_cm_data data;
};

struct ib_cm_request {
	struct cm_adapter *adapter;
	uint64_t service_id;
	const struct cm_path *path, *alternate; /* the second may be NULL */
	enum ibv_qp_type qp_type;		/* UD asks for the peer's QP with SIDR */
	uint8_t retry_count;
	struct ib_cm_offer offer;
};

enum ib_cm_verdict {
	IB_CM_ADMIT,
	IB_CM_BUSY,	 /* a REQ is dropped, so that its retry gets another chance */
	IB_CM_REFUSE,	 /* REJ 28 */
	IB_CM_NOT_HEARD, /* REJ 8 */
};

/*
 * Judges a new REQ or SIDR_REQ before any memory is spent on it, and names the owner who is to get
 * IB_CM_EVENT_REQUEST. It changes nothing, for it may be asked twice.
 */
typedef enum ib_cm_verdict ib_cm_screen(void *context, const struct cm_adapter *adapter,
					const struct cm_mad *request, struct ib_cm_owner *owner);

/* Listens on every adapter of the node. Fails with -EADDRINUSE if the service id is taken. */
MUST_USE int ib_cm_listen(struct cm_node *node, uint64_t service_id, ib_cm_screen *screen,
			  void *context, struct ib_cm_service **service);
void ib_cm_unlisten(struct ib_cm_service *service);

MUST_USE int ib_cm_connect(const struct ib_cm_request *request, const struct ib_cm_owner *owner,
			   struct ib_cm_conn **conn);

/* The answer to a REQ, REP or LAP may take a while: copies of it are to get an MRA. */
MUST_USE int ib_cm_defer(struct ib_cm_conn *conn);

/* Sends the REP or SIDR_REP. */
MUST_USE int ib_cm_accept(struct ib_cm_conn *conn, const struct ib_cm_offer *offer);

/* Sends the RTU. */
MUST_USE int ib_cm_establish(struct ib_cm_conn *conn, struct ib_cm_data data);

/* Sends a REJ, or a SIDR_REP that refuses. */
MUST_USE int ib_cm_reject(struct ib_cm_conn *conn, uint16_t reason, struct ib_cm_data data);

/* Sends a DREQ, or the DREP that is owed. */
MUST_USE int ib_cm_disconnect(struct ib_cm_conn *conn, struct ib_cm_data data);

bool ib_cm_owes_rtu(const struct ib_cm_conn *conn);
bool ib_cm_may_disconnect(const struct ib_cm_conn *conn);

/* Takes IBV_EVENT_COMM_EST (-EISCONN if that is no news) and IBV_EVENT_PATH_MIG. */
MUST_USE int ib_cm_notify(struct ib_cm_conn *conn, enum ibv_event_type event);

/* Send the LAP (-EOPNOTSUPP on RoCE) and the APR. */
MUST_USE int ib_cm_offer_path(struct ib_cm_conn *conn, const struct cm_path *alternate,
			      struct ib_cm_data data);
MUST_USE int ib_cm_answer_path(struct ib_cm_conn *conn, enum cm_apr_status status,
			       struct ib_cm_data data);

/* Says the farewell that the state calls for and returns. No event follows. */
void ib_cm_destroy(struct ib_cm_conn *conn);

/* Destroys a request as if it had never come, so that its retry gets another chance. */
void ib_cm_abandon(struct ib_cm_conn *conn);

void ib_cm_set_context(struct ib_cm_conn *conn, void *context);
struct cm_adapter *ib_cm_adapter(const struct ib_cm_conn *conn);
const struct cm_path *ib_cm_path(const struct ib_cm_conn *conn);

/* What takes an RC or UC QP to INIT, RTR or RTS; a mask of 0 if the state does not know that. */
void ib_cm_qp_attr(const struct ib_cm_conn *conn, enum ibv_qp_state state,
		   struct ib_uverbs_qp_attr *attr);

/* The address vector that follows `path`. */
struct ib_uverbs_ah_attr ib_cm_ah_attr(const struct cm_path *path);
