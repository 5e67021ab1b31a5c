/* A capture file, through all of `nohca explain`. This is also what parses InfiniBand frames. */
#include <stdlib.h>

#include "fuzz.h"
#include "unit/explain/tape.h"

void fuzz_one(struct reader input)
{
	/* The size of the file chooses that of its pieces. */
	size_t piece = input.left % 2 ? 61 : input.left;
	const struct explanation *explanation =
		explain_file((struct file){ (char *)input.next, input.left }, piece);

	if (explanation->refusal)
		return;

	const char *text = rendered(explanation, "capture");

	assert(explanation->rdma_packets <= explanation->packets);
	assert(is_printable(text, "\n"));
}

/* As it is, and its start in a form that differs from one capture to the next. */
static void seed_from_capture(const char *path)
{
	enum { FIRST_PACKETS = 12 };
	static unsigned turn;
	struct tape tape = tape_load(CAPTURES, basename(path)), start = tape;

	seed_from_file(path);
	start.count = MIN_OF(start.count, FIRST_PACKETS);
	for (int i = 0; i < 2; i++, turn++) {
		unsigned wrappings = strstr(basename(path), "siw") ? AS_ERF_INFINIBAND : WRAPPINGS;
		struct file file = tape_write(&start, (struct form){ .wrapping = turn % wrappings,
								     .box = turn % BOXES,
								     .big_endian = turn % 4 == 1,
								     .gzipped = turn % 11 == 0 });

		seed(file.bytes, file.size);
		free(file.bytes);
	}
	tape_free(&tape);
}

void fuzz_seeds(void)
{
	for_each_file(CAPTURES "/*.pcap", seed_from_capture);
}
