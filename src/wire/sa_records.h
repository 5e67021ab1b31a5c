/* The SA's records of what a manager has found on its subnet (IBTA volume 1, 15.2.5). */
#pragma once

#include "wire/smp.h"

struct node_record {
	uint16_t lid;
	struct node_info info;
	char description[NODE_DESCRIPTION_SIZE];
};
DECLARE_LAYOUT(node_record);

enum { PORT_RECORD_CAPABILITIES = 1 << 7 };
/* In the modifier: a port matches if it has at least the capabilities asked for. */
#define PORT_RECORD_AT_LEAST (UINT32_C(1) << 31)

struct port_record {
	uint16_t lid;
	uint8_t port;
	struct port_info info;
};
DECLARE_LAYOUT(port_record);

struct switch_record {
	uint16_t lid;
	struct switch_info info;
};
DECLARE_LAYOUT(switch_record);

struct sm_record {
	uint16_t lid;
	struct sm_info info;
};
DECLARE_LAYOUT(sm_record);

struct link_record {
	uint16_t from_lid;
	uint8_t from_port, to_port;
	uint16_t to_lid;
};
DECLARE_LAYOUT(link_record);

/* One block of a table. Each of the layouts below has those of the members that it needs. */
struct block_record {
	uint16_t lid, block;
	uint8_t port, position;
	uint8_t data[SMP_DATA_SIZE];
};

extern const struct layout unicast_record_layout, multicast_record_layout, pkey_record_layout,
	guid_record_layout;
