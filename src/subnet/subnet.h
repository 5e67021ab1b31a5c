/*
 * An InfiniBand subnet as its management sees it: one switch, and a cable from it to each adapter.
 * It carries MADs, answers those that hardware would, and keeps the tables that rule all other
 * traffic. It does no I/O and reads no clock.
 */
#pragma once

#include "base/subnet_tables.h"
#include "base/timer.h"
#include "subnet/packet.h"
#include "wire/smp.h"

struct subnet;
struct subnet_port;

/* What has crossed an adapter's cable, seen from the adapter. */
struct port_traffic {
	uint64_t sent_bytes, sent_packets, received_bytes, received_packets;
};

/* `context` is what the port was added with: NULL for the switch's own. */
struct subnet_host {
	uint64_t (*now_ns)(void);
	/* Every packet that a port sends, once. It goes on if the host calls subnet_carry(). */
	void (*transmit)(struct subnet *subnet, const struct subnet_packet *packet);
	/* An adapter's port_table has changed. `events` has bit N for each enum port_event N. */
	void (*port_changed)(void *context, unsigned events);
	/* A forwarding table has changed. */
	void (*routes_changed)(void);
	/* All but MADs, since the port was added. */
	struct port_traffic (*traffic)(void *context);
};

struct subnet_config {
	const struct subnet_host *host;
	struct timer_queue *timers;
	struct subnet_tables *tables; /* all zeroes */
	uint64_t switch_guid;
};

MUST_USE int subnet_create(const struct subnet_config *config, struct subnet **subnet);
/* It must have no adapters and no agents left. */
void subnet_destroy(struct subnet *subnet);

/* As if the power had been off: all that a manager has set is forgotten. */
void subnet_reset(struct subnet *subnet);

struct subnet_adapter {
	uint64_t guid;
	const char *description;
	uint8_t mtu_code; /* 0 for the most that the switch takes */
};

/*
 * Plugs a new adapter in, where it was before if it can be. -ENOSPC if the switch is full, -EEXIST
 * if the GUID is in use. Neither this nor removing calls port_changed.
 */
MUST_USE int subnet_port_add(struct subnet *subnet, const struct subnet_adapter *adapter,
			     void *context, struct subnet_port **port);
/* It must have no agents left. */
void subnet_port_remove(struct subnet_port *port);

/* NULL if there is no adapter at that number. Number 0 is the switch's own port. */
struct subnet_port *subnet_port_at(struct subnet *subnet, uint8_t number);
uint8_t subnet_port_number(const struct subnet_port *port);
const struct port_table *subnet_port_table(const struct subnet_port *port);
void *subnet_port_context(const struct subnet_port *port);

/* The port is DOWN before pulling returns. Plugged in, it is in INIT until a manager acts. */
void subnet_port_set_cable(struct subnet_port *port, bool plugged);

/* Says whether a subnet manager runs on the port. */
void subnet_port_set_manager(struct subnet_port *port, bool present);

/* Copies the packet, and takes it through the switch from a timer that is due at once. */
void subnet_carry(struct subnet *subnet, const struct subnet_packet *packet);

/* Does not wait for that timer with the packets of QP 0, nor with those that they cause. */
void subnet_settle(struct subnet *subnet);
/* Nor with the other packets that wait now. Neither is for use from a callback. */
void subnet_deliver_waiting(struct subnet *subnet);

/* MADs, by what became of them. */
#define SUBNET_COUNTERS(X)                                                                         \
	X(mads_sent)                                                                               \
	X(dropped_no_route)                                                                        \
	X(dropped_bad_key)                                                                         \
	X(dropped_malformed)                                                                       \
	X(dropped_unclaimed)                                                                       \
	X(dropped_no_memory)

struct subnet_counters {
#define X(name) uint64_t name;
	SUBNET_COUNTERS(X)
#undef X
};

const struct subnet_counters *subnet_counters(const struct subnet *subnet);

/* The port that the packet would reach now, or SUBNET_NO_PORT. */
uint8_t subnet_destination(const struct subnet *subnet, const struct subnet_packet *packet);
