/*
 * MPA's framing of DDP segments in a TCP stream (RFC 5044 section 4). An FPDU is a 16-bit length,
 * the segment, padding to a multiple of four bytes, and a CRC field. With markers, four more bytes
 * stand at every 512th byte of the stream and point back to the length.
 */
#pragma once

#include "wire/terminate.h"

enum {
	FPDU_LENGTH_SIZE = 2,
	FPDU_CRC_SIZE = 4,
	FPDU_MARKER_SIZE = 4,
	FPDU_MARKER_INTERVAL = 512,
	/* The bounds on a sender's longest segment (4.5). A receiver takes any length. */
	FPDU_LEAST_MULPDU = 128,
	FPDU_MOST_MULPDU = 64768,
	FPDU_MAX_SIZE = 65 * 1024,
};

/* One direction of a stream, at the start of an FPDU. */
struct fpdu_framing {
	bool crc, markers;
	uint16_t phase; /* bytes since the last place for a marker */
};

/* The padding and the CRC field after a segment of this length. */
static inline uint32_t fpdu_trailer_size(uint32_t length)
{
	return (0 - FPDU_LENGTH_SIZE - length) % 4 + FPDU_CRC_SIZE;
}

/* The longest segment whose FPDU fits a TCP segment of `mss` bytes. */
uint32_t fpdu_mulpdu(uint32_t mss, bool markers);

/* How many bytes of the next FPDU tell its size. */
static inline size_t fpdu_prefix_size(const struct fpdu_framing *framing)
{
	return FPDU_LENGTH_SIZE + (framing->markers && !framing->phase ? FPDU_MARKER_SIZE : 0);
}

/* The size of the FPDU that begins with this prefix. */
size_t fpdu_size(const struct fpdu_framing *framing, const uint8_t *prefix);

/*
 * Makes an FPDU, in place, of the segment that lies FPDU_LENGTH_SIZE bytes into `bytes`. Returns
 * its size.
 */
size_t fpdu_seal(struct fpdu_framing *framing, uint8_t *bytes, uint32_t length);

/*
 * For an FPDU with no markers whose parts lie apart: writes what follows its segment, and returns
 * the size of that. `crc` is of the length and the segment.
 */
size_t fpdu_write_trailer(const struct fpdu_framing *framing, uint8_t *trailer, uint32_t length,
			  uint32_t crc);

/* Checks a whole FPDU, and takes its markers out. Its length is then first, and its segment next.
 */
enum terminate_cause fpdu_open(struct fpdu_framing *framing, uint8_t *bytes, size_t size);
