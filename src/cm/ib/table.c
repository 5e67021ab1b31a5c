/*
 * It follows Linux, except in one cell: destroying a connection in DREQ_SENT leaves the DREQ to be
 * retried. rping's client destroys its id straight after rdma_disconnect(), and its server would
 * wait for ever if that one DREQ were lost.
 */
#include "cm/ib/conn.h"

#define ib_cm_nothing NULL

/* clang-format off */
#define CELL(input, action, next, event) \
	[IB_CM_ON_##input] = { #action, ib_cm_##action, IB_CM_##next, IB_CM_EVENT_##event }

#define ROW(state, ...) \
	[IB_CM_##state] = { CELL(FORGET, forget_request, IDLE, NONE), __VA_ARGS__ }

/* No data can have flowed yet, so there is no timewait, unless the peer says that some has. */
#define REJECTED_EARLY \
	CELL(REJ,         nothing,        IDLE,     REJECTED), \
	CELL(REJ_STALE,   forget_request, TIMEWAIT, REJECTED)

#define REJECTED_LATE \
	CELL(REJ,         nothing,        TIMEWAIT, REJECTED), \
	CELL(REJ_STALE,   forget_request, TIMEWAIT, REJECTED)

#define AWAITING_REP \
	CELL(REP,         take_rep,   REP_RCVD, REPLY), \
	CELL(TIMEOUT,     nothing,    IDLE,     UNREACHABLE), \
	CELL(REJECT,      send_rej,   IDLE,     NONE), \
	CELL(DESTROY,     give_up,    IDLE,     NONE), \
	REJECTED_EARLY

#define OWING_RTU \
	CELL(ESTABLISH,   send_rtu,   ESTABLISHED, NONE), \
	CELL(REJECT,      send_rej,   IDLE,        NONE), \
	CELL(DESTROY,     send_rej,   IDLE,        NONE), \
	REJECTED_LATE

#define OWING_REP \
	CELL(ACCEPT,      send_rep,   REP_SENT, NONE), \
	CELL(REJECT,      send_rej,   IDLE,     NONE), \
	CELL(DESTROY,     send_rej,   IDLE,     NONE), \
	REJECTED_EARLY

/* A repeated REQ is not answered here: the REP has its own timer. */
#define AWAITING_RTU \
	CELL(RTU,         nothing,    ESTABLISHED, ESTABLISHED), \
	CELL(NOTIFY,      nothing,    ESTABLISHED, ESTABLISHED), \
	CELL(DREQ,        take_dreq,  DREQ_RCVD,   DISCONNECTED), \
	CELL(TIMEOUT,     nothing,    IDLE,        UNREACHABLE), \
	CELL(REJECT,      send_rej,   TIMEWAIT,    NONE), \
	CELL(DESTROY,     send_rej,   TIMEWAIT,    NONE), \
	REJECTED_EARLY

#define CONNECTED(state) \
	CELL(REP_AGAIN,   repeat_rtu,     state,     NONE), \
	CELL(RTU,         count_copy,     state,     NONE), \
	CELL(DREQ,        take_dreq,      DREQ_RCVD, DISCONNECTED), \
	CELL(DISCONNECT,  send_dreq,      DREQ_SENT, NONE), \
	CELL(QP_REUSED,   send_dreq,      DREQ_SENT, NONE), \
	CELL(DESTROY,     send_dreq_once, TIMEWAIT,  NONE)

#define NO_LAP_PENDING \
	CELL(OFFER_PATH,  send_lap,   LAP_SENT, NONE), \
	CELL(LAP,         take_lap,   LAP_RCVD, PATH_OFFERED), \
	CELL(MIGRATE,     migrate,    LAP_IDLE, NONE)

#define AWAITING_APR \
	CELL(APR,         take_apr,   LAP_IDLE, PATH_ANSWERED), \
	CELL(TIMEOUT,     nothing,    LAP_IDLE, LAP_UNANSWERED)

const struct ib_cm_cell ib_cm_table[IB_CM_STATES][IB_CM_INPUTS] = {
	ROW(IDLE,
	    CELL(CONNECT,      send_req,       REQ_SENT,      NONE),
	    CELL(REQ,          take_req,       REQ_RCVD,      REQUEST),
	    CELL(RESOLVE,      send_sidr_req,  SIDR_REQ_SENT, NONE),
	    CELL(SIDR_REQ,     take_sidr_req,  SIDR_REQ_RCVD, REQUEST),
	    CELL(DESTROY,      nothing,        IDLE,          NONE)),

	ROW(REQ_SENT, AWAITING_REP,
	    CELL(MRA_REQ,      wait_longer,    MRA_REQ_RCVD,  NONE)),
	ROW(MRA_REQ_RCVD, AWAITING_REP,
	    CELL(MRA_REQ,      count_copy,     MRA_REQ_RCVD,  NONE)),
	ROW(REP_RCVD, OWING_RTU,
	    CELL(DEFER,        nothing,        MRA_REP_SENT,  NONE)),
	ROW(MRA_REP_SENT, OWING_RTU,
	    CELL(REP_AGAIN,    send_mra,       MRA_REP_SENT,  NONE)),

	ROW(REQ_RCVD, OWING_REP,
	    CELL(DEFER,        nothing,        MRA_REQ_SENT,  NONE)),
	ROW(MRA_REQ_SENT, OWING_REP,
	    CELL(REQ_AGAIN,    send_mra,       MRA_REQ_SENT,  NONE)),
	ROW(REP_SENT, AWAITING_RTU,
	    CELL(MRA_REP,      wait_longer,    MRA_REP_RCVD,  NONE)),
	ROW(MRA_REP_RCVD, AWAITING_RTU,
	    CELL(MRA_REP,      count_copy,     MRA_REP_RCVD,  NONE)),

	ROW(ESTABLISHED, CONNECTED(ESTABLISHED), NO_LAP_PENDING, REJECTED_LATE),
	ROW(LAP_IDLE, CONNECTED(LAP_IDLE), NO_LAP_PENDING),
	ROW(LAP_SENT, CONNECTED(LAP_SENT), AWAITING_APR, REJECTED_LATE,
	    CELL(MRA_LAP,      wait_longer,    MRA_LAP_RCVD,  NONE)),
	ROW(MRA_LAP_RCVD, CONNECTED(MRA_LAP_RCVD), AWAITING_APR,
	    CELL(MRA_LAP,      count_copy,     MRA_LAP_RCVD,  NONE)),
	ROW(LAP_RCVD, CONNECTED(LAP_RCVD),
	    CELL(LAP,          count_copy,     LAP_RCVD,      NONE),
	    CELL(DEFER,        nothing,        MRA_LAP_SENT,  NONE),
	    CELL(ANSWER_PATH,  send_apr,       LAP_IDLE,      NONE)),
	ROW(MRA_LAP_SENT, CONNECTED(MRA_LAP_SENT),
	    CELL(LAP,          send_mra,       MRA_LAP_SENT,  NONE),
	    CELL(ANSWER_PATH,  send_apr,       LAP_IDLE,      NONE)),

	ROW(DREQ_SENT, REJECTED_LATE,
	    CELL(DREP,         nothing,        TIMEWAIT,      DISCONNECTED),
	    CELL(DREQ,         take_dreq,      DREQ_RCVD,     DISCONNECTED),
	    CELL(TIMEOUT,      nothing,        TIMEWAIT,      DREQ_UNANSWERED),
	    CELL(DESTROY,      nothing,        CLOSING,       NONE)),
	ROW(DREQ_RCVD,
	    CELL(DREQ,         count_copy,     DREQ_RCVD,     NONE),
	    CELL(DREP,         nothing,        TIMEWAIT,      NONE),
	    CELL(DISCONNECT,   send_drep,      TIMEWAIT,      NONE),
	    CELL(DESTROY,      send_drep,      TIMEWAIT,      NONE)),
	ROW(CLOSING,
	    CELL(DREP,         nothing,        TIMEWAIT,      NONE),
	    CELL(DREQ,         answer_dreq,    TIMEWAIT,      NONE),
	    CELL(REJ,          nothing,        TIMEWAIT,      NONE),
	    CELL(REJ_STALE,    nothing,        TIMEWAIT,      NONE),
	    CELL(TIMEOUT,      nothing,        TIMEWAIT,      NONE)),
	ROW(TIMEWAIT,
	    CELL(DREQ,         answer_dreq,    TIMEWAIT,      NONE),
	    CELL(DREP,         count_copy,     TIMEWAIT,      NONE),
	    CELL(DESTROY,      nothing,        TIMEWAIT,      NONE),
	    CELL(TIMEWAIT_END, nothing,        IDLE,          TIMEWAIT_EXIT)),

	ROW(SIDR_REQ_SENT,
	    CELL(SIDR_REP,     nothing,        IDLE,          RESOLVED),
	    CELL(TIMEOUT,      nothing,        IDLE,          UNREACHABLE),
	    CELL(DESTROY,      nothing,        IDLE,          NONE)),
	ROW(SIDR_REQ_RCVD,
	    CELL(SIDR_REQ,     count_copy,     SIDR_REQ_RCVD, NONE),
	    CELL(ACCEPT,       send_sidr_rep,  IDLE,          NONE),
	    CELL(REJECT,       refuse_sidr,    IDLE,          NONE),
	    CELL(DESTROY,      refuse_sidr,    IDLE,          NONE)),
};

#define STATE(name, traits) [IB_CM_##name] = { #name, traits }

enum { PAIRED = IB_CM_CLAIMS_PEER | IB_CM_CAN_INIT_QP | IB_CM_CAN_READY_QP };

const struct ib_cm_state_info ib_cm_states[IB_CM_STATES] = {
	STATE(IDLE,          0),
	STATE(REQ_SENT,      IB_CM_RETRIES | IB_CM_CAN_INIT_QP),
	STATE(MRA_REQ_RCVD,  IB_CM_RETRIES | IB_CM_CAN_INIT_QP),
	STATE(REP_RCVD,      PAIRED),
	STATE(MRA_REP_SENT,  PAIRED),
	STATE(REQ_RCVD,      PAIRED),
	STATE(MRA_REQ_SENT,  PAIRED),
	STATE(REP_SENT,      PAIRED | IB_CM_RETRIES),
	STATE(MRA_REP_RCVD,  PAIRED | IB_CM_RETRIES),
	STATE(ESTABLISHED,   PAIRED),
	STATE(LAP_IDLE,      PAIRED | IB_CM_REARMS),
	STATE(LAP_SENT,      PAIRED | IB_CM_REARMS | IB_CM_RETRIES),
	STATE(MRA_LAP_RCVD,  PAIRED | IB_CM_REARMS | IB_CM_RETRIES),
	STATE(LAP_RCVD,      PAIRED | IB_CM_REARMS),
	STATE(MRA_LAP_SENT,  PAIRED | IB_CM_REARMS),
	STATE(DREQ_SENT,     IB_CM_CLAIMS_PEER | IB_CM_RETRIES),
	STATE(DREQ_RCVD,     IB_CM_CLAIMS_PEER),
	STATE(CLOSING,       IB_CM_RETRIES),
	STATE(TIMEWAIT,      0),
	STATE(SIDR_REQ_SENT, IB_CM_RETRIES),
	STATE(SIDR_REQ_RCVD, IB_CM_CLAIMS_PEER),
};
/* clang-format on */

const char *const ib_cm_input_names[IB_CM_INPUTS] = {
	[IB_CM_ON_CONNECT] = "connect",
	[IB_CM_ON_RESOLVE] = "resolve",
	[IB_CM_ON_DEFER] = "defer",
	[IB_CM_ON_ACCEPT] = "accept",
	[IB_CM_ON_ESTABLISH] = "establish",
	[IB_CM_ON_REJECT] = "reject",
	[IB_CM_ON_NOTIFY] = "notify",
	[IB_CM_ON_DISCONNECT] = "disconnect",
	[IB_CM_ON_OFFER_PATH] = "offer path",
	[IB_CM_ON_ANSWER_PATH] = "answer path",
	[IB_CM_ON_MIGRATE] = "migrate",
	[IB_CM_ON_DESTROY] = "destroy",
	[IB_CM_ON_FORGET] = "forget",
	[IB_CM_ON_REQ] = "REQ",
	[IB_CM_ON_REQ_AGAIN] = "REQ again",
	[IB_CM_ON_REP] = "REP",
	[IB_CM_ON_REP_AGAIN] = "REP again",
	[IB_CM_ON_RTU] = "RTU",
	[IB_CM_ON_MRA_REQ] = "MRA for REQ",
	[IB_CM_ON_MRA_REP] = "MRA for REP",
	[IB_CM_ON_MRA_LAP] = "MRA for LAP",
	[IB_CM_ON_REJ] = "REJ",
	[IB_CM_ON_REJ_STALE] = "REJ 10",
	[IB_CM_ON_DREQ] = "DREQ",
	[IB_CM_ON_DREP] = "DREP",
	[IB_CM_ON_LAP] = "LAP",
	[IB_CM_ON_APR] = "APR",
	[IB_CM_ON_SIDR_REQ] = "SIDR_REQ",
	[IB_CM_ON_SIDR_REP] = "SIDR_REP",
	[IB_CM_ON_QP_REUSED] = "QP reused",
	[IB_CM_ON_TIMEOUT] = "timeout",
	[IB_CM_ON_TIMEWAIT_END] = "timewait over",
};

#define EVENT(name) [IB_CM_EVENT_##name] = #name

const char *const ib_cm_event_names[IB_CM_EVENTS] = {
	EVENT(NONE),	       EVENT(REQUEST),	   EVENT(REPLY),	EVENT(ESTABLISHED),
	EVENT(REJECTED),       EVENT(UNREACHABLE), EVENT(DISCONNECTED), EVENT(DREQ_UNANSWERED),
	EVENT(TIMEWAIT_EXIT),  EVENT(RESOLVED),	   EVENT(PATH_OFFERED), EVENT(PATH_ANSWERED),
	EVENT(LAP_UNANSWERED),
};
