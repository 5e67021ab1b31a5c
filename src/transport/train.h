/*
 * The transport's unit of traffic. A train is consecutive packets of one message: it has the
 * header fields of its first and last packet, and takes one PSN for each MTU of its payload. A link
 * may pass it whole or cut it into packets, and a single packet is a train too.
 */
#pragma once

#include <infiniband/verbs.h>

#include "base/mtu.h"
#include "base/util.h"
#include "wire/sequence.h"

enum train_op {
	/* Requests */
	TRAIN_SEND,
	TRAIN_WRITE,
	TRAIN_READ,
	TRAIN_COMPARE_SWAP,
	TRAIN_FETCH_ADD,
	TRAIN_PLACED, /* stands for requests that the initiator has carried out itself */
	/* Responses */
	TRAIN_ACK,
	TRAIN_READ_RESPONSE,
	TRAIN_ATOMIC_RESPONSE,
	TRAIN_OP_COUNT,
	TRAIN_DAMAGED = TRAIN_OP_COUNT, /* by a fault rule, so that its ICRC would be wrong */
};

enum train_flag {
	TRAIN_FIRST = 1 << 0, /* begins its message */
	TRAIN_LAST = 1 << 1,  /* ends its message */
	TRAIN_ONLY = TRAIN_FIRST | TRAIN_LAST,
	TRAIN_IMMEDIATE = 1 << 2,
	TRAIN_INVALIDATE = 1 << 3,
	TRAIN_SOLICITED = 1 << 4,
	TRAIN_WITH_ACK = 1 << 5, /* an ACK of `ack_psn` travels just ahead of this request */
	TRAIN_ACK_REQUEST = 1 << 6,
};

/* The target of a write, read or atomic. */
struct remote_range {
	uint64_t address;
	uint32_t rkey;
	uint32_t length;
};

struct train {
	uint8_t op;	 /* enum train_op */
	uint8_t flags;	 /* enum train_flag */
	uint8_t service; /* enum ibv_qp_type, of the QP that it is for */
	uint8_t mtu;	 /* enum ibv_mtu, by which the payload counts as packets */
	uint32_t dest_qpn;
	uint32_t psn;
	uint32_t length; /* of the payload */
	union {
		uint32_t immediate; /* as posted; or the key to invalidate */
		uint32_t msn;	    /* in a response: how many messages the responder has ended */
	};
	union {
		uint32_t ack_psn;
		uint32_t srq_number; /* of an XRC request, with which no ACK rides */
	};
	/* Connected sends and read responses have no extension. */
	union {
		struct {
			struct remote_range range;
			uint64_t operand, compare; /* atomics */
		} remote;
		struct {
			uint32_t qkey, src_qpn;
			/* On InfiniBand. Without a GRH the payload still has room for one. */
			uint16_t slid, dlid, pkey;
			uint8_t sl, has_grh;
		} datagram;
		uint32_t placed_packets;
		uint8_t syndrome;
		uint64_t original; /* an atomic's result */
	};
};

/* A payload this short may take the place of the extension that its train does not have. */
enum { TRAIN_SHORT_PAYLOAD = sizeof(struct train) - offsetof(struct train, remote) };

static inline uint8_t *train_short_payload(struct train *train)
{
	return (uint8_t *)train + offsetof(struct train, remote);
}

static inline bool train_is_request(const struct train *train)
{
	return train->op < TRAIN_ACK;
}

static inline bool train_is_one_sided(const struct train *train)
{
	return train->op >= TRAIN_WRITE && train->op <= TRAIN_FETCH_ADD;
}

/* An empty message still takes one packet. */
static inline uint32_t packets_for(uint32_t length, uint8_t mtu)
{
	return length ? ((length - 1) >> mtu_shift(mtu)) + 1 : 1;
}

/* A datagram's payload has room for a network header too, and is still one packet. */
static inline uint32_t train_packet_count(const struct train *train)
{
	return train->service == IBV_QPT_UD ? 1 : packets_for(train->length, train->mtu);
}

/* `count` of a train's packets, from that with the index `first`. */
static inline struct train train_part(const struct train *train, uint32_t first, uint32_t count)
{
	uint32_t skipped = first << mtu_shift(train->mtu);
	bool ends = first + count == train_packet_count(train);
	struct train part = *train;

	part.flags =
		(first ? 0 : train->flags & TRAIN_FIRST) | (ends ? train->flags & ~TRAIN_FIRST : 0);
	part.psn = psn_add(train->psn, first);
	part.length = ends ? train->length - skipped : count << mtu_shift(train->mtu);
	return part;
}
