/*
 * A simulated world for the product's own connection managers: two nodes, a network, a virtual
 * clock, and the programs' ids.
 *
 * Nothing happens by itself. Packets, send completions, route lookups and timers wait until a test
 * picks them, in any order. The world checks what must always hold, and keeps the first violation.
 * All of it lives in the memory that it was given, so a copy of that memory is a copy of the world.
 */
#pragma once

#include <stdio.h>

#include "cm/id.h"
#include "cm/iw/table.h"

enum sim_side { A, B, SIM_NODES };

enum {
	SIM_ADAPTERS = 2, /* the second exists only if a test adds it */
	SIM_PORT = 7174,
	SIM_TRACKED_QPNS = 64,
	SIM_VIOLATION_SIZE = 200,
};

/* How far a program knows its id to have come. It decides which events are legal. */
enum sim_phase {
	SIM_NEW,
	SIM_LISTENING,
	SIM_DIALLING, /* inside a connect that has yet to return */
	SIM_CONNECTING,
	SIM_ANSWERED,
	SIM_REQUESTED,
	SIM_ACCEPTING, /* inside such an accept */
	SIM_ACCEPTED,
	SIM_CONNECTED,
	SIM_DISCONNECTING,
	SIM_DISCONNECTED,
	SIM_OVER,
	SIM_DESTROYED,
};

struct sim_id {
	struct list link;
	struct cm_id *cm; /* NULL once destroyed */
	enum sim_side side;
	enum sim_phase phase;
	unsigned number;
	bool datagram;
	uint32_t qpn;
	int returned;  /* by its last call that gave -EINPROGRESS */
	uint8_t label; /* the first byte of private data, in its request and in the answer */
};

struct sim_event {
	struct list link;
	struct sim_id *id;
	struct cm_event event;
};

struct sim_packet {
	struct list link;
	enum sim_side from, to;
	unsigned adapter; /* the receiver's */
	enum cm_mad_kind kind;
	uint32_t local_id, remote_id;
	uint64_t owner, sent_ns;
	uint64_t digest; /* of the fields that steer the protocol */
	struct cm_packet packet;
};

/* An answer that a host owes its core: a send completion, or else a route. */
struct sim_debt {
	struct list link;
	enum sim_side side;
	struct mad_send *send;
	enum cm_mad_kind kind;
	struct cm_id *id;
	int status;
	struct cm_route_answer answer;
};

struct sim_node {
	struct sim *sim;
	enum sim_side side;
	struct cm_node *cm;
	struct cm_adapter *adapters[SIM_ADAPTERS];
	unsigned starts;
	uint64_t held_qpns; /* one bit for each of the first SIM_TRACKED_QPNS */
	size_t held_count;
};

struct sim_config {
	const struct cm_memory *memory; /* NULL for the heap */
	uint64_t seed;
	uint8_t max_retries;
	uint32_t speedup;
	bool iwarp; /* both nodes are: see sim/tcp.h */
	bool keep_events;
	FILE *log; /* gets the ladder, unless NULL */
};

/* What the cores did since a test last cleared it. */
struct sim_activity {
	unsigned arrivals; /* requests admitted */
	unsigned refusals; /* REJs other than a program's own */
	unsigned dreqs;
};

struct sim {
	struct sim_config config;
	struct cm_memory core_memory;
	struct timer_queue timers;
	struct object_registry registry;
	uint64_t now_ns;
	struct sim_node nodes[SIM_NODES];
	struct list ids, events, packets, debts, sockets;
	unsigned ids_made;

	/* Switches, for tests to set at any time. */
	bool late_completions;	  /* else a send completes inside the call that makes it */
	bool late_routes;	  /* likewise, for requests */
	bool late_own_routes;	  /* and for cm_id_resolve_addr() */
	bool refuse_requests;	  /* the host has no room for a new id */
	unsigned fail_allocation; /* the cores' nth allocation from now fails; 0 for none */
	struct mpa_wishes wishes; /* of ids that are made from now on */

