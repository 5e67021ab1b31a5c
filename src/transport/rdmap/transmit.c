/*
 * Writes FPDUs, a batch in each call to the host. A long payload goes straight from registered
 * memory, and a short one is copied in between its header and its trailer.
 *
 * TCP may take any part of a batch. The rest of the FPDU that it stopped in is then kept, and the
 * cursor goes back to the end of that one.
 */
#include <stdlib.h>

#include "transport/rdmap/internal.h"
#include "wire/crc32c.h"

/* Below this, a copy costs less than another part for the kernel to walk. */
enum { SHORTEST_UNCOPIED = 2048 };

struct batch {
	struct stream_space *space;
	uint32_t fpdus, parts;
	uint32_t size;	 /* of all parts */
	uint32_t staged; /* bytes of space->output */
};

static void add_part(struct batch *batch, void *bytes, size_t size)
{
	struct iovec *next = &batch->space->parts[batch->parts];

	batch->size += (uint32_t)size;
	if (batch->parts && (uint8_t *)next[-1].iov_base + next[-1].iov_len == bytes) {
		next[-1].iov_len += size;
	} else {
		*next = (struct iovec){ bytes, size };
		batch->parts++;
	}
}

static uint8_t *stage(const struct batch *batch)
{
	return batch->space->output + batch->staged;
}

static void add_staged(struct batch *batch, size_t size)
{
	add_part(batch, stage(batch), size);
	batch->staged += (uint32_t)size;
}

static void add_copied(struct batch *batch, struct fpdu_framing *framing,
		       const struct outgoing *segment)
{
	uint8_t *start = stage(batch) + FPDU_LENGTH_SIZE;
	struct writer writer = writer_over(start, FPDU_MOST_MULPDU);

	ddp_header_encode(&writer, &segment->header);
	if (segment->header.opcode == RDMAP_READ_REQUEST)
		rdmap_read_request_encode(&writer, &segment->request);
	span_gather(&segment->payload, write_span(&writer, segment->length));
	add_staged(batch, fpdu_seal(framing, stage(batch), (uint32_t)(writer.next - start)));
}

static void add_uncopied(struct batch *batch, const struct fpdu_framing *framing,
			 const struct outgoing *segment)
{
	uint32_t header_size = ddp_header_size(&segment->header);
	uint32_t length = header_size + segment->length, crc = 0;
	struct writer writer = writer_over(stage(batch), STREAM_HEAD_SIZE);

	write_be16(&writer, (uint16_t)length);
	ddp_header_encode(&writer, &segment->header);
	if (framing->crc)
		crc = crc32c(crc, stage(batch), FPDU_LENGTH_SIZE + header_size);
	add_staged(batch, FPDU_LENGTH_SIZE + header_size);
	for (uint32_t i = 0; i < segment->payload.count; i++) {
		const struct iovec *part = &segment->payload.parts[i];

		if (framing->crc)
			crc = crc32c(crc, part->iov_base, part->iov_len);
		add_part(batch, part->iov_base, part->iov_len);
	}
	add_staged(batch, fpdu_write_trailer(framing, stage(batch), length, crc));
}

/* A program may write to memory while its peer reads it, and the CRC must fit what is sent. */
static bool needs_copy(const struct stream *stream, const struct outgoing *segment)
{
	return segment->length < SHORTEST_UNCOPIED || stream->terms.send_markers ||
	       stream->tapped[STREAM_OUTBOUND] ||
	       (stream->terms.crc && segment->header.opcode == RDMAP_READ_RESPONSE);
}

static void fill(struct stream *stream, struct batch *batch)
{
	uint32_t most = stream->tapped[STREAM_OUTBOUND] ? 1 : STREAM_BATCH_FPDUS;
	struct stream_cursor cursor = stream->out.cursor;
	struct outgoing segment;

	while (batch->fpdus < most && batch->size < STREAM_BATCH_BYTES &&
	       batch->parts + SPAN_MAX_PARTS + 2 <= STREAM_BATCH_PARTS &&
	       message_next_segment(stream, &cursor, !batch->fpdus, &segment)) {
		if (needs_copy(stream, &segment))
			add_copied(batch, &cursor.framing, &segment);
		else
			add_uncopied(batch, &cursor.framing, &segment);
		batch->space->marks[batch->fpdus++] = (struct stream_mark){ batch->size, cursor };
	}
}

/* Keeps the batch's bytes from `start` to `end`. */
static void keep_unsent(struct stream *stream, size_t start, size_t end)
{
	struct stream_remnant *unsent = &stream->out.unsent;

	*unsent = (struct stream_remnant){ malloc(end - start), (uint32_t)(end - start), 0 };
	if (!unsent->bytes) {
		stream_stop(stream, STREAM_END_BROKEN);
		return;
	}

	struct writer writer = writer_over(unsent->bytes, unsent->size);

	for (const struct iovec *part = stream->space->parts; writer.left; part++) {
		size_t skipped = MIN_OF(start, part->iov_len);

		write_bytes(&writer, (uint8_t *)part->iov_base + skipped,
			    MIN_OF(part->iov_len - skipped, writer.left));
		start -= skipped;
	}
}

