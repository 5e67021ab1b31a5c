/* A MAD on its way across the subnet. */
#pragma once

#include "base/gid.h"
#include "wire/mad.h"

enum { SWITCH_PORT = 0, ADAPTER_PORT = 1 };

struct mad_grh {
	bool present;
	uint8_t hop_limit, traffic_class;
	uint32_t flow_label;
	struct gid source, destination;
};

struct subnet_packet {
	uint8_t from;	/* the port that sent it */
	uint64_t owner; /* whom its sender acts for; an agent of the subnet's own repeats the
			   asker's */
	uint16_t slid, dlid, pkey;
	uint8_t sl;
	uint32_t source_qpn, destination_qpn, qkey;
	struct mad_grh grh;
	uint8_t mad[MAD_SIZE];
};
