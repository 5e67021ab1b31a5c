/*
 * Finds the FPDUs in a byte stream that may be cut anywhere.
 *
 * Reads go to the adapter's one buffer, and an FPDU that is whole there is dealt with in place. Of
 * one that is not, a stream keeps as little as it can:
 *
 *   - Its first bytes, while they are too few to hold a header.
 *   - Nothing, if it has a payload and no CRC. That is placed as it comes, and if it is long it is
 *     read straight into registered memory.
 *   - Otherwise all of it, since no byte is placed before the CRC has been checked.
 *
 * A tapped stream is read no further than the end of an FPDU, so the tap can make it wait.
 */
#include <stdlib.h>

#include "transport/rdmap/internal.h"

enum {
	SHORTEST_DIRECT_READ = 4096,
	/* Enough for the short FPDU that ends a message of 64 KiB, and for the next header. */
	LOOKAHEAD = 1024,
};

static bool is_plain(const struct stream *stream)
{
	return !stream->terms.crc && !stream->terms.receive_markers &&
	       !stream->tapped[STREAM_INBOUND];
}

/* Programs spin on the last byte of a write, and then read the rest. */
static void place(struct stream *stream, const uint8_t *bytes, uint32_t size)
{
	struct span memory;

	if (!segment_map(stream, stream->in.payload_left, size, &memory))
		return;

	struct iovec *last = &memory.parts[memory.count - 1];

	last->iov_len--;
	span_scatter(&memory, bytes);
	__atomic_store_n((uint8_t *)last->iov_base + last->iov_len, bytes[size - 1],
			 __ATOMIC_RELEASE);
	stream->in.payload_left -= size;
}

/* Takes bytes of an FPDU that has begun, as far as its end. */
static void continue_fpdu(struct stream *stream, struct reader *reader)
{
	struct stream_input *in = &stream->in;
	uint32_t size = (uint32_t)MIN_OF(in->payload_left, reader->left);

	if (size)
		place(stream, read_span(reader, size), size);
	size = (uint32_t)MIN_OF(in->trailer_left, reader->left);
	read_span(reader, size);
	in->trailer_left -= size;
	if (!in->trailer_left && !stream->end)
		segment_end(stream);
}

/* The reader is at an FPDU with no markers. It holds the header, and all of a Read Request. */
static void begin_fpdu(struct stream *stream, struct reader *reader)
{
	struct stream_input *in = &stream->in;
	uint32_t length = read_be16(reader);
	bool follows_bulk = !in->segment.last && in->payload_size >= SHORTEST_DIRECT_READ;

	hca_counters(stream->qp->hca)->wire_packets_received++;
	if (!segment_begin(stream, reader, length))
		return;
	in->payload_left = in->payload_size;
	in->trailer_left = fpdu_trailer_size(length);
	in->expects_bulk = (length >= SHORTEST_DIRECT_READ || follows_bulk) && is_plain(stream);
	continue_fpdu(stream, reader);
}

static void take_whole(struct stream *stream, uint8_t *fpdu, size_t size)
{
	enum terminate_cause cause = fpdu_open(&stream->in.framing, fpdu, size);
	struct reader reader = reader_over(fpdu, size);

	if (unlikely(cause != TERMINATE_NONE))
		stream_refuse(stream, cause);
	else
		begin_fpdu(stream, &reader);
}

static void begin_gathering(struct stream *stream, struct reader *reader, size_t size)
{
	struct stream_remnant *gathered = &stream->in.gathered;

	*gathered = (struct stream_remnant){ malloc(size), (uint32_t)size, (uint32_t)reader->left };
	if (gathered->bytes)
		read_bytes(reader, gathered->bytes, reader->left);
	else
		stream_refuse(stream, TERMINATE_DDP_LOCAL);
}

/* Returns false if the FPDU is whole and has to wait. */
static bool take_gathered(struct stream *stream)
{
	struct stream_remnant *gathered = &stream->in.gathered;

	if (!gathered->bytes || gathered->done < gathered->size)
		return true;
	if (stream->tapped[STREAM_INBOUND] &&
	    !stream_passes_tap(stream, STREAM_INBOUND, gathered->bytes, gathered->size))
		return false;
	take_whole(stream, gathered->bytes, gathered->size);
	free(gathered->bytes);
	gathered->bytes = NULL;
	return true;
}

