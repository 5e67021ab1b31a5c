/*
 * The IB CM's state machine, as data (IBTA volume 1, 12.9). The dispatcher, the every-cell test and
 * the diagrams in docs/connections.md all read it.
 */
#pragma once

#include "cm/ib_cm.h"

enum ib_cm_state {
	IB_CM_IDLE,
	IB_CM_REQ_SENT,
	IB_CM_MRA_REQ_RCVD,
	IB_CM_REP_RCVD,
	IB_CM_MRA_REP_SENT,
	IB_CM_REQ_RCVD,
	IB_CM_MRA_REQ_SENT,
	IB_CM_REP_SENT,
	IB_CM_MRA_REP_RCVD,
	IB_CM_ESTABLISHED,
	IB_CM_LAP_IDLE, /* established, and an alternate path has been offered or taken */
	IB_CM_LAP_SENT,
	IB_CM_MRA_LAP_RCVD,
	IB_CM_LAP_RCVD,
	IB_CM_MRA_LAP_SENT,
	IB_CM_DREQ_SENT,
	IB_CM_DREQ_RCVD,
	IB_CM_CLOSING, /* destroyed, with its DREQ still unanswered */
	IB_CM_TIMEWAIT,
	IB_CM_SIDR_REQ_SENT,
	IB_CM_SIDR_REQ_RCVD,
	IB_CM_STATES
};

enum ib_cm_input {
	/* From the owner. */
	IB_CM_ON_CONNECT,
	IB_CM_ON_RESOLVE,
	IB_CM_ON_DEFER,
	IB_CM_ON_ACCEPT,
	IB_CM_ON_ESTABLISH,
	IB_CM_ON_REJECT,
	IB_CM_ON_NOTIFY,
	IB_CM_ON_DISCONNECT,
	IB_CM_ON_OFFER_PATH,
	IB_CM_ON_ANSWER_PATH,
	IB_CM_ON_MIGRATE,
	IB_CM_ON_DESTROY,
	IB_CM_ON_FORGET,
	/* From the peer. */
	IB_CM_ON_REQ,
	IB_CM_ON_REQ_AGAIN,
	IB_CM_ON_REP,
	IB_CM_ON_REP_AGAIN,
	IB_CM_ON_RTU,
	IB_CM_ON_MRA_REQ,
	IB_CM_ON_MRA_REP,
	IB_CM_ON_MRA_LAP,
	IB_CM_ON_REJ,
	IB_CM_ON_REJ_STALE,
	IB_CM_ON_DREQ,
	IB_CM_ON_DREP,
	IB_CM_ON_LAP,
	IB_CM_ON_APR,
	IB_CM_ON_SIDR_REQ,
	IB_CM_ON_SIDR_REP,
	IB_CM_ON_QP_REUSED, /* the peer's QP has turned up in another connection's REQ or REP */
	/* From timers. */
	IB_CM_ON_TIMEOUT,
	IB_CM_ON_TIMEWAIT_END,
	IB_CM_INPUTS
};

/*
 * `mad` is the message received or, for a call, the owner's part of the message to send. An action
 * that fails must have changed nothing, and the state then stays.
 */
typedef int ib_cm_action(struct ib_cm_conn *conn, const struct cm_mad *mad);

struct ib_cm_cell {
	const char *action_name; /* NULL in an empty cell */
	ib_cm_action *action;
	enum ib_cm_state next;
	enum ib_cm_event event;
};

/* What a connection may keep in a state; the dispatcher takes the rest away on entry. */
enum ib_cm_trait {
	IB_CM_RETRIES = 1 << 0,	     /* a message that awaits its answer */
	IB_CM_CLAIMS_PEER = 1 << 1,  /* its entries under the peer's id and QP number */
	IB_CM_CAN_INIT_QP = 1 << 2,  /* attributes for INIT */
	IB_CM_CAN_READY_QP = 1 << 3, /* attributes for RTR and RTS */
	IB_CM_REARMS = 1 << 4,	     /* those for RTS load the alternate path */
};

struct ib_cm_state_info {
	const char *name;
	unsigned traits;
};

extern const struct ib_cm_cell ib_cm_table[IB_CM_STATES][IB_CM_INPUTS];
extern const struct ib_cm_state_info ib_cm_states[IB_CM_STATES];
extern const char *const ib_cm_input_names[IB_CM_INPUTS];
extern const char *const ib_cm_event_names[IB_CM_EVENTS];

static inline bool ib_cm_state_takes(enum ib_cm_state state, enum ib_cm_input input)
{
	return ib_cm_table[state][input].action_name;
}
