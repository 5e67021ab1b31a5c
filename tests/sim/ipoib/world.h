/*
 * A simulated subnet for the IPoIB core: ports, an SA, a CM, a wire, and a small IP stack behind
 * each port. Whatever would take time is an event, and events happen in any order.
 *
 * It is harsher than the real thing: an answer still comes after its question was cancelled. It
 * keeps a record of everything that a port takes, and calls violation() on any misuse.
 */
#pragma once

#include "base/rng.h"
#include "ipoib/port.h"

enum { A, B, C, HOSTS };
enum { SIM_QKEY = 0xb1b, SIM_DATAGRAM_MTU = 2044, SIM_MAX_GROUPS = 4, SIM_PKEY = 0xffff };

struct world;

struct host {
	struct world *world;
	struct ipoib_port *port;
	struct ipoib_address address;
	uint16_t lid;
	bool active, carrier, closing;
	uint32_t send_room;
	uint64_t inputs; /* frames and messages that the port has been given */
	uint64_t queries, joins, requests;

	/* The IP stack. */
	uint8_t mac[MAC_SIZE];
	uint8_t peer_macs[HOSTS][MAC_SIZE];
	bool resolved[HOSTS];
	uint32_t pongs[HOSTS], group_packets, too_big_mtu;
	struct gid groups[SIM_MAX_GROUPS];
	size_t group_count;
};

struct world {
	struct cm_memory memory;
	struct host hosts[HOSTS];
	struct rng rng;
	uint64_t now_ns, last_request_key;
	struct timer_queue timers;
	struct object_registry objects;
	struct list events, blocks, tickets;
	bool cm_is_silent, sa_is_silent; /* their events wait */
	uint32_t trouble_percent;	 /* of all that can fail or be lost */
	/* The last message that went on the wire, and the last frame that reached a stack. */
	uint8_t sent[ETHERNET_HEADER_SIZE + IPOIB_MAX_MTU],
		delivered[ETHERNET_HEADER_SIZE + IPOIB_MAX_MTU];
	size_t sent_size, delivered_size;
};

/* The program that uses the world defines it. */
PRINTF_LIKE(1) _Noreturn void violation(const char *format, ...);

/* world.c. A and B are in connected mode and C in datagram mode. Their ports are down. */
struct world *world_create(uint64_t seed);
/* Closes the ports, lets every event happen, and checks that nothing is left. */
void world_destroy(struct world *world);

/* Lets one event happen, if any can. */
bool world_step(struct world *world);
void world_settle(struct world *world);
void world_advance(struct world *world, uint64_t ns);
/* The CM's waiting events are lost, and nobody is told. */
void world_lose_cm_events(struct world *world);

void host_change(struct host *host, enum ipoib_change change, bool active);
void host_close(struct host *host);
/* A new port with another QP number takes the place of the old. */
void host_restart(struct host *host);
void host_transmit(struct host *host, uint8_t *frame, size_t size);
void host_transmit_later(struct host *host, const uint8_t *frame, size_t size);
void host_receive(struct host *host, const struct ipoib_origin *origin, const uint8_t *message,
		  size_t size);
/* Valid until the next call. */
const struct ipoib_report *host_report(struct host *host);
/* How many memberships the SA has for it. */
size_t host_memberships(const struct host *host);

/* stack.c. Host N is 10.0.0.N+1 and fd00::N+1, and group N is 239.0.0.N. */
void stack_take(struct host *host, const uint8_t *frame, size_t size);
void stack_arp(struct host *host, int target);
void stack_solicit(struct host *host, int target);
void stack_announce(struct host *host);
/* Does nothing unless the target has been resolved. `size` is that of the IP packet. */
void stack_ping(struct host *host, int target, size_t size);
void stack_multicast(struct host *host, uint32_t group);
/* `groups` has a bit for each group to be in. */
void stack_join(struct host *host, unsigned groups);
