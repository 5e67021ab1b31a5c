/* The verdicts for real captures, in every form that they can be brought into. */
#include <stdlib.h>

#include "base/rng.h"
#include "explain/captions.h"
#include "tape.h"

struct known {
	const char *name, *verdicts, *words, *traffic;
};

#define RPING_TRAFFIC "client: 6 sends (96 bytes); server: 6 sends, 3 writes, 3 reads (480 bytes)"
#define LONG_TRAFFIC "client: 4 sends (64 bytes); server: 4 sends, 2 writes, 2 reads (14068 bytes)"
#define MATOSE_TRAFFIC "client: 1 send (100 bytes); server: 1 send (100 bytes)"

static const struct known ours[] = {
	{ "rxe-rping.pcap", "closed:disconnected", "the client disconnected (packets 40, 41)",
	  RPING_TRAFFIC },
	{ "rxe-rping-ipv6.pcap", "closed:disconnected", "Established in 35.1 ms", RPING_TRAFFIC },
	{ "rxe-multipacket.pcap", "closed:disconnected", "3501 bytes at", LONG_TRAFFIC },
	{ "rxe-atomics.pcap", "open:data_only open:data_only", "5 atomics", NULL },
	{ "rxe-udaddy.pcap", "answered:resolved", "6 datagrams followed",
	  "client: 3 sends (300 bytes); server: 3 sends (300 bytes)" },
	{ "rxe-reject-no-listener.pcap", "refused:no_listener", "nobody listens on port 7174", "" },
	{ "rxe-rep-dropped.pcap", "closed:disconnected+rep_repeated",
	  "The REP of packet 2 got no answer", MATOSE_TRAFFIC },
	{ "rxe-rtu-dropped.pcap", "closed:disconnected+rtu_lost", "The RTU of packet 3 was lost",
	  MATOSE_TRAFFIC },
	{ "rxe-dreq-dropped.pcap", "unanswered:dreq_unanswered",
	  "The client never answered the DREQ, sent 16 times in 65 s (packets 8, 9, 10 ... 23)",
	  MATOSE_TRAFFIC },
	{ "siw-rping.pcap", "closed:disconnected", "the client disconnected (FIN, packet 33)",
	  RPING_TRAFFIC },
	{ "siw-multipacket.pcap", "closed:disconnected", "port 7175", LONG_TRAFFIC },
	{ "siw-reject.pcap", "refused:rejected_by_application", "private data \"go away\"", "" },
	{ "siw-reject-no-listener.pcap", "refused:no_listener", "nobody listens on port 7177", "" },
};

static const struct known cards = {
	"infiniband.pcap",
	"open:established open:established open:established+data_before_rtu open:datagrams "
	"answered:resolved answered:resolved answered:answered",
	"10.0.0.58 replied to the ARP request within 123 us (packet 6)",
	"client: 6 sends (528 bytes)"
};

#define for_each_known(name)                                                                       \
	for (const struct known *(name) = ours; (name) < ours + ARRAY_SIZE(ours); (name)++)

static bool is_iwarp(const struct known *known)
{
	return known->name[0] == 's';
}

static struct tape load(const struct known *known)
{
	struct tape tape = tape_load(CAPTURES, known->name);

	assert_true(tape.count);
	return tape;
}

static struct file read_whole(const char *folder, const char *name)
{
	struct file file = { malloc(1 << 20), 0 };
	char path[4096];

	snprintf(path, sizeof path, "%s/%s", folder, name);

	FILE *stream = fopen(path, "re");

	assert_non_null(stream);
	file.size = fread(file.bytes, 1, 1 << 20, stream);
	fclose(stream);
	return file;
}

static void check_verdicts(const struct known *known, const struct explanation *explanation)
{
	const struct story *first = explanation->connections.stories[0];

	assert_string_equal(verdicts(explanation), known->verdicts);
	if (known->traffic)
		assert_string_equal(traffic_caption(first, &first->tally).text, known->traffic);
}

static void check_all(const struct known *known, const struct explanation *explanation)
{
	check_verdicts(known, explanation);
	assert_int_equal(explanation->warning_count, 0);
	assert_int_equal(explanation->rdma_packets, explanation->packets);
}

static void check_file(const char *folder, const struct known *known)
{
	struct file file = read_whole(folder, known->name);

	for (size_t piece = 1; piece < 2 * file.size; piece *= 7) {
		const struct explanation *explanation = explain_file(file, piece);

		check_all(known, explanation);
		assert_contains(rendered(explanation, known->name), known->words);
	}
	free(file.bytes);
}

