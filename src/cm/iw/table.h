/*
 * The iWARP CM's state machine, as data. The dispatcher, the every-cell test and the diagrams in
 * docs/iwarp.md all read it.
 */
#pragma once

#include "cm/iw_cm.h"

enum iw_cm_state {
	IW_CM_IDLE,
	/* Active. */
	IW_CM_CONNECTING,
	IW_CM_AWAIT_REP,
	IW_CM_STARTING,
	IW_CM_TERMINATING, /* the adapter tells the peer that its reply will not do */
	/* Passive. */
	IW_CM_AWAIT_REQ,
	IW_CM_REQ_RCVD,
	IW_CM_ABANDONED, /* the peer has left, and the program has yet to decide */
	IW_CM_ACCEPTING,
	IW_CM_HANDING_OVER,
	IW_CM_AWAIT_RTR,
	IW_CM_REJECTING,
	/* Both. */
	IW_CM_ESTABLISHED,
	IW_CM_CLOSING,
	IW_CM_CLOSED,
	IW_CM_STATES
};

enum iw_cm_input {
	/* From the owner. */
	IW_CM_ON_CONNECT,
	IW_CM_ON_ACCEPT,
	IW_CM_ON_REJECT,
	IW_CM_ON_DISCONNECT,
	IW_CM_ON_DESTROY,
	IW_CM_ON_FORGET,
	/* From the socket. */
	IW_CM_ON_ARRIVAL,
	IW_CM_ON_CONNECTED,
	IW_CM_ON_REFUSED,
	IW_CM_ON_REQ,
	IW_CM_ON_REP,
	IW_CM_ON_REP_REJECT,
	IW_CM_ON_REP_MISMATCH, /* it accepts, on terms that we cannot meet */
	IW_CM_ON_RUBBISH,
	IW_CM_ON_SENT,
	IW_CM_ON_CLOSE,
	IW_CM_ON_RESET,
	/* From the adapter. */
	IW_CM_ON_STARTED,
	IW_CM_ON_STARTED_P2P, /* and an RTR is due */
	IW_CM_ON_RTR,
	IW_CM_ON_ENDED,
	/* From the timer. */
	IW_CM_ON_TIMEOUT,
	IW_CM_INPUTS
};

/* What the owner is told after a step, in this order. */
enum iw_cm_telling {
	IW_CM_TELL_RETURN = 1 << 0, /* the connect or accept under way returns */
	IW_CM_TELL_CONNECT_REQUEST = 1 << 1,
	IW_CM_TELL_REJECTED = 1 << 2,
	IW_CM_TELL_UNREACHABLE = 1 << 3,
	IW_CM_TELL_CONNECT_ERROR = 1 << 4,
	IW_CM_TELL_ESTABLISHED = 1 << 5,
	IW_CM_TELL_DISCONNECTED = 1 << 6,
	IW_CM_TELLINGS = 7
};

/* What comes with an input. */
struct iw_cm_cause {
	const struct cm_conn_param *param; /* of a call */
	int error;			   /* of REFUSED */
};

/* An action that fails must have changed nothing, and the state then stays. */
typedef int iw_cm_action(struct iw_cm_conn *conn, const struct iw_cm_cause *cause);

struct iw_cm_cell {
	const char *action_name; /* NULL in an empty cell */
	iw_cm_action *action;
	enum iw_cm_state next;
	unsigned tellings;
	int status; /* of what is told or, if nothing is, of the call that is the input */
};

struct iw_cm_state_info {
	const char *name;
	bool has_socket;     /* else the dispatcher closes it on entry */
	uint64_t timeout_ns; /* from entry; 0 for none */
};

extern const struct iw_cm_cell iw_cm_table[IW_CM_STATES][IW_CM_INPUTS];
extern const struct iw_cm_state_info iw_cm_states[IW_CM_STATES];
extern const char *const iw_cm_input_names[IW_CM_INPUTS];
extern const char *const iw_cm_telling_names[IW_CM_TELLINGS];

static inline bool iw_cm_state_takes(enum iw_cm_state state, enum iw_cm_input input)
{
	return iw_cm_table[state][input].action_name;
}
