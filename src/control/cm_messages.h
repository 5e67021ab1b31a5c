/*
 * The CM service: a program's rdma_cm ids, which live in the daemon.
 *
 * An id is named by a key that its connection never uses twice. The program picks even keys, and
 * the daemon makes the id on the first command that names one. The daemon picks odd keys, for
 * requests. Channels, handles and event counts are the program's own affair.
 */
#pragma once

#include "cm/id.h"
#include "control/message.h"

enum cm_message_type {
	/* cm_command -> cm_update, and the status of the function in cm/id.h */
	CM_CALL = CONTROL_FIRST_TYPE(SERVICE_CM),
	/* cm_command, one way */
	CM_POST,
	/* From the daemon: a cm_update with an event. */
	CM_NOTICE,
	/* From the daemon: how a call that gave -EINPROGRESS has ended, in `event.status`. */
	CM_RETURN,
};

enum cm_operation {
	CM_DO_SET_OPTION,
	CM_DO_BIND,
	CM_DO_RESOLVE_ADDR,
	CM_DO_RESOLVE_ROUTE,
	CM_DO_SET_PATH,
	CM_DO_LISTEN,
	CM_DO_FETCHED,
	CM_DO_CONNECT,
	CM_DO_ACCEPT,
	CM_DO_ESTABLISH,
	CM_DO_REJECT,
	CM_DO_DISCONNECT,
	CM_DO_NOTIFY,
	CM_DO_JOIN,
	CM_DO_LEAVE,
	CM_DO_DESTROY,
};

enum { CM_KEY_STEP = 2 };

static inline bool cm_key_is_programs(uint64_t key)
{
	return key % CM_KEY_STEP == 0;
}

/* What the daemon needs to make an id; see cm_id_params. */
struct cm_origin {
	uint64_t key;
	uint16_t space;
	uint8_t qp_type, privileged, v6_only;
	struct mpa_wishes mpa;
};

/* The new TCP sockets that a call which gave -ENOTSOCK is to be sent again with. */
struct cm_sockets {
	uint16_t count;
	uint16_t families[CONTROL_MAX_FDS];
};

struct cm_command {
	struct cm_origin id;
	enum cm_operation operation;
	/* The option, timeout, backlog, reason, asynchronous event or membership. */
	uint32_t number;
	uint8_t round;	/* how often it has been sent again with sockets */
	bool send_only; /* of a join */
	union {
		int option_value;
		struct {
			struct cm_address source;      /* also what to bind to */
			struct cm_address destination; /* also the group to join */
		};
		struct cm_path path;
		struct cm_conn_param param; /* of a reject, only the private data */
	};
};

/*
 * All that a program may ask about an id, so that asking costs no round trip. Replies and notices
 * overtake each other: a snapshot counts only if its version is higher than any before it.
 *
 * An event that a call raises about an address, route or group comes in the reply. Those of a
 * connection are always notices, which keeps them in order.
 */
struct cm_update {
	uint64_t key;
	uint64_t listener_key; /* of a CONNECT_REQUEST */
	uint64_t version;      /* 0 if there is no snapshot */
	struct cm_snapshot snapshot;
	struct cm_sockets wanted;
	bool has_event;
	struct cm_event event;
};