static void check_conversions(const struct known *known, const struct tape *tape,
			      enum wrapping first, enum wrapping end)
{
	for (enum wrapping wrapping = first; wrapping < end; wrapping++) {
		for (unsigned variant = 0; variant < 4 * BOXES; variant++) {
			struct form form = { .wrapping = wrapping,
					     .box = variant / 4,
					     .big_endian = variant & 1,
					     .gzipped = variant & 2 };
			struct file file = tape_write(tape, form);
			const struct explanation *explanation = explain_file(file, 61);

			check_all(known, explanation);
			if (!variant || variant == 4 * BOXES - 1)
				assert_contains(rendered(explanation, ""), known->words);
			free(file.bytes);
		}
	}
}

static void each_file_gets_its_verdict(void **state)
{
	(void)state;
	for_each_known(known) check_file(CAPTURES, known);
}

static void the_verdict_survives_each_container_and_link_type(void **state)
{
	(void)state;
	for_each_known(known)
	{
		struct tape tape = load(known);

		check_conversions(known, &tape, AS_ETHERNET,
				  is_iwarp(known) ? AS_ERF_INFINIBAND : WRAPPINGS);
		tape_free(&tape);
	}
}

/* Other people's file, which is read where it lies. */
static void real_cards_are_explained(void **state)
{
	const char *folder = getenv("PUBLIC_CAPTURES");

	(void)state;
	if (!folder)
		skip();

	struct tape tape = tape_load(folder, cards.name);

	assert_int_not_equal(tape.count, 0);
	check_file(folder, &cards);
	check_conversions(&cards, &tape, AS_ERF_INFINIBAND, WRAPPINGS);
	tape_free(&tape);
}

static void a_packet_on_two_interfaces_is_no_repeat(void **state)
{
	(void)state;
	for_each_known(known)
	{
		struct tape tape = load(known);
		const struct explanation *explanation =
			explain_tape(&tape, (struct form){ .box = IN_PCAPNG, .twice = true });

		check_verdicts(known, explanation);
		assert_contains(explanation->warnings[0], "another interface");
		tape_free(&tape);
	}
}

static void short_snap_lengths_keep_the_verdict(void **state)
{
	(void)state;
	for_each_known(known)
	{
		struct tape tape = load(known);
		size_t enough = strstr(known->name, "ipv6") ? 128 : is_iwarp(known) ? 86 : 110;

		for (size_t snap = 1; snap <= 400; snap += snap < 160 ? 1 : 40) {
			const struct explanation *explanation =
				explain_tape(&tape, (struct form){ .snap_length = snap });

			if (snap >= enough)
				check_all(known, explanation);
			else if (!explanation->connections.count)
				assert_contains(explanation->warnings[0], "snap length");
			/* Less may hide a cause, but must invent no trouble. */
			for (size_t i = 0; i < explanation->connections.count; i++)
				if (strcmp(known->verdicts, "closed:disconnected") == 0)
					assert_int_equal(
						explanation->connections.stories[i]->severity,
						SEVERITY_OK);
		}
		tape_free(&tape);
	}
}

static void a_clean_connection_stays_clean_wherever_the_capture_starts_and_ends(void **state)
{
	(void)state;
	for_each_known(known)
	{
		if (strcmp(known->verdicts, "closed:disconnected") != 0)
			continue;

		struct tape tape = load(known), part = tape;

		for (size_t skip = 0; skip + 8 < tape.count; skip++) {
			assert_string_equal(
				verdicts(explain_tape(&tape, (struct form){ .skip = skip })),
				known->verdicts);
		}
		for (part.count = 1; part.count < tape.count; part.count++) {
			const struct explanation *explanation =
				explain_tape(&part, (struct form){ 0 });

			assert_int_equal(explanation->connections.count, 1);
			assert_int_equal(explanation->connections.stories[0]->severity,
					 SEVERITY_OK);
		}
		tape_free(&tape);
	}
}

static void a_cut_file_is_explained_up_to_the_cut(void **state)
{
	struct tape tape = tape_load(CAPTURES, "rxe-rtu-dropped.pcap");

	(void)state;
	for (unsigned variant = 0; variant < 4; variant++) {
		struct file file =
			tape_write(&tape, (struct form){ .box = variant & 1 ? IN_PCAPNG : IN_PCAP,
							 .gzipped = variant & 2 });
		uint64_t packets = 0, seamless = 0;

		for (size_t size = 0; size < file.size; size++) {
			const struct explanation *explanation =
				explain_file((struct file){ file.bytes, size }, file.size);

			assert_true(explanation->packets >= packets);
			packets = explanation->packets;
			assert_int_equal(explanation->connections.count, packets > 0);
			if (explanation->cut_off)
				assert_contains(explanation->warnings[0], "is cut off");
			seamless += !explanation->cut_off && !explanation->refusal;
		}
		assert_true(packets >= tape.count - 1);
		/* Only a cut between two records or blocks cannot be noticed. */
		assert_int_equal(seamless, variant & 2 ? 0 : tape.count + (variant & 1 ? 4 : 0));
		free(file.bytes);
	}
	tape_free(&tape);
}

