/*
 * The memory that processes on a fabric share. Each has a segment that only it writes, and a bell
 * that anyone may ring. Each pair of processes that talk has two rings, one for each direction,
 * which carry the trains of all their QPs.
 *
 * Nothing here is a lock, and a peer may stop, die or scribble at any instruction.
 */
#pragma once

#include <sys/uio.h>

#include "transport/published.h"

/* Keeps what two processes write apart, though CPUs fetch cache lines in pairs. */
#define APART _Alignas(2 * CACHE_LINE)

/* What a sender must do for a process to notice a train. */
enum attention {
	ATTENTION_POLLING, /* nothing */
	ATTENTION_HELPER,  /* raise its doorbell, an eventfd */
	ATTENTION_SLEEPER, /* ring its bell, where one of its threads waits for a completion */
	ATTENTION_MASK = 3,
	ATTENTION_EPOCH = 4, /* added at each change: a sender calls once for each value */
};

enum { DYING_REPORT_SIZE = 2048 };

struct segment {
	APART _Atomic uint32_t attention;
	/* A robust futex, which the kernel marks when the process exits or execs. */
	APART _Atomic uint32_t life;
	/* A peer that finds `cookie` at `cookie_address` of `pid` may place data there directly. */
	int32_t pid;
	uint64_t cookie, cookie_address;
	APART char dying[DYING_REPORT_SIZE]; /* a line for each object that is kept from going */
	struct published tables;
};

/* A futex. Threads sleep on it with a bit for what they wait for, and this one if they drive. */
#define BELL_TRAINS UINT32_C(1)

struct bell {
	_Atomic uint32_t rung;
	_Atomic uint64_t placed_bytes; /* that peers have written or read directly */
};

enum {
	RING_SLOTS = 256,
	RING_DATA_SIZE = 512 * 1024,
	RING_MAX_PAYLOAD = 64 * 1024,
};

#define PAYLOAD_IN_SLOT UINT32_MAX

struct slot {
	_Atomic uint32_t stamp; /* how many trains have been sent, with this one; written last */
	uint32_t payload;	/* an offset into the ring's data, or PAYLOAD_IN_SLOT */
	struct train train;
};

_Static_assert(sizeof(struct slot) == CACHE_LINE, "a small send crosses in one cache line");

/*
 * The placement that the ring's writer has under way in the reader's memory. The system call takes
 * its remote addresses from here, so the reader cancels it by zeroing the first.
 */
struct placement_notice {
	_Atomic uint32_t turn; /* differs for each one; 0 when there is none */
	int32_t thread;
	uint32_t qpn, rkey;
	struct iovec remote[2];
};

struct ring {
	APART _Atomic uint32_t taken; /* trains that the reader is done with */
	APART _Atomic uint8_t wants_room;
	APART struct placement_notice placement;
	APART struct slot slots[RING_SLOTS];
	_Alignas(4096) uint8_t data[RING_DATA_SIZE];
};

/* The ring that each end writes. A process that talks to itself uses one. */
struct ring_pair {
	struct ring from[2];
};
