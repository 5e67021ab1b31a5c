/*
 * The header of a DDP segment (RFC 5041 section 4), with the fields that RDMAP keeps in it, and
 * RDMAP's Read Request (RFC 5040 section 4). Decoders judge nothing, and leave `overrun` to tell of
 * bytes that are missing.
 */
#pragma once

#include "wire/cursor.h"

enum {
	DDP_VERSION = 1,
	RDMAP_VERSION = 1,
	DDP_TAGGED_SIZE = 14,
	DDP_UNTAGGED_SIZE = 18,
	RDMAP_READ_REQUEST_SIZE = 28,
};

enum rdmap_opcode {
	RDMAP_WRITE,
	RDMAP_READ_REQUEST,
	RDMAP_READ_RESPONSE,
	RDMAP_SEND,
	RDMAP_SEND_INVALIDATE,
	RDMAP_SEND_SOLICITED,
	RDMAP_SEND_SOLICITED_INVALIDATE,
	RDMAP_TERMINATE,
	RDMAP_OPCODE_COUNT,
};

enum ddp_queue { DDP_SEND_QUEUE, DDP_READ_QUEUE, DDP_TERMINATE_QUEUE, DDP_QUEUE_COUNT };

struct ddp_header {
	bool tagged, last;
	uint8_t ddp_version, rdmap_version;
	uint8_t opcode;	 /* enum rdmap_opcode */
	uint32_t stag;	 /* if untagged: the one to invalidate */
	uint64_t offset; /* in the tagged buffer, or in the untagged message */
	uint32_t queue, msn;
};

static inline bool rdmap_is_tagged(enum rdmap_opcode opcode)
{
	return opcode == RDMAP_WRITE || opcode == RDMAP_READ_RESPONSE;
}

static inline bool rdmap_is_send(enum rdmap_opcode opcode)
{
	return opcode >= RDMAP_SEND && opcode <= RDMAP_SEND_SOLICITED_INVALIDATE;
}

static inline bool rdmap_invalidates(enum rdmap_opcode opcode)
{
	return opcode == RDMAP_SEND_INVALIDATE || opcode == RDMAP_SEND_SOLICITED_INVALIDATE;
}

static inline bool rdmap_solicits(enum rdmap_opcode opcode)
{
	return opcode == RDMAP_SEND_SOLICITED || opcode == RDMAP_SEND_SOLICITED_INVALIDATE;
}

/* The header of a message of one segment. The STag, the offset and the MSN are left 0. */
static inline struct ddp_header ddp_header_for(enum rdmap_opcode opcode)
{
	return (struct ddp_header){ .tagged = rdmap_is_tagged(opcode),
				    .last = true,
				    .ddp_version = DDP_VERSION,
				    .rdmap_version = RDMAP_VERSION,
				    .opcode = (uint8_t)opcode,
				    .queue = opcode == RDMAP_READ_REQUEST ? DDP_READ_QUEUE
					     : opcode == RDMAP_TERMINATE  ? DDP_TERMINATE_QUEUE
									  : DDP_SEND_QUEUE };
}

static inline uint32_t ddp_header_size(const struct ddp_header *header)
{
	return header->tagged ? DDP_TAGGED_SIZE : DDP_UNTAGGED_SIZE;
}

void ddp_header_encode(struct writer *writer, const struct ddp_header *header);
void ddp_header_decode(struct reader *reader, struct ddp_header *header);

struct rdmap_read_request {
	uint64_t sink_offset, source_offset;
	uint32_t sink_stag, source_stag;
	uint32_t size;
};

void rdmap_read_request_encode(struct writer *writer, const struct rdmap_read_request *request);
void rdmap_read_request_decode(struct reader *reader, struct rdmap_read_request *request);