static void a_damaged_file_is_explained_up_to_the_damage(void **state)
{
	struct file file = read_whole(CAPTURES, "rxe-reject-no-listener.pcap");
	const struct explanation *explanation;

	(void)state;
	file.bytes[24 + 16 + 322 + 11] = 0x7f; /* the second packet's size */
	explanation = explain_file(file, file.size);
	assert_string_equal(verdicts(explanation), "incomplete:capture_ends");
	assert_contains(explanation->warnings[0], "is damaged after packet 1");
	assert_true(explained_memory() < 1 << 20);
	free(file.bytes);
}

/* A capture, and then `count` records of that size, each zeroes between `head` and its size. */
static const struct explanation *explain_with(enum box box, const uint32_t head[4], size_t size,
					      size_t count)
{
	struct tape tape = tape_load(CAPTURES, "rxe-reject-no-listener.pcap");
	struct file start = tape_write(&tape, (struct form){ .box = box });
	struct file file = { calloc(1, start.size + count * size), start.size + count * size };
	const struct explanation *explanation;

	assert_non_null(file.bytes);
	memcpy(file.bytes, start.bytes, start.size);
	for (char *at = file.bytes + start.size; count--; at += size) {
		memcpy(at, head, 4 * sizeof *head);
		memcpy(at + size - sizeof(uint32_t), &(uint32_t){ (uint32_t)size },
		       sizeof(uint32_t));
	}
	explanation = explain_file(file, 1 << 16);
	assert_string_equal(verdicts(explanation), "refused:no_listener");
	tape_free(&tape);
	free(start.bytes);
	free(file.bytes);
	return explanation;
}

static void expect_cut_off(const struct explanation *explanation, const char *why)
{
	assert_true(explanation->cut_off);
	assert_contains(explanation->warnings[0], why);
}

static void a_limit_of_the_container_is_named(void **state)
{
	enum { MOST = 16 << 20, HEADER = 16, UNKNOWN_BLOCK = 99, OWN_INTERFACES = 3 };
	const uint32_t interface[4] = { 1, 20, 1 };

	(void)state;
	assert_false(
		explain_with(IN_PCAP, (uint32_t[]){ 0, 0, MOST, MOST }, HEADER + MOST, 1)->cut_off);
	expect_cut_off(explain_with(IN_PCAP, (uint32_t[]){ 0, 0, MOST + 1, MOST + 1 },
				    HEADER + MOST + 1, 1),
		       "a packet claims more than 16 MiB");
	assert_false(
		explain_with(IN_PCAPNG, (uint32_t[4]){ UNKNOWN_BLOCK, MOST }, MOST, 1)->cut_off);
	expect_cut_off(
		explain_with(IN_PCAPNG, (uint32_t[4]){ UNKNOWN_BLOCK, MOST + 4 }, MOST + 4, 1),
		"a block claims more than 16 MiB");
	assert_false(explain_with(IN_PCAPNG, interface, 20, 65536 - OWN_INTERFACES)->cut_off);
	expect_cut_off(explain_with(IN_PCAPNG, interface, 20, 65537 - OWN_INTERFACES),
		       "a section has more than 65,536 interfaces");
}

static void changed_bytes_give_only_printable_text(void **state)
{
	struct rng rng = { 1 };

	(void)state;
	for_each_known(known)
	{
		struct tape tape = load(known);

		for (unsigned round = 0; round < 150; round++) {
			struct file file = tape_write(
				&tape,
				(struct form){ .wrapping =
						       is_iwarp(known) ? AS_RAW : round % WRAPPINGS,
					       .box = round % BOXES,
					       .snap_length = round % 2 ? 0 : 330 });

			for (unsigned i = 0; i <= round % 40; i++)
				file.bytes[rng_next(&rng) % file.size] = (char)rng_next(&rng);

			const char *text = rendered(explain_file(file, 1000), "\033[2J\x9b");

			for (; *text; text++)
				assert_true(*text == '\n' || (*text >= ' ' && *text <= '~'));
			free(file.bytes);
		}
		tape_free(&tape);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_file_gets_its_verdict),
		cmocka_unit_test(the_verdict_survives_each_container_and_link_type),
		cmocka_unit_test(real_cards_are_explained),
		cmocka_unit_test(a_packet_on_two_interfaces_is_no_repeat),
		cmocka_unit_test(short_snap_lengths_keep_the_verdict),
		cmocka_unit_test(
			a_clean_connection_stays_clean_wherever_the_capture_starts_and_ends),
		cmocka_unit_test(a_cut_file_is_explained_up_to_the_cut),
		cmocka_unit_test(a_damaged_file_is_explained_up_to_the_damage),
		cmocka_unit_test(a_limit_of_the_container_is_named),
		cmocka_unit_test(changed_bytes_give_only_printable_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
