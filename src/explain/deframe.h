/*
 * Finds the FPDUs in one direction of a TCP stream, keeping only their headers. Bytes may be
 * missing. If a header is among them, or the capture starts late, it hunts for a run of headers
 * whose lengths lead from each to the next.
 */
#pragma once

#include "explain/dissect.h"
#include "wire/fpdu.h"

enum { DEFRAME_HEAD_SIZE = FPDU_LENGTH_SIZE + DDP_UNTAGGED_SIZE + TERMINATE_MAX_SIZE, LEADS = 8 };

/* All zeroes is a stream that has yet to be hunted in. */
struct deframer {
	bool in_step, crc, markers;
	bool certain;	   /* it is iWARP, so one likely header at a segment's start will do */
	uint64_t position; /* in the stream, from the first FPDU if there are markers */

	/* The FPDU in progress, without its markers. */
	uint32_t size, have, head_size, sum;
	bool announced, has_holes;
	uint8_t head[DEFRAME_HEAD_SIZE], crc_field[FPDU_CRC_SIZE];

	/* Where the next header would be, if one that looked right was one. */
	struct lead {
		uint64_t position;
		unsigned headers;
	} leads[LEADS];
	unsigned lead_count;
};

struct fpdu {
	enum { FPDU_NONE, FPDU_SEGMENT, FPDU_WRONG_CRC, FPDU_NONSENSE, FPDU_LOST } event;
	struct ddp_header header;
	uint32_t payload_size;
	struct reader payload; /* as much of its start as there is */
};

/* Takes bytes off `extent` until there is something to tell, or none are left. */
struct fpdu deframe(struct deframer *deframer, struct extent *extent);

static inline bool deframer_is_inside(const struct deframer *deframer)
{
	return deframer->in_step && deframer->have;
}
