/*
 * A connection, as the files of the IB CM share it.
 *
 * It is alive until its owner destroys it. Its timewait and its sends then keep it, dying, for as
 * long as they last. It can be found from the wire in every state but IDLE.
 */
#pragma once

#include "cm/ib/table.h"
#include "cm/mad_send.h"

enum {
	/* The timeout codes that Linux's rdma_cm uses. */
	IB_CM_RESPONSE_TIMEOUT = 20,
	IB_CM_MRA_TIMEOUT = 24,
	IB_CM_RETRY_COUNT_MAX = 7,
	IB_CM_24_BITS = 0xffffff,
	IB_CM_REJ_PRIVATE_SIZE = 148,
	/* Past this many, the oldest request that is over is forgotten early. */
	IB_CM_PAST_REQUESTS_MAX = 4096,
};

/*
 * A peer's (CA GUID, communication id). If it came in a REQ, it outlives the connection for as long
 * as the peer may be sending that REQ, so that no copy is ever taken for a new request.
 */
struct ib_cm_remote {
	struct cm_entry entry;
	struct cm_node *node;
	struct ib_cm_conn *conn; /* NULL once that is over */
	struct list past;
	struct timer expiry;
	uint64_t owner;
	uint64_t remember_ns; /* 0 forgets it with the connection */
	uint16_t rej_reason;  /* of the REJ that ended it from this side, or 0 */
	uint8_t rej_data[IB_CM_REJ_PRIVATE_SIZE];
};

struct ib_cm_qpn_hold {
	struct cm_entry entry;
	uint32_t users;
};

/* What the two sides have agreed, as our QP is to be told. */
struct ib_cm_qp {
	uint32_t local_qpn, remote_qpn;
	uint32_t rq_psn, sq_psn;
	uint8_t transport;
	uint8_t responder_resources, initiator_depth;
	uint8_t retry_count, rnr_retry_count;
	uint8_t ack_timeout;
};

struct ib_cm_conn {
	struct object object;
	struct ref in_adapter, in_timewait;
	struct list link;
	struct cm_node *node;
	struct cm_adapter *adapter;
	struct ib_cm_owner owner;

	enum ib_cm_state state;
	bool active, has_alternate;
	uint8_t max_retries;
	uint32_t local_id, remote_id;
	uint64_t service_id;
	uint64_t tid; /* of the request that our next answer belongs to */
	uint64_t resend_ns;
	struct mad_peer peer;
	struct cm_path path, alternate;
	struct ib_cm_qp qp;

	struct cm_entry by_local_id, by_remote_qpn, by_sidr_id;
	struct ib_cm_remote *remote;
	struct ib_cm_qpn_hold *qpn_hold;
	struct mad_send *current; /* the only send whose end matters */
	struct timer timewait;
	uint8_t answer_data[CM_MAD_PRIVATE_MAX]; /* of the last RTU or DREP, to repeat it */
};

struct ib_cm_service {
	struct object object;
	struct ref in_node;
	struct cm_entry entry;
	struct cm_node *node;
	ib_cm_screen *screen;
	void *context;
};

/* Linux's rounding of 4.096 us times 2^code: a power of two of milliseconds, at least one. */
static inline uint64_t ib_cm_time_ns(unsigned code)
{
	return NS_PER_MS << (MAX_OF(code, 8) - 8);
}

/* conn.c: its life, and the dispatcher. */

/* A connection in IDLE, which its creator must drive out of IDLE or destroy. */
MUST_USE int ib_cm_create(struct cm_adapter *adapter, const struct ib_cm_owner *owner,
			  const struct mad_peer *peer, struct ib_cm_conn **conn);

/* Runs a cell; -EINVAL if it is empty. The owner may have destroyed `conn` by the return. */
MUST_USE int ib_cm_step(struct ib_cm_conn *conn, enum ib_cm_input input, const struct cm_mad *mad);

/* The same, for an action that cannot fail; an empty cell does nothing. */
void ib_cm_step_if_able(struct ib_cm_conn *conn, enum ib_cm_input input, const struct cm_mad *mad);

