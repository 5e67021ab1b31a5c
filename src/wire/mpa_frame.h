/* MPA's request and reply frames: RFC 5044 section 7.1, and RFC 6581 for revision 2. */
#pragma once

#include "wire/mpa_terms.h"

enum mpa_kind { MPA_REQ, MPA_REP, MPA_KINDS };

enum {
	MPA_HEADER_SIZE = 20,
	MPA_ENHANCED_SIZE = 4,
	MPA_PRIVATE_MAX = 512, /* with the enhanced bytes */
	MPA_FRAME_MAX = MPA_HEADER_SIZE + MPA_PRIVATE_MAX,
	/* As an IRD or ORD: do not negotiate it, the programs will. */
	MPA_DEPTH_UNSAID = 0x3fff,
	MPA_ANY_RTR = MPA_RTR_SEND | MPA_RTR_WRITE | MPA_RTR_READ,
};

struct mpa_frame {
	enum mpa_kind kind;
	uint8_t revision;
	bool markers, crc; /* what its sender wants to receive */
	bool reject;
	bool enhanced; /* the next four are on the wire */
	bool peer_to_peer;
	uint8_t rtrs; /* of enum mpa_rtr */
	uint16_t ird, ord;
	uint16_t private_size; /* the program's bytes alone */
	const uint8_t *private_data;
};

/* Returns the size. The private data must fit. */
size_t mpa_frame_encode(const struct mpa_frame *frame, uint8_t bytes[MPA_FRAME_MAX]);

/*
 * Reads the first `size` bytes of a stream that should begin with a frame of that kind. Gives how
 * many more bytes the frame has at least, so a caller never reads past it; or 0, and `frame` points
 * into `bytes`; or -EPROTO as soon as no such frame can come of them.
 */
MUST_USE int mpa_frame_decode(struct mpa_frame *frame, enum mpa_kind kind, const uint8_t *bytes,
			      size_t size);

/* "MPA_REQ". */
const char *mpa_kind_name(enum mpa_kind kind);

/* "revision 2, CRC, IRD 1, ORD 1, 7 bytes of private data", cut to fit. */
void mpa_frame_describe(const struct mpa_frame *frame, char *text, size_t size);
