/* An InfiniBand port in its node's sysfs, and its umad and issm devices. */
#pragma once

#include "base/subnet_tables.h"
#include "daemon/node.h"

/* What the files say, so that only those that change are written again. */
struct shown_port {
	uint64_t gid_prefix;
	uint32_t capabilities, lid, lmc, sm_lid, sm_sl, state, physical_state;
	uint16_t pkeys[SUBNET_PKEYS];
};

/* The adapter is in the tree already, and the port goes when that does. */
MUST_USE int subnet_sysfs_create(const struct node *node, const struct device_info *device,
				 const struct port_table *table, struct shown_port *shown);
void subnet_sysfs_update(const struct node *node, const struct device_info *device,
			 const struct port_table *table, struct shown_port *shown);

/* As sysfs spells it. */
const char *port_state_name(enum port_state state);