/* An empty message of this connection, with its ids. */
struct cm_mad ib_cm_message(const struct ib_cm_conn *conn, enum cm_mad_kind kind);
void ib_cm_send_once(struct ib_cm_conn *conn, const struct cm_mad *mad);
/* Makes `mad` the current message, in place of any other. */
MUST_USE int ib_cm_send_retried(struct ib_cm_conn *conn, const struct cm_mad *mad);

void ib_cm_forget_all(struct cm_node *node);

/* claims.c: the entries that tell duplicate from stale, and the holds on our QP numbers. */

struct ib_cm_remote *ib_cm_find_remote(const struct cm_node *node, uint64_t guid, uint32_t id);
struct ib_cm_conn *ib_cm_find_remote_qp(const struct cm_node *node, const struct cm_mad_qp *qp);
struct cm_key ib_cm_sidr_key(const struct gid *source, uint32_t request_id);
MUST_USE int ib_cm_claim_peer(struct ib_cm_conn *conn, uint32_t id, const struct cm_mad_qp *qp);
void ib_cm_release_peer(struct ib_cm_conn *conn);
void ib_cm_forget_past_requests(struct cm_node *node);
MUST_USE int ib_cm_hold_qpn(struct ib_cm_conn *conn, uint32_t qpn);
void ib_cm_release_qpn(struct ib_cm_conn *conn);

/* path.c: paths on and off the wire. */

/* The code for a QP's ACK timeout: a round trip, and the time that the responder may take. */
uint8_t ib_cm_ack_timeout(uint8_t ack_delay, uint8_t packet_life_time);
struct cm_mad_path ib_cm_path_to_wire(const struct cm_path *path);
/* The receiver's view of a path whose GID is this adapter's. */
struct cm_path ib_cm_path_from_wire(const struct cm_adapter *adapter,
				    const struct cm_mad_path *wire, uint16_t pkey,
				    uint8_t mtu_code);

/* request.c: a REQ or SIDR_REQ that has arrived. */

void ib_cm_receive_req(struct cm_adapter *adapter, const struct mad_peer *peer,
		       const struct cm_mad *req);
void ib_cm_receive_sidr_req(struct cm_adapter *adapter, const struct mad_peer *peer,
			    const struct cm_mad *req);
uint64_t ib_cm_request_recipient(const struct cm_adapter *adapter, const struct cm_mad *request);

/* If the QP of this REQ or REP is another connection's, refuses the one and ends the other. */
bool ib_cm_refuse_if_stale(struct cm_adapter *adapter, const struct mad_peer *peer,
			   const struct cm_mad *mad, uint64_t owner);

/* An empty answer to a message that has no connection: its ids, mirrored. */
struct cm_mad ib_cm_mirror(const struct cm_mad *mad, enum cm_mad_kind kind);

/* The table's actions: setup.c, teardown.c and path.c. */

ib_cm_action ib_cm_send_req, ib_cm_take_req, ib_cm_send_rep, ib_cm_take_rep, ib_cm_send_rtu,
	ib_cm_repeat_rtu, ib_cm_send_mra, ib_cm_wait_longer, ib_cm_count_copy, ib_cm_send_sidr_req,
	ib_cm_take_sidr_req, ib_cm_send_sidr_rep;
ib_cm_action ib_cm_send_rej, ib_cm_give_up, ib_cm_refuse_sidr, ib_cm_forget_request,
	ib_cm_send_dreq, ib_cm_send_dreq_once, ib_cm_take_dreq, ib_cm_send_drep, ib_cm_answer_dreq;
ib_cm_action ib_cm_send_lap, ib_cm_take_lap, ib_cm_send_apr, ib_cm_take_apr, ib_cm_migrate;

/* `draft`, a call's message, with this connection's ids. */
struct cm_mad ib_cm_complete(const struct ib_cm_conn *conn, const struct cm_mad *draft,
			     enum cm_mad_kind kind);

/* A transaction id for a request of ours. Nothing is matched by it. */
static inline uint64_t ib_cm_new_tid(const struct ib_cm_conn *conn, enum cm_mad_kind kind)
{
	return (uint64_t)(kind + 1) << 32 | conn->local_id;
}
