/*
 * The IB service: the SA client and the IB CM of one port, for programs that use them without
 * rdma_cm. device/ib_client.h is their side of it, and says what each command does.
 */
#pragma once

#include <infiniband/verbs.h>

#include "base/subnet_tables.h"
#include "control/message.h"
#include "wire/cm_mad.h"
#include "wire/sa.h"

enum ib_message_type {
	/* ib_command -> ib_reply */
	IB_CALL = CONTROL_FIRST_TYPE(SERVICE_IB),
	/* From the daemon: an ib_event. */
	IB_NOTICE,
};

/* The keys of connections that a peer asked for have this bit, and a program's own do not. */
#define IB_KEY_OF_REQUEST (UINT64_C(1) << 63)

struct ib_port_status {
	enum port_state state;
	struct gid gid;
	uint16_t lid, sm_lid;
	uint16_t pkey; /* the first of its table */
	uint8_t mtu_code;
};

/* The sender's QP, in a REQ or REP. The other messages have only the private data. */
struct ib_offer {
	uint32_t qpn;
	uint8_t responder_resources, initiator_depth;
	uint8_t retry_count, rnr_retry_count;
	bool srq;
	uint8_t private_size; /* in an event, that of the message's whole field */
	uint8_t private_data[CM_MAD_PRIVATE_MAX];
};

enum ib_event_type {
	IB_EVENT_PORT,	       /* `port_events` and `port`; it has no key */
	IB_EVENT_PATH,	       /* `path`, or a status: -ETIMEDOUT, or -EINVAL if the SA has none */
	IB_EVENT_GROUP,	       /* `group`, or one of those statuses, or later -ENETRESET */
	IB_EVENT_REQUEST,      /* a REQ: a new key, `listener_key`, `offer` and `path` */
	IB_EVENT_REPLY,	       /* a REP: `offer` */
	IB_EVENT_ESTABLISHED,  /* on the side that accepted */
	IB_EVENT_REJECTED,     /* the status is the REJ's reason */
	IB_EVENT_UNREACHABLE,  /* no answer to our REQ or REP */
	IB_EVENT_DISCONNECTED, /* a DREQ, the DREP to ours, or with -ETIMEDOUT no DREP */
	IB_EVENT_TIMEWAIT_EXIT,
};

struct ib_event {
	enum ib_event_type type;
	int32_t status;
	uint64_t key, listener_key;
	uint32_t port_events; /* bit N for each enum port_event N */
	struct ib_offer offer;
	union {
		struct ib_port_status port;
		struct path_record path; /* always from our port to the other */
		struct member_record group;
	};
};

enum ib_operation {
	IB_DO_OPEN,
	IB_DO_QUERY_PORT,
	IB_DO_QUERY_PATH,
	IB_DO_JOIN,
	IB_DO_LISTEN,
	IB_DO_CONNECT,
	IB_DO_ACCEPT,
	IB_DO_ESTABLISH,
	IB_DO_NOTIFY,
	IB_DO_QUERY_QP,
	IB_DO_RELEASE,
};

struct ib_command {
	enum ib_operation operation;
	uint32_t number; /* the adapter, the timeout in ms or the QP's state */
	uint64_t key;
	uint64_t components, service_id;
	struct ib_offer offer;
	union {
		struct path_record path;
		struct member_record group;
	};
};

union ib_reply {
	struct ib_port_status port;
	struct ib_uverbs_qp_attr qp;
};