/* Moves the cursor over the FPDUs that TCP has begun to take, or that the tap has seen. */
static void commit(struct stream *stream, const struct batch *batch, size_t taken)
{
	const struct stream_mark *marks = stream->space->marks;
	struct stream_output *out = &stream->out;
	uint32_t gone = 0;

	while (gone < batch->fpdus && marks[gone].end <= taken)
		gone++;
	if (gone)
		out->sent = marks[gone - 1].after.request;
	if (gone < batch->fpdus &&
	    (taken > (gone ? marks[gone - 1].end : 0) || stream->tapped[STREAM_OUTBOUND]))
		keep_unsent(stream, taken, marks[gone++].end);
	if (gone)
		out->cursor = marks[gone - 1].after;
	hca_counters(stream->qp->hca)->wire_packets_sent += gone;
}

void transmit_complete_sent(struct stream *stream)
{
	struct send_queue *queue = &stream->qp->sq;

	while (queue->oldest != stream->out.sent &&
	       send_queue_at(queue, queue->oldest)->opcode != IBV_WR_RDMA_READ)
		send_queue_complete(stream->qp, IBV_WC_SUCCESS);
}

/* Returns whether all of it has gone. */
static bool write_unsent(struct stream *stream)
{
	struct stream_remnant *unsent = &stream->out.unsent;
	struct iovec rest = { unsent->bytes + unsent->done, unsent->size - unsent->done };

	unsent->done += (uint32_t)stream->ops->write(stream, &rest, 1);
	if (unsent->done < unsent->size)
		return false;
	free(unsent->bytes);
	unsent->bytes = NULL;
	stream->out.sent = stream->out.cursor.request;
	transmit_complete_sent(stream);
	return true;
}

/* Returns whether there is more to send when TCP has room. */
static bool write_batches(struct stream *stream)
{
	if (unlikely(stream->out.unsent.bytes) && !write_unsent(stream))
		return true;
	for (size_t total = 0; total < QP_TURN_BYTES;) {
		struct batch batch = { .space = stream->space };

		if (hca_is_tapped(stream->qp->hca, TAP_TRAFFIC))
			stream->tapped[STREAM_OUTBOUND] = true;
		fill(stream, &batch);
		if (!batch.fpdus || unlikely(stream->end))
			return false;
		if (unlikely(stream->tapped[STREAM_OUTBOUND]) &&
		    !stream_passes_tap(stream, STREAM_OUTBOUND, batch.space->output, batch.size)) {
			stream->out.waits = true;
			return false;
		}

		size_t taken = stream->ops->write(stream, batch.space->parts, batch.parts);

		commit(stream, &batch, taken);
		transmit_complete_sent(stream);
		if (taken < batch.size)
			break;
		total += taken;
	}
	return true;
}

void stream_transmit(struct stream *stream)
{
	if (likely(!stream->out.waits && !stream->muted && !stream->awaits_rtr && !stream->end) &&
	    write_batches(stream)) {
		stream->out.waits = true;
		stream->ops->wait_for_room(stream);
	}
	if (unlikely(stream->end))
		stream_conclude(stream);
}

void stream_resume(struct stream *stream)
{
	stream->out.waits = false;
	stream_transmit(stream);
}

void stream_unmute(struct stream *stream)
{
	stream->muted = false;
	stream_transmit(stream);
}

bool stream_is_unanswered(const struct stream *stream)
{
	/* No segment that has been taken has a version of 0. */
	return stream->out.sent != stream->out.first && !stream->in.segment.ddp_version;
}

void stream_nudge(struct stream *stream)
{
	stream->out.cursor.owes_rtr = !stream->out.cursor.offset;
	stream_transmit(stream);
}

/* Nothing waits for room: a peer that does not read sees only the close. */
void transmit_terminate(struct stream *stream)
{
	struct ddp_header header = ddp_header_for(RDMAP_TERMINATE);
	uint8_t *fpdu = stream->space->output, *start = fpdu + FPDU_LENGTH_SIZE;
	struct writer writer = writer_over(start, DDP_UNTAGGED_SIZE + TERMINATE_MAX_SIZE);

	if (stream->out.unsent.bytes && !write_unsent(stream))
		return;
	header.msn = 1;
	ddp_header_encode(&writer, &header);
	terminate_encode(&writer, &stream->terminate);

	size_t size = fpdu_seal(&stream->out.cursor.framing, fpdu, (uint32_t)(writer.next - start));

	if (!stream->tapped[STREAM_OUTBOUND] ||
	    stream_passes_tap(stream, STREAM_OUTBOUND, fpdu, size))
		stream->ops->write(stream, &(struct iovec){ fpdu, size }, 1);
}
