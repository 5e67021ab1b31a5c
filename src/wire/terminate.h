/* RDMAP's Terminate message (RFC 5040 4.8), and the causes that RFC 5041 and 5044 add to it. */
#pragma once

#include "wire/ddp.h"

/* In hexadecimal: the layer, the type and two digits of code, as they stand in the message. */
enum terminate_cause {
	TERMINATE_NONE = -1,
	TERMINATE_LOCAL = 0x0000,

	TERMINATE_PROTECTION = 0x0100,
	TERMINATE_PROTECTION_STAG = TERMINATE_PROTECTION,
	TERMINATE_PROTECTION_BOUNDS = 0x0101,
	TERMINATE_PROTECTION_RIGHTS = 0x0102,
	TERMINATE_PROTECTION_STREAM = 0x0103,
	TERMINATE_PROTECTION_WRAP = 0x0104,
	TERMINATE_PROTECTION_INVALIDATE = 0x0109,

	TERMINATE_OPERATION = 0x0200,
	TERMINATE_OPERATION_VERSION = 0x0205,
	TERMINATE_OPERATION_OPCODE = 0x0206,
	TERMINATE_OPERATION_OTHER = 0x02ff,

	TERMINATE_DDP_LOCAL = 0x1000,

	TERMINATE_TAGGED = 0x1100,
	TERMINATE_TAGGED_STAG = TERMINATE_TAGGED,
	TERMINATE_TAGGED_BOUNDS = 0x1101,
	TERMINATE_TAGGED_STREAM = 0x1102,
	TERMINATE_TAGGED_WRAP = 0x1103,
	TERMINATE_TAGGED_VERSION = 0x1104,

	TERMINATE_UNTAGGED = 0x1200,
	TERMINATE_UNTAGGED_QUEUE = 0x1201,
	TERMINATE_UNTAGGED_NO_BUFFER = 0x1202,
	TERMINATE_UNTAGGED_MSN = 0x1203,
	TERMINATE_UNTAGGED_OFFSET = 0x1204,
	TERMINATE_UNTAGGED_TOO_LONG = 0x1205,
	TERMINATE_UNTAGGED_VERSION = 0x1206,

	TERMINATE_MPA = 0x2000,
	TERMINATE_MPA_CRC = 0x2002,
	TERMINATE_MPA_LENGTH =
		0x2003, /* it disagrees with a marker, or leaves no room for a header */
};

/* The layer and the type of a cause, with a code of 0. */
static inline enum terminate_cause terminate_kind(enum terminate_cause cause)
{
	return cause & 0xff00;
}

static inline uint8_t terminate_layer(enum terminate_cause cause)
{
	return (uint8_t)(cause >> 12);
}

static inline uint8_t terminate_type(enum terminate_cause cause)
{
	return cause >> 8 & 0xf;
}

static inline uint8_t terminate_code(enum terminate_cause cause)
{
	return (uint8_t)cause;
}

/* "a write reaches outside its key's memory". */
const char *terminate_cause_text(enum terminate_cause cause);

struct terminate {
	enum terminate_cause cause;
	/* What was refused. */
	bool has_segment, has_request;
	uint16_t segment_length;
	struct ddp_header segment;
	struct rdmap_read_request request;
};

enum { TERMINATE_MAX_SIZE = 6 + DDP_UNTAGGED_SIZE + RDMAP_READ_REQUEST_SIZE };

/* These deal with what follows the message's own DDP header. */
void terminate_encode(struct writer *writer, const struct terminate *terminate);
void terminate_decode(struct reader *reader, struct terminate *terminate);
