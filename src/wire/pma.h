/* Performance management (IBTA volume 1, 16.1), and the attribute that every class has. */
#pragma once

#include "wire/layout.h"

enum { PMA_CLASS_VERSION = 1, PMA_DATA_OFFSET = 64 };

enum pma_attribute {
	PMA_CLASS_PORT_INFO = 0x01,
	PMA_PORT_COUNTERS = 0x12,
	PMA_WIDE_COUNTERS = 0x1d,
};

/* The four wide counters below, without those for unicast and multicast apart. */
enum { PMA_HAS_WIDE_COUNTERS = 1 << 10 };

/* Without the redirection that the rest of it is for. */
struct class_port_info {
	uint8_t base_version, class_version;
	uint16_t capabilities;
	uint32_t more_capabilities;
	uint8_t response_time;
};
DECLARE_LAYOUT(class_port_info);

enum pma_counter {
	PMA_SENT_WORDS, /* of four bytes */
	PMA_RECEIVED_WORDS,
	PMA_SENT_PACKETS,
	PMA_RECEIVED_PACKETS,
	PMA_TRAFFIC_COUNTERS
};

/* Bits of `select`, which says what a Set clears. Those of the traffic counters follow in order. */
enum { PMA_SELECT_LINK_DOWNED = 1 << 2, PMA_SELECT_TRAFFIC_SHIFT = 12 };

/* Errors that cannot happen here are left out. A counter stops at its highest value. */
struct port_counters {
	uint8_t port;
	uint16_t select;
	uint8_t link_downed;
	uint32_t traffic[PMA_TRAFFIC_COUNTERS];
};
DECLARE_LAYOUT(port_counters);

/* Here the traffic counters have the first bits of `select`. */
struct wide_counters {
	uint8_t port;
	uint16_t select;
	uint64_t traffic[PMA_TRAFFIC_COUNTERS];
};
DECLARE_LAYOUT(wide_counters);
