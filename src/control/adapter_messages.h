/*
 * What an opened adapter and the daemon say to each other. The daemon introduces processes, and
 * then has no part in their traffic.
 */
#pragma once

#include <stdatomic.h>

#include "base/device_info.h"
#include "control/message.h"

enum adapter_message {
	/* Calls */
	ADAPTER_ATTACH = CONTROL_FIRST_TYPE(SERVICE_ADAPTER),
	ADAPTER_FIND,
	ADAPTER_MEMBERSHIP,
	ADAPTER_XRC_OPEN,
	ADAPTER_XRC_REQUEST, /* the body is a struct xrc_request */
	/* With no reply */
	ADAPTER_REFUSE_LINK, /* the body is LINK_UP's; both ends get LINK_DOWN */
	ADAPTER_REVIEWED,    /* the answer to ADAPTER_REVIEW */
	/* Notices */
	ADAPTER_LINK_UP,
	ADAPTER_LINK_DOWN,
	ADAPTER_CHANGED,     /* the body is the new struct device_info */
	ADAPTER_PORT_EVENTS, /* on ib: a uint32_t with bit N for each enum port_event N */
	ADAPTER_REVIEW,	     /* any destination may have come into reach or gone out of it */
};

/*
 * ATTACH has the caller's first three and, on a node with a network interface, a new socket from
 * udp_socket_create(). LINK_UP has the peer's three, and the rings.
 */
enum {
	ADAPTER_FD_SEGMENT,
	ADAPTER_FD_BELL,
	ADAPTER_FD_DOORBELL,
	ADAPTER_FD_RINGS,
	ADAPTER_FD_SOCKET = ADAPTER_FD_RINGS,
};

struct adapter_attach {
	uint32_t index;
};

/* Comes with the node's board, and then the slot's bound socket or the subnet's tables. */
struct adapter_attached {
	uint32_t slot;
	uint8_t subnet_port;
	uint64_t qpn_seed;
	struct device_info info;
};

/* What the daemon tells all processes of a node, in memory that only it writes. */
struct adapter_board {
	/* Changes before any other answer to ADAPTER_FIND can differ but by a LINK_DOWN. */
	_Atomic uint32_t routes_version;
	_Atomic uint64_t tap_points[QPN_SLOTS];			/* see base/tap_points.h */
	_Atomic uint8_t held_qpns[QPN_SLOTS * QPN_INDEXES / 8]; /* a bit each */
};

/* Fails with -ENETUNREACH if no node has the GID. `slot` is ignored for a multicast group. */
struct adapter_find {
	struct gid gid;
	uint32_t slot;
};

enum { ADAPTER_MAX_GROUP_LINKS = 2048 };

/* The reply's status counts the links. The caller has them once it has read that many notices. */
struct adapter_found {
	uint32_t notices_sent;
	uint32_t on_wire; /* the destination is on another host, or the group may have members there
			   */
	uint32_t link_ids[ADAPTER_MAX_GROUP_LINKS];
};

struct adapter_membership {
	struct gid group;
	uint32_t is_member;
};

/* Comes with the file that names the domain, if any. The reply has its id and its table. */
struct adapter_xrc_open {
	uint32_t may_create, must_create;
};

/* The body of LINK_UP and LINK_DOWN. */
struct adapter_link {
	uint32_t id;
	uint8_t side; /* which ring the receiver writes */
	uint8_t is_self;
};
