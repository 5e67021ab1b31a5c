/* What handshake.c gathers and handshake_verdict.c judges. */
#pragma once

#include "explain/handshake.h"
#include "wire/cm_mad.h"

/* The copies of one message from one side. */
struct message {
	enum cm_mad_kind kind;
	enum side from;
	uint64_t tid;
	struct marks sent; /* the first, and the retransmissions */
	/* Copies that came too soon to be retransmissions, or after the sender had its answer. */
	struct marks duplicates;
	uint64_t unheard_answer; /* a packet that should have stopped the retransmissions */
};

struct handshake {
	uint32_t ids[SIDES];
	bool has_id[SIDES];
	bool claimed; /* the QPs' packets are this story's */
	bool data_before_rtu;

	struct message *messages;
	uint32_t message_count;

	uint32_t mtu, qkey;
	uint8_t retry_count, cm_retries;
	bool has_terms;

	/* A REJ or a SIDR_REP that refuses. */
	struct refusal {
		struct moment sent;
		enum side from;
		uint16_t reason;
		bool has_reason;
		bool of_repeat; /* the REQ had been accepted or taken up, and then came again */
		const char *private_data;
	} refusal, earlier_refusal;

	/* Replies to a repeated REQ from a second id of the server, and what follows them. */
	struct marks ghost;

	/* A connection that had the QP number of this one's REQ or REP, and was not closed. */
	const struct story *predecessors[SIDES];
};

/* NULL if that side never sent it. */
struct message *handshake_message(const struct story *story, enum cm_mad_kind kind, enum side from);
