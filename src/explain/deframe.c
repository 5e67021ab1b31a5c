#include "explain/deframe.h"

#include <endian.h>

#include "wire/crc32c.h"

enum {
	SHORT_HEAD = FPDU_LENGTH_SIZE + DDP_TAGGED_SIZE,
	CONVINCING_HEADERS = 3,
	DDP_FIXED_BITS = 0x3f,	 /* reserved, and the version */
	RDMAP_FIXED_BITS = 0xf8, /* the version, reserved, and opcodes that we do not know */
};

/* The size of the FPDU that could start with these SHORT_HEAD bytes, or 0. */
static uint32_t likely_size(const uint8_t *bytes)
{
	if ((bytes[2] & DDP_FIXED_BITS) != DDP_VERSION ||
	    (bytes[3] & RDMAP_FIXED_BITS) != RDMAP_VERSION << 6)
		return 0;

	struct reader reader = reader_over(bytes, SHORT_HEAD);
	uint32_t length = read_be16(&reader);
	struct ddp_header header;

	ddp_header_decode(&reader, &header);

	struct ddp_header usual = ddp_header_for(header.opcode);

	if (header.tagged != usual.tagged || (!header.tagged && header.queue != usual.queue) ||
	    length < ddp_header_size(&header))
		return 0;
	return FPDU_LENGTH_SIZE + length + fpdu_trailer_size(length);
}

static unsigned headers_leading_to(const struct deframer *deframer, uint64_t position)
{
	for (const struct lead *lead = deframer->leads; lead < deframer->leads + LEADS; lead++)
		if (lead->headers && lead->position == position)
			return lead->headers;
	return 0;
}

static bool convinces(struct deframer *deframer, struct extent extent, size_t start)
{
	unsigned headers = headers_leading_to(deframer, deframer->position + start);
	size_t at = start;

	for (uint32_t size; at + SHORT_HEAD <= extent.captured; at += size) {
		size = likely_size(extent.bytes + at);
		if (!size)
			return false;
		if (++headers == CONVINCING_HEADERS || (!start && deframer->certain))
			return true;
	}
	deframer->leads[deframer->lead_count++ % LEADS] =
		(struct lead){ deframer->position + at, headers };
	return !start && at == extent.length;
}

static void pass(struct deframer *deframer, struct extent *extent, size_t size)
{
	deframer->position += size;
	*extent = extent_after(*extent, size);
}

static void start_fpdu(struct deframer *deframer)
{
	deframer->size = deframer->have = deframer->head_size = deframer->sum = 0;
	deframer->announced = deframer->has_holes = false;
}

static void hunt(struct deframer *deframer, struct extent *extent)
{
	size_t start = 0;

	start_fpdu(deframer);
	/* Markers would hide a run of headers, but their sender starts each segment with an FPDU.
	 */
	if (deframer->markers) {
		size_t marker = deframer->position % FPDU_MARKER_INTERVAL ? 0 : FPDU_MARKER_SIZE;

		deframer->in_step = extent->captured >= marker + SHORT_HEAD &&
				    likely_size(extent->bytes + marker);
	}
	while (!deframer->markers && start + SHORT_HEAD <= extent->captured && !deframer->in_step) {
		deframer->in_step =
			likely_size(extent->bytes + start) && convinces(deframer, *extent, start);
		start += !deframer->in_step;
	}
	pass(deframer, extent, deframer->in_step ? start : extent->length);
}

static struct fpdu lose_step(struct deframer *deframer, struct extent *extent, struct fpdu fpdu)
{
	deframer->in_step = false;
	pass(deframer, extent, extent->length);
	return fpdu;
}

static struct fpdu announce(struct deframer *deframer)
{
	struct reader reader = reader_over(deframer->head, deframer->head_size);
	struct fpdu fpdu = { .event = FPDU_SEGMENT };
	uint32_t length = read_be16(&reader);

	ddp_header_decode(&reader, &fpdu.header);
	fpdu.payload_size = length - ddp_header_size(&fpdu.header);
	fpdu.payload = reader;
	fpdu.payload.left = MIN_OF(reader.left, fpdu.payload_size);
	deframer->announced = true;
	return fpdu;
}

/* Where in the FPDU the next decision is due. */
static uint32_t next_stop(const struct deframer *deframer)
{
	uint32_t crc_at = deframer->size - FPDU_CRC_SIZE;

	if (!deframer->size)
		return SHORT_HEAD;
	if (!deframer->announced)
		return MIN_OF(crc_at, DEFRAME_HEAD_SIZE);
	return deframer->have < crc_at ? crc_at : deframer->size;
}

/* Takes bytes that are all present or all missing, and all of a marker or none. */
static void absorb(struct deframer *deframer, struct extent *extent)
{
	size_t phase = deframer->position % FPDU_MARKER_INTERVAL;
	bool marker = deframer->markers && phase < FPDU_MARKER_SIZE;
	bool in_crc = !marker && deframer->size && deframer->have >= deframer->size - FPDU_CRC_SIZE;
	size_t size = marker ? FPDU_MARKER_SIZE - phase : next_stop(deframer) - deframer->have;

	if (deframer->markers)
		size = MIN_OF(size, FPDU_MARKER_INTERVAL - phase);
	size = MIN_OF(size, extent->captured ? extent->captured : extent->length);
	if (!extent->captured)
		deframer->has_holes = true;
	else if (in_crc)
		memcpy(deframer->crc_field + FPDU_CRC_SIZE - (deframer->size - deframer->have),
		       extent->bytes, size);
	else if (deframer->crc)
		deframer->sum = crc32c(deframer->sum, extent->bytes, size);
	if (!marker && !deframer->announced && extent->captured) {
		memcpy(deframer->head + deframer->head_size, extent->bytes, size);
		deframer->head_size += size;
	}
	deframer->have += marker ? 0 : size;
	pass(deframer, extent, size);
}

static bool crc_is_wrong(const struct deframer *deframer)
{
	uint32_t field = htole32(deframer->sum);

	return deframer->crc && !deframer->has_holes &&
	       memcmp(&field, deframer->crc_field, sizeof field) != 0;
}

struct fpdu deframe(struct deframer *deframer, struct extent *extent)
{
	if (!deframer->in_step)
		hunt(deframer, extent);
	while (extent->length) {
		if (!extent->captured && !deframer->size)
			return lose_step(deframer, extent, (struct fpdu){ .event = FPDU_LOST });
		if (!extent->captured && !deframer->announced)
			return announce(deframer);
		absorb(deframer, extent);
		if (!deframer->size && deframer->have == SHORT_HEAD) {
			deframer->size = likely_size(deframer->head);
			if (!deframer->size)
				return lose_step(deframer, extent,
						 (struct fpdu){ .event = FPDU_NONSENSE });
		}
		if (deframer->size && !deframer->announced && deframer->have == next_stop(deframer))
			return announce(deframer);
		if (deframer->size && deframer->have == deframer->size) {
			bool wrong = crc_is_wrong(deframer);

			start_fpdu(deframer);
			if (wrong)
				return (struct fpdu){ .event = FPDU_WRONG_CRC };
		}
	}
	return (struct fpdu){ .event = FPDU_NONE };
}
