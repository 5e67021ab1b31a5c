/* Subnet management packets and their attributes (IBTA volume 1, 14.2). */
#pragma once

#include "wire/layout.h"
#include "wire/mad.h"

enum {
	SMP_CLASS_VERSION = 1,
	SMP_DATA_SIZE = 64,
	SMP_PATH_SIZE = 64, /* entry 0 is not used */
	NODE_DESCRIPTION_SIZE = SMP_DATA_SIZE,
	/* Entries in one block of each table. */
	SMP_BLOCK_PKEYS = 32,
	SMP_BLOCK_LIDS = 64,
	SMP_BLOCK_GROUPS = 32,
	/* A multicast block is for this many ports, and the modifier says which above that bit. */
	SMP_MASK_PORTS = 16,
	SMP_GROUP_POSITION_SHIFT = 28,
};

enum smp_attribute {
	SMP_NOTICE = 0x02,
	SMP_NODE_DESCRIPTION = 0x10,
	SMP_NODE_INFO = 0x11,
	SMP_SWITCH_INFO = 0x12,
	SMP_GUID_INFO = 0x14,
	SMP_PORT_INFO = 0x15,
	SMP_PKEY_TABLE = 0x16,
	SMP_SL_TO_VL_TABLE = 0x17,
	SMP_UNICAST_TABLE = 0x19,
	SMP_MULTICAST_TABLE = 0x1b,
	SMP_SM_INFO = 0x20,
};

/* A whole MAD of either class. One that is routed by LID has no direction, hops or paths. */
struct smp {
	uint8_t base_version, mgmt_class, class_version, method;
	bool returning;
	uint16_t status;
	uint8_t hop_pointer, hop_count;
	uint64_t tid;
	uint16_t attribute;
	uint32_t modifier;
	uint64_t m_key;
	uint16_t dr_slid, dr_dlid; /* permissive, unless that end of the route is by LID */
	uint8_t data[SMP_DATA_SIZE];
	uint8_t path[SMP_PATH_SIZE], return_path[SMP_PATH_SIZE];
};
DECLARE_LAYOUT(smp);

enum node_type { NODE_TYPE_ADAPTER = 1, NODE_TYPE_SWITCH };

struct node_info {
	uint8_t base_version, class_version, type, port_count;
	uint64_t system_guid, node_guid, port_guid;
	uint16_t pkey_capacity, device_id;
	uint32_t revision;
	uint8_t local_port;
	uint32_t vendor_id;
};
DECLARE_LAYOUT(node_info);

/* These lists also go into the SA's records. */
#define NODE_INFO_FIELDS(F)                                                                        \
	F(base_version, 8), F(class_version, 8), F(type, 8), F(port_count, 8), F(system_guid, 64), \
		F(node_guid, 64), F(port_guid, 64), F(pkey_capacity, 16), F(device_id, 16),        \
		F(revision, 32), F(local_port, 8), F(vendor_id, 24)

enum port_capability {
	PORT_IS_SM = 1 << 1,
	PORT_HAS_TRAPS = 1 << 3,
	PORT_HAS_SL_MAP = 1 << 6,
	PORT_HAS_SYSTEM_GUID = 1 << 11,
	PORT_HAS_EXTENDED_SPEEDS = 1 << 14,
	PORT_HAS_CM = 1 << 16,
	PORT_HAS_CAPABILITY_NOTICE = 1 << 22,
	PORT_HAS_REREGISTER = 1 << 25,
};

struct port_info {
	uint64_t m_key, gid_prefix;
	uint16_t lid, sm_lid;
	uint32_t capabilities;
	uint16_t diagnostic, m_key_lease_s;
	uint8_t local_port, width_enabled, width_supported, width_active;
	uint8_t speed_supported, state, physical_state, down_default;
	uint8_t m_key_protection, lmc, speed_active, speed_enabled;
	uint8_t neighbour_mtu, sm_sl, vl_capacity, init_type;
	uint8_t vl_high_limit, arbitration_high_capacity, arbitration_low_capacity;
	uint8_t init_type_reply, mtu_capacity, vl_stall_count, queue_lifetime, operational_vls;
	bool enforces_inbound, enforces_outbound, filters_inbound, filters_outbound;
	uint16_t m_key_violations, pkey_violations, qkey_violations;
	uint8_t guid_capacity;
	bool reregister;
	uint8_t subnet_timeout, response_time, physical_errors, overrun_errors;
	uint8_t extended_speed_active, extended_speed_supported, extended_speed_enabled;
};
DECLARE_LAYOUT(port_info);

