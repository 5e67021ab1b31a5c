/* What `nohca status` shows of an IPoIB port, as plain data that another process can read. */
#pragma once

#include "base/gid.h"

enum { IPOIB_MAX_NEIGHBOURS = 1024, IPOIB_MAX_GROUPS = 512 };

/* Each frame from the kernel, and each message from the wire, ends in exactly one of the first. */
#define IPOIB_COUNTERS(X)                                                                          \
	X(SENT_DATAGRAMS, sent_datagrams)                                                          \
	X(SENT_CONNECTED, sent_connected)                                                          \
	X(RECEIVED, received)                                                                      \
	X(OWN_MULTICAST, own_multicast)                                                            \
	X(DROPPED_MALFORMED, dropped_malformed)                                                    \
	X(DROPPED_NOT_IP, dropped_not_ip)                                                          \
	X(DROPPED_NO_CARRIER, dropped_no_carrier)                                                  \
	X(DROPPED_NO_NEIGHBOUR, dropped_no_neighbour)                                              \
	X(DROPPED_NO_PATH, dropped_no_path)                                                        \
	X(DROPPED_NO_CONNECTION, dropped_no_connection)                                            \
	X(DROPPED_NO_GROUP, dropped_no_group)                                                      \
	X(DROPPED_TOO_BIG, dropped_too_big)                                                        \
	X(DROPPED_WAITING_FULL, dropped_waiting_full)                                              \
	X(DROPPED_SEND_QUEUE_FULL, dropped_send_queue_full)                                        \
	X(DROPPED_BY_KERNEL, dropped_by_kernel)                                                    \
	X(FAILED_SENDS, failed_sends)                                                              \
	X(FAILED_PATHS, failed_paths)                                                              \
	X(FAILED_JOINS, failed_joins)                                                              \
	X(ENDED_CONNECTIONS, ended_connections)                                                    \
	X(REFUSED_REQUESTS, refused_requests)                                                      \
	X(UNANNOUNCED_ADDRESSES, unannounced_addresses)

enum ipoib_counter {
#define X(NAME, name) IPOIB_##NAME,
	IPOIB_COUNTERS(X)
#undef X
		IPOIB_COUNTER_COUNT,
	IPOIB_FATE_COUNT = IPOIB_FAILED_SENDS /* the counters before it are those first ones */
};

enum ipoib_neighbour_state {
	IPOIB_NEIGHBOUR_IDLE, /* only its address is known */
	IPOIB_NEIGHBOUR_RESOLVING,
	IPOIB_NEIGHBOUR_RESOLVED,
	IPOIB_NEIGHBOUR_CONNECTING,
	IPOIB_NEIGHBOUR_CONNECTED,
};

enum ipoib_group_state { IPOIB_GROUP_WAITING, IPOIB_GROUP_JOINING, IPOIB_GROUP_JOINED };

struct ipoib_neighbour_row {
	struct gid gid;
	uint32_t qpn;
	uint16_t lid, mtu, waiting;
	uint8_t mac[6];
	uint8_t state;	 /* enum ipoib_neighbour_state */
	uint8_t inbound; /* it has a connection to us */
};

struct ipoib_group_row {
	struct gid mgid;
	uint16_t mlid, waiting;
	uint8_t state;	/* enum ipoib_group_state */
	uint8_t member; /* else it is joined only to send */
};

struct ipoib_report {
	uint32_t qpn;
	uint16_t pkey;
	uint8_t connected, carrier;
	uint32_t neighbour_count, group_count;
	uint64_t counters[IPOIB_COUNTER_COUNT];
	struct ipoib_neighbour_row neighbours[IPOIB_MAX_NEIGHBOURS];
	struct ipoib_group_row groups[IPOIB_MAX_GROUPS];
};
