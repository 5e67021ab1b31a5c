/*
 * Every state that has a socket has a cell for each way of losing it, so no close goes unheard: the
 * socket's own news until the adapter has it, and the adapter's ENDED from then on.
 *
 * An accept returns only once the QP has the stream. Until then a close makes it fail, with no
 * event; from then on ESTABLISHED is owed, and the cells of AWAIT_RTR pay it even if no RTR came.
 */
#include <errno.h>

#include "cm/iw/conn.h"

#define iw_cm_nothing NULL

enum {
	NONE = 0,
	RETURN = IW_CM_TELL_RETURN,
	CONNECT_REQUEST = IW_CM_TELL_CONNECT_REQUEST,
	REJECTED = IW_CM_TELL_REJECTED,
	UNREACHABLE = IW_CM_TELL_UNREACHABLE,
	CONNECT_ERROR = IW_CM_TELL_CONNECT_ERROR,
	ESTABLISHED = IW_CM_TELL_ESTABLISHED,
	DISCONNECTED = IW_CM_TELL_DISCONNECTED,
};

/* clang-format off */
#define CELL(input, action, next, tellings, error) \
	[IW_CM_ON_##input] = { #action, iw_cm_##action, IW_CM_##next, tellings, -(error) }

#define ROW(state, ...) [IW_CM_##state] = { CELL(FORGET, nothing, CLOSED, NONE, 0), __VA_ARGS__ }

#define LOST(next, tellings, error) \
	CELL(CLOSE, nothing, next, tellings, error), \
	CELL(RESET, nothing, next, tellings, error)

#define ENDS_ON_DESTROY CELL(DESTROY, nothing, CLOSED, NONE, 0)
#define IGNORES(input, state) CELL(input, nothing, state, NONE, 0)

const struct iw_cm_cell iw_cm_table[IW_CM_STATES][IW_CM_INPUTS] = {
	ROW(IDLE,
	    CELL(CONNECT,      dial,          CONNECTING,   NONE, EINPROGRESS),
	    CELL(ARRIVAL,      nothing,       AWAIT_REQ,    NONE, 0)),

	ROW(CONNECTING,
	    CELL(CONNECTED,    send_request,  AWAIT_REP,    RETURN, 0),
	    CELL(REFUSED,      nothing,       CLOSED,       RETURN, ECONNREFUSED),
	    CELL(TIMEOUT,      nothing,       CLOSED,       RETURN, ETIMEDOUT),
	    CELL(DISCONNECT,   nothing,       CLOSED,       RETURN, ECONNABORTED),
	    LOST(CLOSED, RETURN, ECONNRESET),
	    ENDS_ON_DESTROY),
	ROW(AWAIT_REP,
	    CELL(REP,          start,         STARTING,     NONE, 0),
	    CELL(REP_MISMATCH, start,         TERMINATING,  NONE, 0),
	    CELL(REP_REJECT,   nothing,       CLOSED,       REJECTED, ECONNRESET),
	    CELL(RUBBISH,      stop,          CLOSED,       CONNECT_ERROR, EINVAL),
	    CELL(TIMEOUT,      stop,          CLOSED,       UNREACHABLE, ETIMEDOUT),
	    CELL(DISCONNECT,   stop,          CLOSED,       CONNECT_ERROR, ECONNABORTED),
	    LOST(CLOSED, REJECTED, ECONNRESET),
	    ENDS_ON_DESTROY),
	ROW(STARTING,
	    CELL(STARTED,      nothing,       ESTABLISHED,  ESTABLISHED, 0),
	    CELL(ENDED,        nothing,       CLOSED,       CONNECT_ERROR, EINVAL),
	    CELL(DISCONNECT,   nothing,       CLOSED,       CONNECT_ERROR, ECONNABORTED),
	    ENDS_ON_DESTROY),
	ROW(TERMINATING,
	    CELL(ENDED,        nothing,       CLOSED,       CONNECT_ERROR, EINVAL),
	    IGNORES(DISCONNECT, TERMINATING),
	    ENDS_ON_DESTROY),

	ROW(AWAIT_REQ,
	    CELL(REQ,          nothing,       REQ_RCVD,     CONNECT_REQUEST, 0),
	    CELL(RUBBISH,      nothing,       CLOSED,       NONE, 0),
	    CELL(TIMEOUT,      nothing,       CLOSED,       NONE, 0),
	    LOST(CLOSED, NONE, 0)),
	ROW(REQ_RCVD,
	    CELL(ACCEPT,       send_accept,   ACCEPTING,    NONE, EINPROGRESS),
	    CELL(REJECT,       send_reject,   REJECTING,    NONE, 0),
	    CELL(DESTROY,      send_reject,   REJECTING,    NONE, 0),
	    CELL(RUBBISH,      nothing,       ABANDONED,    NONE, 0),
	    LOST(ABANDONED, NONE, 0),
	    IGNORES(DISCONNECT, REQ_RCVD)),
	ROW(ABANDONED,
	    CELL(ACCEPT,       nothing,       CLOSED,       NONE, ECONNRESET),
	    CELL(REJECT,       nothing,       CLOSED,       NONE, ECONNRESET),
	    IGNORES(DISCONNECT, ABANDONED),
	    ENDS_ON_DESTROY),
	ROW(ACCEPTING,
	    CELL(SENT,         start,         HANDING_OVER, NONE, 0),
	    CELL(DISCONNECT,   nothing,       CLOSED,       RETURN, ECONNABORTED),
	    LOST(CLOSED, RETURN, ECONNRESET),
	    ENDS_ON_DESTROY),
	ROW(HANDING_OVER,
	    CELL(STARTED,      nothing,       ESTABLISHED,  RETURN | ESTABLISHED, 0),
	    CELL(STARTED_P2P,  nothing,       AWAIT_RTR,    RETURN, 0),
	    CELL(ENDED,        nothing,       CLOSED,       RETURN, EINVAL),
	    CELL(DISCONNECT,   nothing,       CLOSED,       RETURN, ECONNABORTED),
	    ENDS_ON_DESTROY),
	ROW(AWAIT_RTR,
	    CELL(RTR,          nothing,       ESTABLISHED,  ESTABLISHED, 0),
	    CELL(ENDED,        nothing,       CLOSED,       ESTABLISHED | DISCONNECTED, 0),
	    CELL(TIMEOUT,      stop,          CLOSING,      ESTABLISHED, 0),
	    CELL(DISCONNECT,   stop,          CLOSING,      ESTABLISHED, 0),
	    ENDS_ON_DESTROY),
	ROW(REJECTING,
	    CELL(SENT,         nothing,       CLOSED,       NONE, 0),
	    LOST(CLOSED, NONE, 0),
	    IGNORES(DISCONNECT, REJECTING),
	    IGNORES(DESTROY, REJECTING)),

	ROW(ESTABLISHED,
	    CELL(ENDED,        nothing,       CLOSED,       DISCONNECTED, 0),
	    CELL(DISCONNECT,   stop,          CLOSING,      NONE, 0),
	    ENDS_ON_DESTROY),
	ROW(CLOSING,
	    CELL(ENDED,        nothing,       CLOSED,       DISCONNECTED, 0),
	    IGNORES(RTR, CLOSING),
	    IGNORES(DISCONNECT, CLOSING),
	    ENDS_ON_DESTROY),
	ROW(CLOSED,
	    IGNORES(DISCONNECT, CLOSED),
	    ENDS_ON_DESTROY),
};

#define STATE(name, ...) [IW_CM_##name] = { #name, __VA_ARGS__ }

const struct iw_cm_state_info iw_cm_states[IW_CM_STATES] = {
	STATE(IDLE,         false, 0),
	STATE(CONNECTING,   true,  IW_CM_REPLY_TIMEOUT_NS),
	STATE(AWAIT_REP,    true,  IW_CM_REPLY_TIMEOUT_NS),
	STATE(STARTING,     true,  0),
	STATE(TERMINATING,  true,  0),
	STATE(AWAIT_REQ,    true,  IW_CM_REQUEST_TIMEOUT_NS),
	STATE(REQ_RCVD,     true,  0),
	STATE(ABANDONED,    false, 0),
	STATE(ACCEPTING,    true,  0),
	STATE(HANDING_OVER, true,  0),
	STATE(AWAIT_RTR,    true,  IW_CM_REPLY_TIMEOUT_NS),
	STATE(REJECTING,    true,  0),
	STATE(ESTABLISHED,  true,  0),
	STATE(CLOSING,      true,  0),
	STATE(CLOSED,       false, 0),
};
/* clang-format on */

const char *const iw_cm_input_names[IW_CM_INPUTS] = {
	[IW_CM_ON_CONNECT] = "connect",
	[IW_CM_ON_ACCEPT] = "accept",
	[IW_CM_ON_REJECT] = "reject",
	[IW_CM_ON_DISCONNECT] = "disconnect",
	[IW_CM_ON_DESTROY] = "destroy",
	[IW_CM_ON_FORGET] = "forget",
	[IW_CM_ON_ARRIVAL] = "TCP arrival",
	[IW_CM_ON_CONNECTED] = "TCP connected",
	[IW_CM_ON_REFUSED] = "TCP refused",
	[IW_CM_ON_REQ] = "MPA_REQ",
	[IW_CM_ON_REP] = "MPA_REP",
	[IW_CM_ON_REP_REJECT] = "MPA_REP (reject)",
	[IW_CM_ON_REP_MISMATCH] = "MPA_REP (mismatch)",
	[IW_CM_ON_RUBBISH] = "rubbish",
	[IW_CM_ON_SENT] = "reply sent",
	[IW_CM_ON_CLOSE] = "close",
	[IW_CM_ON_RESET] = "reset",
	[IW_CM_ON_STARTED] = "QP ready",
	[IW_CM_ON_STARTED_P2P] = "QP ready (peer-to-peer)",
	[IW_CM_ON_RTR] = "RTR",
	[IW_CM_ON_ENDED] = "end of stream",
	[IW_CM_ON_TIMEOUT] = "timeout",
};

const char *const iw_cm_telling_names[IW_CM_TELLINGS] = {
	"return",	 "CONNECT_REQUEST", "REJECTED",	    "UNREACHABLE",
	"CONNECT_ERROR", "ESTABLISHED",	    "DISCONNECTED",
};
