/*
 * A native InfiniBand packet (IBTA volume 1, 5.2 and 7.8): the LRH, perhaps a GRH, a transport
 * packet, and the two CRCs. A capture has it in a record of Endace's ERF format.
 */
#pragma once

#include <time.h>

#include "base/gid.h"
#include "wire/roce_packet.h"

enum {
	IB_MANAGEMENT_LANE = 15,
	IB_VCRC_SIZE = 2,
	ERF_HEADER_SIZE = 16,
	ERF_INFINIBAND = 21, /* a record's type */
};

struct ib_route {
	uint16_t slid, dlid;
	uint8_t lane, sl;
	bool has_grh;
	uint8_t traffic_class, hop_limit;
	uint32_t flow_label;
	struct gid source, destination;
};

/* Returns the size, or an error of roce_packet_encode(). */
MUST_USE int ib_frame_encode(const struct ib_route *route, const struct roce_packet *packet,
			     uint8_t *buffer, size_t capacity);

/* What goes before a frame of that size, seen at that time of the calendar. */
void erf_header_encode(uint8_t header[ERF_HEADER_SIZE], size_t frame_size, struct timespec time);
