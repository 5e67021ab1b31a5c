#include "pipe.h"

#include <stdlib.h>

static struct pipe_end *end_of(struct stream *stream)
{
	assert_int_equal(container_of(stream, struct pipe_end, stream)->ending, STREAM_GOES_ON);
	return container_of(stream, struct pipe_end, stream);
}

static size_t limit(const struct pipe_end *end, size_t size, size_t bound)
{
	size_t most = bound ? 1 + rng_below(&end->end->wire->rng, (uint32_t)bound) : size;

	return MIN_OF(size, most);
}

static ssize_t read_pipe(struct stream *stream, const struct iovec *parts, uint32_t count)
{
	struct pipe_end *end = end_of(stream), *peer = end->peer;
	struct reader reader = reader_over(peer->sent, limit(end, peer->sent_size, end->most_read));

	if (!peer->sent_size)
		return peer->ending ? 0 : -EAGAIN;
	for (uint32_t i = 0; i < count; i++)
		read_bytes(&reader, parts[i].iov_base, MIN_OF(parts[i].iov_len, reader.left));

	ssize_t size = reader.next - peer->sent;

	assert_int_not_equal(size, 0);
	memmove(peer->sent, reader.next, peer->sent_size -= size);
	return size;
}

static size_t write_pipe(struct stream *stream, const struct iovec *parts, uint32_t count)
{
	struct pipe_end *end = end_of(stream);
	size_t size = limit(end, end->room - end->sent_size, end->most_written);
	struct writer writer = writer_over(end->sent + end->sent_size, size);

	for (uint32_t i = 0; i < count; i++)
		write_bytes(&writer, parts[i].iov_base, MIN_OF(parts[i].iov_len, writer.left));
	end->sent_size += size - writer.left;
	return size - writer.left;
}

static void wait_for_room(struct stream *stream)
{
	end_of(stream)->wants_room = true;
}

static enum stream_passage_fate tap(struct stream *stream, enum stream_direction direction,
				    const uint8_t *fpdu, size_t size)
{
	struct pipe_end *end = end_of(stream);

	assert_int_equal(size, fpdu_size(direction == STREAM_INBOUND ? &stream->in.framing
								     : &stream->out.cursor.framing,
					 fpdu));
	end->tapped[direction] += end->fate == FPDU_GOES;
	return end->fate;
}

static void ready(struct stream *stream)
{
	end_of(stream)->readies++;
}

static void ended(struct stream *stream, enum stream_end ending, enum terminate_cause cause)
{
	struct pipe_end *end = end_of(stream);

	end->ending = ending;
	end->cause = cause;
	/* A host frees it. */
	memset(stream, 0xa5, sizeof *stream);
}

static const struct stream_ops ops = { read_pipe, write_pipe, wait_for_room, tap, ready, ended };

static void join(struct pipe_end *pipe_end, struct end *end, struct pipe_end *peer)
{
	pipe_end->stream.ops = &ops;
	pipe_end->stream.space = &pipe_end->space;
	pipe_end->end = end;
	pipe_end->peer = peer;
	pipe_end->room = PIPE_SIZE;
}

struct pipe *pipe_create(uint64_t seed)
{
	struct pipe *pipe = calloc(1, sizeof *pipe);

	assert_non_null(pipe);
	pipe->wire = wire_create_iwarp(seed);
	join(&pipe->a, &pipe->wire->a, &pipe->b);
	join(&pipe->b, &pipe->wire->b, &pipe->a);
	return pipe;
}

void pipe_start(struct pipe *pipe, struct mpa_terms terms, uint32_t mss)
{
	terms.initiator = true;
	terms.ird = terms.ird ? terms.ird : PIPE_DEPTH;
	terms.ord = terms.ord ? terms.ord : PIPE_DEPTH;

	struct mpa_terms mirrored = { .crc = terms.crc,
				      .send_markers = terms.receive_markers,
				      .receive_markers = terms.send_markers,
				      .rtr = terms.rtr,
				      .ird = terms.ord,
				      .ord = terms.ird };

	assert_true(stream_may_start(pipe->a.end->qp));
	stream_start(&pipe->b.stream, pipe->b.end->qp, &mirrored, mss);
	stream_resume(&pipe->b.stream);
	stream_start(&pipe->a.stream, pipe->a.end->qp, &terms, mss);
	stream_resume(&pipe->a.stream);
}

struct pipe *pipe_open(uint32_t mss)
{
	struct pipe *pipe = pipe_create(1);

	pipe_start(pipe, (struct mpa_terms){ 0 }, mss);
	return pipe;
}

void pipe_destroy(struct pipe *pipe)
{
	wire_destroy(pipe->wire);
	assert_int_not_equal(pipe->a.ending, STREAM_GOES_ON);
	assert_int_not_equal(pipe->b.ending, STREAM_GOES_ON);
	free(pipe);
}

bool pipe_step(struct pipe_end *end)
{
	size_t unread = end->peer->sent_size, written = end->sent_size;

	if (end->ending)
		return false;
	stream_receive(&end->stream);
	if (!end->ending && end->wants_room) {
		end->wants_room = false;
		stream_resume(&end->stream);
	}
	return end->ending || unread != end->peer->sent_size || written != end->sent_size;
}

void pipe_run(struct pipe *pipe)
{
	for (bool moved = true; moved;) {
		moved = pipe_step(&pipe->b);
		moved |= pipe_step(&pipe->a);
	}
}
