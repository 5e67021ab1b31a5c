/*
 * The memory that the conductor shares with its workers. It says where each lane listens, and what
 * has been broken on purpose. So a connection that ends early can tell whether it has an excuse.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "base/rng.h"
#include "base/util.h"

enum { MOST_WORKERS = 16, MOST_LANES = 8, DIALS_PER_LANE = 4 };

/* A count that is odd while something is going on. Whoever notes it can later tell if it has. */
typedef _Atomic uint32_t spell;

static inline bool spell_has_touched(const spell *count, uint32_t noted)
{
	return noted % 2 || *count != noted;
}

/*
 * A connection's name, for as long as both ends mean to see it through. An end clears it before it
 * does anything else. The acceptor adds PACT_REQUESTED.
 */
typedef _Atomic uint64_t pact;
#define PACT_REQUESTED UINT64_C(1)

enum total {
	TOTAL_WHOLE,
	TOTAL_REFUSED,
	TOTAL_EXCUSED,
	TOTAL_COMPLETIONS,
	TOTAL_BYTES,
	TOTAL_DATAGRAMS,
	TOTAL_ERRANDS,
	TOTAL_COUNT
};

struct board_lane {
	/* The listener's port in the low 16 bits, and a count of listeners. 0 if there is none. */
	_Atomic uint32_t door;
	_Atomic uint32_t heartbeat, ends;
	pact pacts[DIALS_PER_LANE];
};

struct board_worker {
	spell death;
	/* Where its datagram QP is. Each word stands alone, and a mixture is merely undeliverable.
	 */
	_Atomic uint32_t qpn, lid;
	_Atomic uint64_t gid[2];
	struct board_lane lanes[MOST_LANES];
};

struct plan {
	uint64_t seed;
	uint32_t workers, lanes;
	uint32_t pause_ms; /* the mean time between a lane's bursts of connections */
	uint32_t patience_s;
	uint32_t network; /* 127.x.y.0, in host order */
	bool iwarp;
};

enum phase { PHASE_BUSY, PHASE_CALM, PHASE_OVER };

struct board {
	struct plan plan;
	_Atomic enum phase phase;
	spell rough; /* rules that may break any connection */
	spell lossy; /* rules that may lose a CM message that is sent only once */
	_Atomic uint64_t totals[TOTAL_COUNT];
	struct board_worker workers[MOST_WORKERS];
};

extern struct board *board;

/* Makes a board, and returns a descriptor by which a child can map it. */
int board_create(const struct plan *plan);
void board_map(int fd);

/* Relaxed, so that counting orders nothing between threads and hides no race. */
static inline void board_count(enum total total, uint64_t amount)
{
	atomic_fetch_add_explicit(&board->totals[total], amount, memory_order_relaxed);
}

/* Workers take turns between two nodes. In host order. */
static inline uint32_t board_address(uint32_t worker)
{
	return board->plan.network + 2 + worker % 2;
}

static inline bool one_in(struct rng *rng, uint32_t count)
{
	return rng_below(rng, count) == 0;
}

uint64_t now_ms(void);

/* Ends the process at once, with a message. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);

#define must(condition)                                                                            \
	((condition) ? (void)0                                                                     \
		     : fail("%s:%d: not %s; last error: %m", __FILE__, __LINE__, #condition))
