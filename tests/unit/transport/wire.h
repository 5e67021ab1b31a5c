/* Two adapters with an RC QP each, joined by a wire that a test controls. Time is virtual. */
#pragma once

#include "testing.h"
#include "transport/posting.h"
#include "transport/qp.h"

enum {
	MEMORY_SIZE = 256 * 1024,
	QUEUE_DEPTH = 64,
	MAX_SGES = 3,
	MAX_INLINE = 48,
	WIRE_CAPACITY = 64,
	WIRE_MAX_PAYLOAD = 4096,
	ACK_TIMEOUT = 14
};

#define TIMEOUT_NS (UINT64_C(4096) << ACK_TIMEOUT)

struct packet {
	struct train train;
	uint8_t payload[WIRE_MAX_PAYLOAD];
};

struct end {
	struct hca hca;
	struct link link;
	struct listener listener;
	struct wire *wire;
	struct pd *pd;
	struct cq *cq;
	struct mr *mr;
	struct qp *qp;
	uint8_t *memory;
	unsigned events;
	enum ibv_event_type last_event;
	/* What this end has sent and the wire still holds. */
	struct packet sent[WIRE_CAPACITY];
	unsigned in_flight;
	unsigned built; /* trains that have taken the shortcut */
};

struct wire {
	struct end a, b;
	struct timer_queue timers;
	uint64_t now_ns;
	struct rng rng;
	unsigned loss_percent, duplicate_percent, reorder_percent;
};

/* Both QPs are in RTS, with an MTU of 1024, 7 retries, endless RNR retries and this first PSN. */
struct wire *wire_create(uint64_t seed, uint32_t first_psn);
/* The same on links that have a window, as those to other hosts do. */
struct wire *wire_create_paced(uint64_t seed, uint32_t first_psn, uint32_t window);
/* Two iWARP adapters, whose QPs have no stream yet. */
struct wire *wire_create_iwarp(uint64_t seed);
/* Fails the test if an object is left. */
void wire_destroy(struct wire *wire);

/* Takes the oldest packet that an end has sent off the wire. */
struct packet wire_take(struct end *from);
void wire_deliver(struct end *to, const struct packet *packet);
/* Both of those, from one end to the other. */
struct packet wire_pass(struct end *from);
/* Passes packets on, with the wire's faults, until it is empty. */
void wire_run(struct wire *wire);
/* Moves time on to the next timer, and runs it. Returns false if there is none. */
bool wire_next_timer(struct wire *wire);

/* Offsets are into the ends' memory. An atomic adds 1. */
void post_send(struct end *end, enum ibv_wr_opcode opcode, uint32_t local, uint32_t remote,
	       uint32_t length);
/* The same in two steps, between which a test may change the request. */
struct send_wqe *build_send(struct end *end, enum ibv_wr_opcode opcode, uint32_t local,
			    uint32_t remote, uint32_t length);
void post_built(struct end *end);
void post_recv(struct end *end, uint32_t offset, uint32_t length);
/* Takes the next completion, which must have this status. */
struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status);
