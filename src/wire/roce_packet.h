/*
 * An InfiniBand transport packet of the RC, UC, UD or XRC service: the base transport header, the
 * extended headers that its opcode calls for, the payload and its padding (IBTA volume 1, chapter
 * 9). roce_frame.h puts IP, UDP and the ICRC around it.
 */
#pragma once

#include "base/util.h"

/* An opcode is a service plus an operation. */
enum roce_service { ROCE_RC = 0x00, ROCE_UC = 0x20, ROCE_UD = 0x60, ROCE_XRC = 0xa0 };

enum roce_operation {
	ROCE_SEND_FIRST,
	ROCE_SEND_MIDDLE,
	ROCE_SEND_LAST,
	ROCE_SEND_LAST_IMMEDIATE,
	ROCE_SEND_ONLY,
	ROCE_SEND_ONLY_IMMEDIATE,
	ROCE_WRITE_FIRST,
	ROCE_WRITE_MIDDLE,
	ROCE_WRITE_LAST,
	ROCE_WRITE_LAST_IMMEDIATE,
	ROCE_WRITE_ONLY,
	ROCE_WRITE_ONLY_IMMEDIATE,
	ROCE_READ_REQUEST,
	ROCE_READ_RESPONSE_FIRST,
	ROCE_READ_RESPONSE_MIDDLE,
	ROCE_READ_RESPONSE_LAST,
	ROCE_READ_RESPONSE_ONLY,
	ROCE_ACKNOWLEDGE,
	ROCE_ATOMIC_ACKNOWLEDGE,
	ROCE_COMPARE_SWAP,
	ROCE_FETCH_ADD,
	ROCE_SEND_LAST_INVALIDATE = 0x16,
	ROCE_SEND_ONLY_INVALIDATE,
	ROCE_OPERATIONS = 0x20
};

enum {
	IB_LRH_SIZE = 8, /* InfiniBand's link header, which RoCE's ICRC counts as all ones */
	ROCE_BTH_SIZE = 12,
	ROCE_BTH_CONGESTION_OFFSET = 4,
	ROCE_DETH_SIZE = 8,
	ROCE_MAX_PAYLOAD = 4096,
};

/* In host order. Fields of headers that the opcode does not have are ignored, and decode as 0. */
struct roce_packet {
	/* BTH */
	uint8_t opcode;
	bool solicited, migrated, ack_request;
	uint8_t congestion; /* the FECN and BECN bits */
	uint16_t pkey;
	uint32_t dest_qpn, psn;
	/* DETH */
	uint32_t qkey, source_qpn;
	/* XRCETH */
	uint32_t srq_number;
	/* RETH, and the atomic one */
	uint64_t address;
	uint32_t rkey, length;
	uint64_t swap_or_add, compare;
	/* AETH, and the atomic one */
	uint8_t syndrome;
	uint32_t msn;
	uint64_t original;

	uint32_t immediate; /* or the key to invalidate */
	const uint8_t *payload;
	size_t payload_size;
};

/* Whether it has an XRCETH. */
static inline bool roce_is_xrc_request(uint8_t opcode)
{
	return opcode >= ROCE_XRC && opcode < ROCE_XRC + ROCE_OPERATIONS &&
	       (opcode < ROCE_XRC + ROCE_READ_RESPONSE_FIRST ||
		opcode > ROCE_XRC + ROCE_ATOMIC_ACKNOWLEDGE);
}

/* The number that says which process of a node the packet is for. */
static inline uint32_t roce_addressee(const struct roce_packet *packet)
{
	return roce_is_xrc_request(packet->opcode) ? packet->srq_number : packet->dest_qpn;
}

/* Returns the size, -EPROTO for an opcode that no service has, or -EMSGSIZE. */
MUST_USE int roce_packet_encode(const struct roce_packet *packet, uint8_t *buffer, size_t capacity);

/* -EPROTO for an unknown opcode or version, -EMSGSIZE for a wrong size. The payload is not copied.
 */
MUST_USE int roce_packet_decode(struct roce_packet *packet, const uint8_t *bytes, size_t size);