#define PORT_INFO_FIELDS(F)                                                                        \
	F(m_key, 64), F(gid_prefix, 64), F(lid, 16), F(sm_lid, 16), F(capabilities, 32),           \
		F(diagnostic, 16), F(m_key_lease_s, 16), F(local_port, 8), F(width_enabled, 8),    \
		F(width_supported, 8), F(width_active, 8), F(speed_supported, 4), F(state, 4),     \
		F(physical_state, 4), F(down_default, 4), F(m_key_protection, 2), RESERVED(3),     \
		F(lmc, 3), F(speed_active, 4), F(speed_enabled, 4), F(neighbour_mtu, 4),           \
		F(sm_sl, 4), F(vl_capacity, 4), F(init_type, 4), F(vl_high_limit, 8),              \
		F(arbitration_high_capacity, 8), F(arbitration_low_capacity, 8),                   \
		F(init_type_reply, 4), F(mtu_capacity, 4), F(vl_stall_count, 3),                   \
		F(queue_lifetime, 5), F(operational_vls, 4), F(enforces_inbound, 1),               \
		F(enforces_outbound, 1), F(filters_inbound, 1), F(filters_outbound, 1),            \
		F(m_key_violations, 16), F(pkey_violations, 16), F(qkey_violations, 16),           \
		F(guid_capacity, 8), F(reregister, 1), RESERVED(2), F(subnet_timeout, 5),          \
		RESERVED(3), F(response_time, 5), F(physical_errors, 4), F(overrun_errors, 4),     \
		RESERVED(16), RESERVED(8), RESERVED(24), RESERVED(16),                             \
		F(extended_speed_active, 4), F(extended_speed_supported, 4), RESERVED(3),          \
		F(extended_speed_enabled, 5)

struct switch_info {
	uint16_t unicast_capacity, multicast_capacity, unicast_top;
	uint8_t default_port, default_multicast_port, other_multicast_port, lifetime;
	bool port_changed; /* a Set of 1 clears it */
	uint16_t multicast_top;
};
DECLARE_LAYOUT(switch_info);

#define SWITCH_INFO_FIELDS(F)                                                                      \
	F(unicast_capacity, 16), RESERVED(16), F(multicast_capacity, 16), F(unicast_top, 16),      \
		F(default_port, 8), F(default_multicast_port, 8), F(other_multicast_port, 8),      \
		F(lifetime, 5), F(port_changed, 1), RESERVED(2), RESERVED(48),                     \
		F(multicast_top, 16)

enum { SM_STATE_MASTER = 3, SM_HIGHEST_PRIORITY = 15 };

struct sm_info {
	uint64_t guid, sm_key;
	uint32_t activity;
	uint8_t priority, state;
};
DECLARE_LAYOUT(sm_info);

#define SM_INFO_FIELDS(F) F(guid, 64), F(sm_key, 64), F(activity, 32), F(priority, 4), F(state, 4)

enum trap_number { TRAP_LINK_CHANGED = 128, TRAP_CAPABILITIES_CHANGED = 144 };
enum notice_type { NOTICE_URGENT = 1, NOTICE_INFORMATION = 4 };

/* With the details of those two traps, which do not overlap. */
struct notice {
	bool is_generic;
	uint8_t type;
	uint32_t producer; /* enum node_type */
	uint16_t trap, issuer_lid;
	uint16_t switch_lid;
	uint16_t port_lid;
	uint32_t capabilities;
};
DECLARE_LAYOUT(notice);
