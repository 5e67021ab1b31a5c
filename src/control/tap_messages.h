/*
 * The tap service. The daemon tells a `nohca run` that has --fault, --trace or --pcap, and whoever
 * follows the fabric, what happens on a socket of its own, the stream. The CLI does the writing, so
 * a slow terminal or disk holds up nobody else.
 */
#pragma once

#include "control/core_messages.h"
#include "tap/fault_rule.h"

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
	/* tap_sighting */
	TAP_SIGHTING,

	/* The CLI's calls. tap_new_rule -> tap_rule_added */
	TAP_ADD_RULE,
	/* tap_scope -> a descriptor of a file of JSON: the rules, or those that were removed */
	TAP_LIST_RULES,
	TAP_CLEAR_RULES,
	/* tap_follow and the stream -> nothing. It lasts as long as the caller's connection. */
	TAP_FOLLOW,
	/* nothing -> nothing: ends the caller's stream with TAP_END */
	TAP_UNFOLLOW,
};

enum { TAP_MAX_FRAME = 4352, TAP_MAX_SPEEDUP = 10000 };

struct tap_frame {
	uint32_t seconds, microseconds; /* of the calendar */
	uint8_t bytes[TAP_MAX_FRAME];	/* from the IP header on */
};

struct tap_end {
	uint64_t lost_lines, lost_frames; /* because the CLI did not keep up */
};

/* A connection message as it leaves, and what the rules did to it. */
struct tap_sighting {
	uint32_t kind;
	bool is_struck;
	int32_t killed_pid;
	char from[CORE_NAME_SIZE];
};

/* Only what this node sends or receives, or everything if it is empty. */
struct tap_scope {
	char node[CORE_NAME_SIZE];
};

struct tap_new_rule {
	struct tap_scope scope;
	char text[FAULT_RULE_SIZE];
	bool seed_is_given;
	uint64_t seed;
};

struct tap_rule_added {
	uint64_t seed;
	char error[FAULT_ERROR_SIZE];
};

enum tap_output { TAP_WANTS_TRACE = 1, TAP_WANTS_FRAMES = 2, TAP_WANTS_SIGHTINGS = 4 };

struct tap_follow {
	struct tap_scope scope; /* of the trace */
	uint32_t outputs;	/* enum tap_output */
};
