/* The FPDUs that reach an iWARP responder. The first byte chooses the terms and the size of reads.
 */
#include "fuzz.h"
#include "unit/transport/pipe.h"
#include "victim.h"

enum { CRC = 1, MARKERS = 2, SHORT_READS = 4, RTR_SHIFT = 3, IWARP_SCENES = 4 };

static struct pipe *open_with(uint8_t choice)
{
	static const uint8_t rtrs[] = { MPA_RTR_NONE, MPA_RTR_SEND, MPA_RTR_WRITE, MPA_RTR_READ };
	struct pipe *pipe = pipe_create(1);

	pipe_start(pipe,
		   (struct mpa_terms){ .crc = choice & CRC,
				       .send_markers = choice & MARKERS,
				       .rtr = rtrs[(choice >> RTR_SHIFT) % ARRAY_SIZE(rtrs)] },
		   ETHERNET_MSS / 2);
	pipe->b.most_read = choice & SHORT_READS ? 61 : 0;
	victim_post(pipe->b.end);
	return pipe;
}

void fuzz_one(struct reader input)
{
	struct pipe *pipe = open_with(read_u8(&input));

	pipe->a.sent_size = MIN_OF(input.left, PIPE_SIZE);
	memcpy(pipe->a.sent, input.next, pipe->a.sent_size);
	while (pipe_step(&pipe->b))
		pipe->b.sent_size = 0;
	victim_check(pipe->b.end);
	pipe_destroy(pipe);
}

static void record(uint8_t choice, unsigned scene)
{
	struct pipe *pipe = open_with(choice);

	choice |= SHORT_READS;
	add_bytes(&choice, 1);
	victim_post_peer(pipe->a.end, scene);
	do {
		add_bytes(pipe->a.sent, pipe->a.sent_size);
		while (pipe_step(&pipe->b))
			;
	} while (pipe_step(&pipe->a));
	assert(!pipe->b.ending && pipe->b.end->cq->count);
	pipe_destroy(pipe);
	finish_seed();
}

/* The peer has no receive posted for the victim's send. */
static void record_terminate(void)
{
	struct pipe *pipe = open_with(0);

	add_bytes("", 1);
	while (pipe_step(&pipe->a))
		;
	add_bytes(pipe->a.sent, pipe->a.sent_size);
	assert(pipe->a.ending == STREAM_END_TERMINATING);
	pipe_destroy(pipe);
	finish_seed();
}

void fuzz_seeds(void)
{
	record_terminate();
	for (unsigned scene = 0; scene < IWARP_SCENES; scene++) {
		record(0, scene);
		record((uint8_t)(scene << RTR_SHIFT | scene), scene);
	}
}
