/* The streams of a wire's two iWARP QPs, joined by byte pipes that a test controls. */
#pragma once

#include "transport/rdmap/stream.h"
#include "wire.h"

enum { PIPE_SIZE = 1024 * 1024, PIPE_DEPTH = 4, ETHERNET_MSS = 1448, LOOPBACK_MSS = 65483 };

struct pipe_end {
	struct stream stream;
	struct stream_space space;
	struct end *end;
	struct pipe_end *peer;

	/* What it has written and the peer has not read. */
	uint8_t sent[PIPE_SIZE];
	size_t sent_size;
	size_t room; /* what `sent` takes */
	/* One call moves any number of bytes up to these, or all if they are 0. */
	size_t most_read, most_written;
	bool wants_room;

	enum stream_passage_fate fate; /* what the tap says */
	unsigned tapped[STREAM_DIRECTIONS];
	unsigned readies;
	enum stream_end ending;
	enum terminate_cause cause;
};

struct pipe {
	struct wire *wire;
	struct pipe_end a, b; /* the initiator and the responder */
};

/* The streams are yet to start. */
struct pipe *pipe_create(uint64_t seed);
/* `terms` are the initiator's. Depths of 0 stand for PIPE_DEPTH. */
void pipe_start(struct pipe *pipe, struct mpa_terms terms, uint32_t mss);
/* Both of those, with no CRC, markers or RTR. */
struct pipe *pipe_open(uint32_t mss);
void pipe_destroy(struct pipe *pipe);

/* Lets an end read once, and write if it waits for room. Returns whether a byte moved. */
bool pipe_step(struct pipe_end *end);
/* Until nothing moves. An end whose peer has ended finds the end of the file. */
void pipe_run(struct pipe *pipe);
