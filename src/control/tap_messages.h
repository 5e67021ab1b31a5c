/*
 * The tap service: what the daemon tells a `nohca run` that has --fault, --trace or --pcap, on a
 * socket of its own. The CLI does the writing, so a slow terminal or disk holds up nobody else.
 */
#pragma once

#include "control/message.h"

/* The option that the socket comes with. */
#define TAP_OPTION_STREAM "tap"

enum tap_message_type {
	/* Text without a newline: a line of the ladder, and a remark to the user. */
	TAP_TRACE = CONTROL_FIRST_TYPE(SERVICE_TAP),
	TAP_REMARK,
	/* tap_frame, cut after the frame's last byte */
	TAP_FRAME,
	/* tap_end, the last message */
	TAP_END,
};

enum { TAP_MAX_FRAME = 4352, TAP_MAX_SPEEDUP = 10000 };

struct tap_frame {
	uint32_t seconds, microseconds; /* of the calendar */
	uint8_t bytes[TAP_MAX_FRAME];	/* from the IP header on */
};

struct tap_end {
	uint64_t lost_lines, lost_frames; /* because the CLI did not keep up */
};
