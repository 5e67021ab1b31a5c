/* What iwarp.c gathers and iwarp_verdict.c judges. */
#pragma once

#include "explain/deframe.h"
#include "explain/iwarp.h"
#include "wire/mpa_frame.h"

/* Arrays and sides here are TCP's, which iwarp_side() turns into the story's. */
struct iwarp {
	struct story *story; /* NULL until it is known to be iWARP */
	bool reversed;	     /* TCP's server sent the MPA request */
	uint64_t searched;   /* bytes, before that */
	bool cut_short;	     /* the snap length hid what might have told */

	struct direction {
		/* An MPA frame that has begun. */
		uint8_t *frame_bytes;
		size_t frame_size;

		struct moment framed; /* its MPA frame */
		bool wants_crc, wants_markers;
		struct deframer deframer;
		bool inside_message;
		uint64_t open_reads; /* its own */
		struct moment last_read;
		struct marks wrong_crcs, nonsense, lost;
	} directions[SIDES];

	struct moment request, reply, bad_reply;
	bool rejected;
	const char *reply_data;

	struct moment terminated;
	enum side terminator;
	bool has_cause;
	struct terminate terminate;
};

static inline enum side iwarp_side(const struct iwarp *iwarp, enum side side)
{
	return iwarp->reversed ? other(side) : side;
}

/* Begins the story of a connection, with what TCP has done so far. */
struct story *iwarp_begin(struct analysis *analysis, const struct tcp_flow *flow, bool reversed);

/* "Write". */
const char *rdmap_label(enum rdmap_opcode opcode);