/* Whether the FPDU that begins here is of a kind whose payload goes to registered memory. */
static bool has_payload(struct reader reader)
{
	struct ddp_header header;

	read_span(&reader, FPDU_LENGTH_SIZE);
	ddp_header_decode(&reader, &header);
	return header.tagged || rdmap_is_send(header.opcode);
}

static void take_next(struct stream *stream, struct reader *reader)
{
	struct stream_input *in = &stream->in;
	size_t size = reader->left < fpdu_prefix_size(&in->framing)
			      ? SIZE_MAX
			      : fpdu_size(&in->framing, reader->next);

	if (likely(size <= reader->left)) {
		take_whole(stream, (uint8_t *)read_span(reader, size), size);
	} else if (size == SIZE_MAX || (is_plain(stream) && reader->left < STREAM_HEAD_SIZE)) {
		in->head_size = (uint8_t)reader->left;
		read_bytes(reader, in->head, reader->left);
	} else if (is_plain(stream) && has_payload(*reader)) {
		begin_fpdu(stream, reader);
	} else {
		begin_gathering(stream, reader, size);
	}
}

/* Lists where the next bytes go, ahead of the buffer. Returns how many they are. */
static size_t plan_direct_read(struct stream *stream, struct span *parts)
{
	const struct stream_input *in = &stream->in;

	parts->count = 0;
	if (in->gathered.bytes) {
		span_append(parts, in->gathered.bytes + in->gathered.done,
			    in->gathered.size - in->gathered.done);
		return parts->parts->iov_len;
	}
	/* The kernel copies in any order, so the last byte comes by way of the buffer. */
	if (in->payload_left >= SHORTEST_DIRECT_READ &&
	    segment_map(stream, in->payload_left, in->payload_left - 1, parts))
		return in->payload_left - 1;
	return 0;
}

static size_t buffer_to_offer(const struct stream *stream)
{
	const struct stream_input *in = &stream->in;

	if (unlikely(stream->tapped[STREAM_INBOUND]))
		return in->gathered.bytes ? 0 : fpdu_prefix_size(&in->framing) - in->head_size;
	return in->expects_bulk ? LOOKAHEAD : STREAM_BATCH_BYTES - in->head_size;
}

/* Deals with `size` new bytes in the buffer. Returns false if the tap makes an FPDU wait. */
static bool take_buffer(struct stream *stream, size_t size)
{
	struct stream_input *in = &stream->in;
	struct reader reader = reader_over(stream->space->input, in->head_size + size);

	memcpy(stream->space->input, in->head, in->head_size);
	in->head_size = 0;
	if (!take_gathered(stream))
		return false;
	if (in->trailer_left)
		continue_fpdu(stream, &reader);
	while (reader.left && !stream->end)
		take_next(stream, &reader);
	return true;
}

/* Returns how much it read, or 0 if there is no use in reading again now. */
static size_t read_once(struct stream *stream)
{
	struct stream_input *in = &stream->in;
	struct span parts;
	size_t direct = plan_direct_read(stream, &parts), offered = buffer_to_offer(stream);

	if (unlikely(stream->end))
		return 0;
	span_append(&parts, stream->space->input + in->head_size, offered);

	ssize_t result = stream->ops->read(stream, parts.parts, parts.count);

	if (result <= 0) {
		if (result != -EAGAIN)
			stream_stop(stream, result ? STREAM_END_BROKEN : STREAM_END_OF_FILE);
		return 0;
	}

	size_t size = (size_t)result, placed = MIN_OF(size, direct);

	if (in->gathered.bytes)
		in->gathered.done += (uint32_t)placed;
	else
		in->payload_left -= (uint32_t)placed;
	return take_buffer(stream, size - placed) && size == direct + offered ? size : 0;
}

void stream_receive(struct stream *stream)
{
	size_t total = 0, size;

	if (likely(take_gathered(stream)))
		while (total < QP_TURN_BYTES && !stream->end && (size = read_once(stream)))
			total += size;
	stream_transmit(stream);
}
