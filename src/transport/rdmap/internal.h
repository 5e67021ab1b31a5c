/*
 * What the parts of a stream need from each other. A part that finds the stream's end only takes
 * note of it. The call from outside then returns through stream_conclude().
 */
#pragma once

#include "transport/rdmap/stream.h"

/* These two give false, for the caller to return. The first end that is noted counts. */
static inline bool stream_stop(struct stream *stream, enum stream_end end)
{
	if (!stream->end)
		stream->end = end;
	return false;
}

bool stream_refuse(struct stream *stream, enum terminate_cause cause);

/* Sends the Terminate if one is due, flushes the QP and ends the stream. */
void stream_conclude(struct stream *stream);

/* Whether an FPDU may pass the tap now. */
bool stream_passes_tap(struct stream *stream, enum stream_direction direction, const uint8_t *fpdu,
		       size_t size);

/* transmit.c */
void transmit_terminate(struct stream *stream);
/* Completes the requests that TCP has taken, as far as the first read. */
void transmit_complete_sent(struct stream *stream);

/* message.c: the next segment to send. */
struct outgoing {
	struct ddp_header header;
	struct rdmap_read_request request; /* of a Read Request */
	uint32_t length;		   /* of `payload` */
	struct span payload;
};

/*
 * Moves `cursor` over the next segment, or returns false if none can go now. A step that cannot be
 * gone back on is taken only if `is_first`: everything before the cursor has gone.
 */
bool message_next_segment(struct stream *stream, struct stream_cursor *cursor, bool is_first,
			  struct outgoing *segment);

/*
 * segment.c: a segment that has arrived. Those that give false have noted the stream's end.
 * segment_begin() reads the header of a segment of `length` bytes, and checks all that it can.
 */
bool segment_begin(struct stream *stream, struct reader *reader, uint32_t length);
/* The memory for `length` bytes of its payload, of which `left` are still to be placed. */
bool segment_map(struct stream *stream, uint32_t left, uint32_t length, struct span *memory);
void segment_end(struct stream *stream);

/* The memory that one of the peer's reads names, from `offset` on. They are numbered from 0. */
bool segment_map_source(struct stream *stream, uint32_t number, uint32_t offset,
			const uint8_t **source);
