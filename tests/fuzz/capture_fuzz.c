/* A capture file, through all of `nohca explain`. This is also what parses InfiniBand frames. */
#include <stdlib.h>

#include "fuzz.h"
#include "unit/explain/tape.h"
#include "wire/sa.h"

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

static void seed_tape(const struct tape *tape, struct form form)
{
	struct file file = tape_write(tape, form);

	seed(file.bytes, file.size);
	free(file.bytes);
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

		seed_tape(&start, (struct form){ .wrapping = turn % wrappings,
						 .box = turn % BOXES,
						 .big_endian = turn % 4 == 1,
						 .gzipped = turn % 11 == 0 });
	}
	tape_free(&tape);
}

/* No capture has these: ARP, and a connection's MADs made into questions for an SA and answers. */
static void seed_lookups(void)
{
	enum { FIRST_PACKETS = 4, MAD_OFFSET = 48 };
	uint8_t arp[] = { 0, 1, 8, 0, 6, 4, 0, 1, [14] = 192, 0, 2, 1, [24] = 192, 0, 2, 2 };
	struct tape tape = tape_load(CAPTURES, "rxe-rping.pcap"), lookups = { 0 };

	for (unsigned i = 0; i < FIRST_PACKETS && tape.records[i].size > MAD_OFFSET + MAD_SIZE;
	     i++) {
		const struct record *record = &tape.records[i];

		mad_header_encode(&(struct mad_header){ .base_version = MAD_BASE_VERSION,
							.mgmt_class = MAD_CLASS_SA,
							.class_version = 2,
							.method = i % 2 ? MAD_METHOD_GET_RESPONSE
									: MAD_METHOD_GET,
							.attribute = i < 2 ? SA_PATH_RECORD
									   : SA_MEMBER_RECORD },
				  record->bytes + MAD_OFFSET);
		tape_add(&lookups, record->cargo, record->bytes, record->size);
	}
	assert(lookups.count >= 2);
	seed_tape(&lookups, (struct form){ .wrapping = AS_ERF_INFINIBAND });
	tape_add(&lookups, CARGO_ARP, arp, sizeof arp);
	arp[7] = 2;
	tape_add(&lookups, CARGO_ARP, arp, sizeof arp);
	seed_tape(&lookups, (struct form){ .wrapping = AS_ETHERNET });
	tape_free(&lookups);
	tape_free(&tape);
}

void fuzz_seeds(void)
{
	seed_lookups();
	for_each_file(CAPTURES "/*.pcap", seed_from_capture);
}
