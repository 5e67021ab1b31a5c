/*
 * The tap service. The daemon tells a `nohca run` that has --fault, --trace or --pcap, and whoever
 * follows the fabric, what happens on a socket of its own, the stream. The CLI does the writing, so
 * a slow terminal or disk holds up nobody else.
 */
#pragma once

#include "control/core_messages.h"
#include "tap/fault_set.h"
#include "transport/address.h"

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
	TAP_LIST_KEPT_RULES, /* those that CORE_DOWN would end */
	/* tap_follow and the stream -> nothing. It lasts as long as the caller's connection. */
	TAP_FOLLOW,
	/* nothing -> nothing: ends the caller's stream with TAP_END */
	TAP_UNFOLLOW,

	/* An adapter's calls. tap_train, cut after its payload or before it -> tap_ruling */
	TAP_TRAIN,
	/* tap_strike -> nothing, if the caller lives to hear it */
	TAP_STRIKE,
	/* tap_call -> as the status, 0 or the `failure` of a rule */
	TAP_CALL,
};

enum { TAP_MAX_FRAME = 4352, TAP_MAX_SPEEDUP = 10000 };

struct tap_frame {
	uint32_t seconds, microseconds; /* of the calendar */
	uint8_t bytes[TAP_MAX_FRAME];	/* from the IP header on, or on a subnet the ERF header */
};

struct tap_end {
	uint64_t lost_lines, lost_frames; /* because the CLI did not keep up */
};

/* A connection message as it leaves, and what the rules did to it. */
struct tap_sighting {
	uint32_t kind;
	bool is_struck;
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

enum { TAP_MAX_PACKETS = 64, TAP_MAX_PAYLOAD = 3 * 4096 };

struct tap_passage {
	struct train train;
	struct address to;
	struct gid source;
	uint16_t slid, pkey; /* on a subnet */
	uint32_t source_qpn;
	uint32_t link_id; /* 0 unless the peer is a process of the fabric */
	bool is_on_wire;  /* it is on another host; with neither, nobody is there */
	bool is_received; /* from there */
	bool is_copy;	  /* of a multicast datagram that has been shown for another member */
	bool is_judged;	  /* earlier, so this is only for the capture */
};

struct tap_train {
	struct tap_passage passage;
	uint8_t payload[TAP_MAX_PAYLOAD];
};

/* The packets after those that pass, and the one after them, have not been looked at. */
struct tap_ruling {
	uint32_t passed;
	struct fault_verdict verdict; /* on the next, if there is one */
};

/* Whether such a packet is shown again as it arrives, so that the capture has its true place. */
static inline bool tap_captures_on_arrival(const struct fault_verdict *verdict)
{
	return verdict->delay_ns || verdict->reorder_ns || verdict->copies;
}

struct tap_strike {
	bool kills;
};

struct tap_call {
	uint32_t point; /* enum tap_point: a verb, or a send request's completion */
};
