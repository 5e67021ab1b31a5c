/* What transfer.c gathers and transfer_verdict.c judges. */
#pragma once

#include "explain/transfer.h"
#include "wire/sequence.h"

enum { GAPS_KEPT = 8 };

enum nak_code { NAK_SEQUENCE, NAK_INVALID_REQUEST, NAK_ACCESS, NAK_OPERATION };

/* A message. Its packet is 0 if the capture does not have it. */
struct request {
	struct moment sent;
	uint64_t address;
	uint32_t psn, last_psn, rkey, length;
	enum work work : 8;
	bool has_range, complete, wants_ack;
};

/* One side's requests, and the responses to them. */
struct flow {
	bool started, answered;
	bool loose; /* the last request was a read of an unknown number of PSNs */
	uint32_t first_psn, last_psn, next_psn, next_response_psn;
	struct moment last_request;

	/* A ring of the unacknowledged messages, or of the latest if they are very many. */
	struct request *open;
	uint32_t open_first, open_count, open_room;

	/* PSNs that were skipped, so that they count as new when they come. */
	struct gap {
		uint32_t first, end;
	} gaps[GAPS_KEPT];
	struct marks skips, sequence_naks, duplicates;

	/* A round of retransmission starts where the PSN steps back. */
	enum prompt { PROMPT_TIMEOUT, PROMPT_SEQUENCE, PROMPT_RNR } prompt, round_prompt;
	struct marks resent, timeouts;
	struct marks streak; /* the latest timeouts, all of one request */
	struct request streak_request;
	bool moved_on; /* it has sent something new since */

	struct marks rnr_naks;
	uint8_t rnr_timer;
	struct moment stall; /* the first RNR NAK for a request that is still not taken */
	struct request stalled;
	int64_t stalled_ns; /* in all, without that one */

	struct moment refusal;
	uint8_t refusal_code;
	struct request refused;
};

struct transfer {
	struct flow flows[SIDES];
	uint32_t mtu; /* 0 until a packet shows it */
	uint64_t partner_searches;
};

/* "the WRITE of packet 12 (64 bytes at 0x1000, rkey 0x1a2b)". */
struct phrase request_text(const struct request *request);

static inline struct request *flow_oldest(const struct flow *flow)
{
	return flow->open_count ? &flow->open[flow->open_first] : NULL;
}
