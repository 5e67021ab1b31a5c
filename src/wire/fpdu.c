#include "wire/fpdu.h"

#include <endian.h>

#include "wire/crc32c.h"

enum { BETWEEN_MARKERS = FPDU_MARKER_INTERVAL - FPDU_MARKER_SIZE, POINTER_MASK = 0xfffc };

/* Where the next FPDU's first marker is due. One at its very end belongs to the FPDU after it. */
static size_t first_marker(const struct fpdu_framing *framing)
{
	return (FPDU_MARKER_INTERVAL - framing->phase) % FPDU_MARKER_INTERVAL;
}

static size_t count_markers(const struct fpdu_framing *framing, size_t plain_size)
{
	size_t first = first_marker(framing);

	if (!framing->markers || first >= plain_size)
		return 0;
	return (plain_size - first - 1) / BETWEEN_MARKERS + 1;
}

/* What the marker at `offset` in the FPDU holds. */
static uint16_t marker_pointer(const struct fpdu_framing *framing, size_t offset)
{
	return (uint16_t)(offset && !framing->phase ? offset - FPDU_MARKER_SIZE : offset);
}

static size_t plain_size_of(uint32_t length)
{
	return FPDU_LENGTH_SIZE + length + fpdu_trailer_size(length);
}

static void move_past(struct fpdu_framing *framing, size_t size)
{
	framing->phase = (framing->phase + size) % FPDU_MARKER_INTERVAL;
}

/* Alone among the fields, the CRC has its low byte first. */
static void write_crc(uint8_t *field, uint32_t crc)
{
	crc = htole32(crc);
	memcpy(field, &crc, sizeof crc);
}

uint32_t fpdu_mulpdu(uint32_t mss, bool markers)
{
	uint32_t most_markers = (mss + FPDU_MARKER_INTERVAL - 1) / FPDU_MARKER_INTERVAL;
	uint32_t overhead = FPDU_LENGTH_SIZE + FPDU_CRC_SIZE + mss % 4 +
			    (markers ? most_markers * FPDU_MARKER_SIZE : 0);

	if (mss < FPDU_LEAST_MULPDU + overhead)
		return FPDU_LEAST_MULPDU;
	return MIN_OF(mss - overhead, FPDU_MOST_MULPDU);
}

size_t fpdu_size(const struct fpdu_framing *framing, const uint8_t *prefix)
{
	struct reader length = reader_over(prefix + fpdu_prefix_size(framing) - FPDU_LENGTH_SIZE,
					   FPDU_LENGTH_SIZE);
	size_t plain_size = plain_size_of(read_be16(&length));

	return plain_size + count_markers(framing, plain_size) * FPDU_MARKER_SIZE;
}

/* Returns the new size. */
static size_t insert_markers(const struct fpdu_framing *framing, uint8_t *bytes, size_t plain_size)
{
	size_t count = count_markers(framing, plain_size), end = plain_size;

	for (size_t i = count; i-- > 0;) {
		size_t start = first_marker(framing) + i * BETWEEN_MARKERS;
		size_t offset = start + i * FPDU_MARKER_SIZE;
		struct writer marker = writer_over(bytes + offset, FPDU_MARKER_SIZE);

		memmove(bytes + offset + FPDU_MARKER_SIZE, bytes + start, end - start);
		write_be32(&marker, marker_pointer(framing, offset));
		end = start;
	}
	return plain_size + count * FPDU_MARKER_SIZE;
}

size_t fpdu_seal(struct fpdu_framing *framing, uint8_t *bytes, uint32_t length)
{
	size_t size = plain_size_of(length);
	struct writer writer = writer_over(bytes, size);

	write_be16(&writer, (uint16_t)length);
	write_span(&writer, length);
	write_zeroes(&writer, writer.left);
	if (framing->markers)
		size = insert_markers(framing, bytes, size);
	if (framing->crc)
		write_crc(bytes + size - FPDU_CRC_SIZE, crc32c(0, bytes, size - FPDU_CRC_SIZE));
	move_past(framing, size);
	return size;
}

size_t fpdu_write_trailer(const struct fpdu_framing *framing, uint8_t *trailer, uint32_t length,
			  uint32_t crc)
{
	size_t padding = fpdu_trailer_size(length) - FPDU_CRC_SIZE;

	memset(trailer, 0, padding);
	write_crc(trailer + padding, framing->crc ? crc32c(crc, trailer, padding) : 0);
	return padding + FPDU_CRC_SIZE;
}

/* Returns whether each points where it should. A receiver ignores the other bits (4.2). */
static bool remove_markers(const struct fpdu_framing *framing, uint8_t *bytes, size_t size)
{
	size_t kept = first_marker(framing);

	for (size_t offset = kept; offset < size; offset += FPDU_MARKER_INTERVAL) {
		struct reader reader = reader_over(bytes + offset, size - offset);

		if ((read_be32(&reader) & POINTER_MASK) != marker_pointer(framing, offset))
			return false;
		memmove(bytes + kept, reader.next, MIN_OF(reader.left, BETWEEN_MARKERS));
		kept += BETWEEN_MARKERS;
	}
	return true;
}

static bool crc_is_right(const uint8_t *bytes, size_t size)
{
	uint8_t field[FPDU_CRC_SIZE];

	write_crc(field, crc32c(0, bytes, size - sizeof field));
	return memcmp(field, bytes + size - sizeof field, sizeof field) == 0;
}

enum terminate_cause fpdu_open(struct fpdu_framing *framing, uint8_t *bytes, size_t size)
{
	if (framing->crc && !crc_is_right(bytes, size))
		return TERMINATE_MPA_CRC;
	if (framing->markers && !remove_markers(framing, bytes, size))
		return TERMINATE_MPA_LENGTH;
	move_past(framing, size);
	return TERMINATE_NONE;
}
