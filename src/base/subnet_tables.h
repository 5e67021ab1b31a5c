/*
 * What a subnet manager has set on an InfiniBand fabric, as plain data in memory that the daemon
 * writes and all programs read. There is one switch, and a port is known by the number of the
 * switch's port that its cable leads to. Port 0 is the switch's own.
 *
 * There is no lock. Each field is whole, and `version` moves after every change: read it first, and
 * whatever you derive from the tables is good until it moves.
 */
#pragma once

#include <endian.h>
#include <stdatomic.h>

#include "base/gid.h"
#include "base/util.h"

enum {
	SUBNET_PORTS = 255,
	SUBNET_NO_PORT = 255,
	SUBNET_PKEYS = 128,
	SUBNET_GROUPS = 1024,
	LID_FIRST_MULTICAST = 0xc000,
	LID_PERMISSIVE = 0xffff,
	PKEY_FULL_MEMBER = 0x8000,
	PKEY_PARTITION = 0x7fff,
};

#define GID_DEFAULT_PREFIX UINT64_C(0xfe80000000000000)

/* With the numbers of enum ibv_port_state. */
enum port_state { PORT_DOWN = 1, PORT_INIT, PORT_ARMED, PORT_ACTIVE };
enum physical_state { PHYSICAL_POLLING = 2, PHYSICAL_DISABLED, PHYSICAL_LINK_UP = 5 };

enum port_event {
	PORT_EVENT_ACTIVE,
	PORT_EVENT_ERROR, /* it is ACTIVE no longer */
	PORT_EVENT_LID_CHANGE,
	PORT_EVENT_PKEY_CHANGE,
	PORT_EVENT_GID_CHANGE,
	PORT_EVENT_SM_CHANGE,
	PORT_EVENT_REREGISTER,
	PORT_EVENT_COUNT
};

struct port_table {
	_Atomic uint64_t guid; /* 0 while the switch's port has no adapter */
	_Atomic uint64_t gid_prefix;
	_Atomic uint32_t capabilities; /* enum ibv_port_cap_flags */
	_Atomic uint16_t lid, sm_lid;
	_Atomic uint8_t state, physical_state;
	_Atomic uint8_t switch_state; /* of the other end of the cable */
	_Atomic uint8_t lmc, sm_sl, subnet_timeout;
	_Atomic uint8_t mtu_code;
	_Atomic uint16_t pkeys[SUBNET_PKEYS];
	_Atomic uint32_t events[PORT_EVENT_COUNT]; /* how often each has happened */
};

struct subnet_tables {
	_Atomic uint32_t version;
	struct port_table ports[SUBNET_PORTS];
	_Atomic uint16_t unicast_top; /* LIDs above it have no route */
	_Atomic uint8_t unicast[LID_FIRST_MULTICAST];
	_Atomic uint16_t
		multicast[SUBNET_GROUPS][(SUBNET_PORTS + 15) / 16]; /* a bit for each port */
};

static inline bool lid_is_unicast(uint16_t lid)
{
	return lid && lid < LID_FIRST_MULTICAST;
}

static inline bool lid_is_multicast(uint16_t lid)
{
	return lid >= LID_FIRST_MULTICAST && lid != LID_PERMISSIVE;
}

static inline struct gid gid_from_guid(uint64_t prefix, uint64_t guid)
{
	uint64_t halves[] = { htobe64(prefix), htobe64(guid) };
	struct gid gid;

	memcpy(&gid, halves, sizeof gid);
	return gid;
}

static inline struct gid port_gid(const struct port_table *port)
{
	return gid_from_guid(port->gid_prefix, port->guid);
}

static inline bool port_has_lid(const struct port_table *port, uint16_t lid)
{
	return lid_is_unicast(lid) && lid >> port->lmc == port->lid >> port->lmc;
}

/* Whether anything but subnet management crosses its cable. Data wakes an end that is ARMED. */
static inline bool port_carries_data(const struct port_table *port)
{
	return port->state == PORT_ACTIVE && port->switch_state >= PORT_ARMED;
}

/* Two keys match if they name the same partition and one at least is a full member's. */
static inline bool pkeys_match(uint16_t a, uint16_t b)
{
	return a & PKEY_PARTITION && !((a ^ b) & PKEY_PARTITION) && (a | b) & PKEY_FULL_MEMBER;
}

/* The index of the port's key for the partition of `pkey`, a full member's for choice, or -1. */
static inline int port_pkey_index(const struct port_table *port, uint16_t pkey)
{
	int limited = -1;

	for (int i = 0; i < SUBNET_PKEYS && pkey & PKEY_PARTITION; i++) {
		uint16_t own = port->pkeys[i];

		if (own == (pkey | PKEY_FULL_MEMBER))
			return i;
		if (own == (pkey & PKEY_PARTITION) && limited < 0)
			limited = i;
	}
	return limited;
}

/*
 * The port that takes a packet which port `from` sends to a unicast LID, or SUBNET_NO_PORT. An
 * adapter keeps what is for its own LID. States and keys are not looked at.
 */
static inline uint8_t subnet_route(const struct subnet_tables *tables, uint8_t from, uint16_t lid)
{
	if (port_has_lid(&tables->ports[from], lid))
		return from;
	if (!lid_is_unicast(lid) || lid > tables->unicast_top)
		return SUBNET_NO_PORT;

	uint8_t to = tables->unicast[lid];

	return to != SUBNET_NO_PORT && port_has_lid(&tables->ports[to], lid) ? to : SUBNET_NO_PORT;
}

/* Whether the switch copies a packet for a multicast LID to `port`, if it came in by another. */
static inline bool subnet_copies_to(const struct subnet_tables *tables, uint16_t lid, uint8_t port)
{
	unsigned group = (unsigned)lid - LID_FIRST_MULTICAST;

	return group < SUBNET_GROUPS && tables->multicast[group][port / 16] >> port % 16 & 1;
}
