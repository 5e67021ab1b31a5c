/*
 * Scenario tests that read like ladder diagrams. Time is virtual, and nothing moves unless the test
 * says so. Each test's teardown fails on a packet or an event that it did not expect, on anything
 * that the world's own checks have found, and on anything left once every id is destroyed.
 *
 * LADDER=1 in the environment prints what happens.
 */
#pragma once

#include <errno.h>

#include "sim/sim.h"
#include "testing.h"

/* Linux's intervals on RoCE. */
#define ACTIVE_RESEND_NS (6144 * NS_PER_MS)
#define PASSIVE_RESEND_NS (4096 * NS_PER_MS)
#define RESEND_AFTER_MRA_NS (67584 * NS_PER_MS)
#define TIMEWAIT_NS (2048 * NS_PER_MS)

enum { TRANSMISSIONS = 16 };

int ladder_setup(void **state);
int ladder_teardown(void **state);

#define LADDER(test) cmocka_unit_test_setup_teardown(test, ladder_setup, ladder_teardown)

/*
 * Takes the oldest packet in flight that fits the arrow, and returns it.
 *
 *     "A ---REQ--> B"      it arrives            "A <--REJ 10--- B"   with this reason
 *     "A ---RTU--x B"      it is lost            "A x--REP--- B"
 *     "A ---REQ-->> B"     it arrives, and a copy stays in flight
 */
struct cm_mad wire(struct sim *s, const char *arrow);

/* Hands a node a message from a peer that the test plays itself, at the other node's address. */
void forge(struct sim *s, enum sim_side to, const struct cm_mad *mad);
void forge_bytes(struct sim *s, enum sim_side to, const uint8_t *bytes, size_t size);

/* A REQ from that peer for SIM_PORT on `to`. */
struct cm_mad forged_req(enum sim_side to, uint32_t comm_id, uint32_t qpn);

/* Takes the id's oldest event. */
struct cm_event expect(struct sim *s, const struct sim_id *id, enum cm_event_type type, int status);

/* Takes the oldest event of all, a CONNECT_REQUEST, and returns the new id. `event` may be NULL. */
struct sim_id *incoming(struct sim *s, struct cm_event *event);

/* No packet is in flight and no event unread. */
void quiet(struct sim *s);
/* Loses every packet and ignores every event, and returns how many of both there were. */
size_t flush(struct sim *s);

/* An id that has resolved its route to SIM_PORT, and one that has then connected. */
struct sim_id *resolved(struct sim *s, enum sim_side side, enum sim_side to,
			enum cm_port_space space);
struct sim_id *connecting(struct sim *s, enum sim_side side, enum sim_side to);
struct sim_id *listening(struct sim *s, enum sim_side side);

struct pair {
	struct sim_id *a, *b;
};

/* Each of these has A connect to B, which must be listening, and goes one step further. */
struct pair requested(struct sim *s);	/* B has the request */
struct pair accepted(struct sim *s);	/* B's REP is in flight */
struct pair answered(struct sim *s);	/* A has the response */
struct pair confirmed(struct sim *s);	/* A's RTU is in flight */
struct pair established(struct sim *s); /* B has ESTABLISHED */

/* From the REP of an accepted pair to ESTABLISHED. */
void finish_handshake(struct sim *s, struct pair pair);

/* The state of the id's connection, as status reports name it. */
const char *state_of(const struct sim *s, const struct sim_id *id);
uint64_t counted(const struct sim *s, enum sim_side side, enum cm_counter counter);
struct cm_snapshot snapshot_of(const struct sim_id *id);

/* Every dying object with its holders, but without numbers: "connection, held by timewait; ". */
const char *dying(const struct sim *s);

#define ok(call) assert_int_equal(call, 0)