	size_t allocations, blocks; /* the cores': ever made, and still live */
	struct sim_activity activity;
	const struct sim_debt *completing;
	const struct iw_socket *doomed; /* it is being told of its end */
	struct tcp_bytes *last_written;
	uint32_t
		iw_cells_taken[IW_CM_STATES]; /* a bit for each input that has led out of a state */
	char violation[SIM_VIOLATION_SIZE];
};

/* sim.c: the world. */

struct sim *sim_create(const struct sim_config *config);
/* Frees the world as it is. Returns how many blocks the cores have failed to give back. */
size_t sim_free(struct sim *sim);

void *sim_allocate(struct sim *sim, size_t size);
void sim_release(struct sim *sim, void *block);
PRINTF_LIKE(2) void sim_violate(struct sim *sim, const char *format, ...);
PRINTF_LIKE(2) void sim_log(const struct sim *sim, const char *format, ...);

static inline char sim_name(enum sim_side side)
{
	return (char)('A' + side);
}

void sim_add_adapter(struct sim *sim, enum sim_side side);

/* The node crashes and comes back with the same GUID. Its programs are gone. */
void sim_restart(struct sim *sim, enum sim_side side);

/* With `keep_copy` the network duplicates the packet: one copy arrives, one stays in flight. */
void sim_deliver(struct sim *sim, struct sim_packet *packet, bool keep_copy);
void sim_drop(struct sim *sim, struct sim_packet *packet);
void sim_pay(struct sim *sim, struct sim_debt *debt);
void sim_pay_all(struct sim *sim);

void sim_advance(struct sim *sim, uint64_t ns);
/* Expires one timer, whatever its deadline, and leaves the clock alone. */
void sim_expire(struct sim *sim, struct timer *timer);

/* host.c */

extern const struct cm_host sim_host;

/* 192.0.2.1 and 2001:db8::1 are A's, .2 and ::2 B's, and the second adapters' are ten higher. */
struct cm_address sim_address(enum sim_side side, unsigned adapter, uint16_t family, uint16_t port);
const struct device_info *sim_device(enum sim_side side, unsigned adapter);
struct cm_mad sim_decode(const struct sim_packet *packet);

/* programs.c: the calls, which keep each id's phase, and the check on its events. */

struct sim_id *sim_adopt(struct sim *sim, enum sim_side side, struct cm_id *cm, bool datagram);
void sim_take_event(struct sim *sim, struct sim_id *id, const struct cm_event *event);
void sim_take_return(struct sim *sim, struct sim_id *id, int status);

/* These two give NULL if memory runs out. */
struct sim_id *sim_id_create(struct sim *sim, enum sim_side side, enum cm_port_space space);
struct sim_id *sim_listen(struct sim *sim, enum sim_side side, enum cm_port_space space,
			  int backlog);

/* Takes an id to ROUTE_RESOLVED, towards SIM_PORT on `to`. */
int sim_resolve(struct sim_id *id, enum sim_side to);

/* The lowest QP number that no id of the node has and that its core does not hold. */
uint32_t sim_free_qpn(const struct sim *sim, enum sim_side side);

/* A NULL `param` stands for a free QP number, and the id's label as private data. */
int sim_connect(struct sim *sim, struct sim_id *id, const struct cm_conn_param *param);
int sim_accept(struct sim *sim, struct sim_id *id, const struct cm_conn_param *param);
int sim_establish(struct sim *sim, struct sim_id *id);
int sim_reject(struct sim *sim, struct sim_id *id);
int sim_notify(struct sim *sim, struct sim_id *id);
int sim_disconnect(struct sim *sim, struct sim_id *id);
void sim_destroy(struct sim *sim, struct sim_id *id);

/* checks.c */

/* No destroyed id is kept by anything but an answer that its host owes. */
void sim_check_holders(struct sim *sim);

/* With every id destroyed and nothing in flight or owed: runs the timers out, and finds nothing. */
void sim_check_rest(struct sim *sim);

/* Destroys every id, loses every packet, pays every debt, and checks the rest. */
void sim_wind_down(struct sim *sim);
