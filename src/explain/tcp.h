/* Puts each TCP connection's bytes in order for iwarp.c, and notes what TCP itself does. */
#pragma once

#include "explain/analysis.h"

/* Sides here are TCP's: the client sent the SYN, or else the first packet. */
struct tcp_flow {
	struct list link;
	struct party parties[SIDES];
	uint64_t packets;
	struct moment last;
	bool carried; /* any bytes */

	uint32_t initial_sequence;
	struct marks syns;
	struct moment accepted, reset;
	enum side resetter;

	struct tcp_half {
		bool started;
		uint32_t next;
		struct held *held, *last_held; /* segments ahead of a gap, in order */
		size_t held_count;
		struct moment fin;
		struct marks resent, full_window, missed;
	} halves[SIDES];

	struct iwarp *iwarp; /* NULL before the first bytes */
};

void tcp_take(struct analysis *analysis, const struct dissection *packet);
void tcp_conclude(struct analysis *analysis);
