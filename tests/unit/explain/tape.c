#include "tape.h"

#include <netinet/in.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <zlib.h>

#include "explain/captions.h"
#include "explain/render.h"
#include "wire/ip_header.h"

enum { ETHERNET_SIZE = 14, ERF_SIZE = 16, LARGEST_FRAME = 70000, START_S = 1700000000 };

void tape_add(struct tape *tape, enum cargo cargo, const void *bytes, size_t size)
{
	uint8_t *copy = malloc(size);

	if (!(tape->count & (tape->count - 1)))
		tape->records =
			reallocarray(tape->records, 2 * tape->count + 1, sizeof *tape->records);
	assert_true(copy && tape->records);
	tape->records[tape->count++] =
		(struct record){ tape->now_ns, cargo, memcpy(copy, bytes, size), size };
	tape->now_ns += TAPE_STEP_NS;
}

void tape_remove(struct tape *tape, size_t packet)
{
	struct record *record = &tape->records[packet - 1];

	free(record->bytes);
	memmove(record, record + 1, (tape->count-- - packet) * sizeof *record);
}

void tape_swap(struct tape *tape, size_t packet, size_t other_packet)
{
	struct record *a = &tape->records[packet - 1], *b = &tape->records[other_packet - 1];
	struct record first = *a;

	*a = (struct record){ first.ns, b->cargo, b->bytes, b->size };
	*b = (struct record){ b->ns, first.cargo, first.bytes, first.size };
}

void tape_free(struct tape *tape)
{
	for (size_t i = 0; i < tape->count; i++)
		free(tape->records[i].bytes);
	free(tape->records);
	*tape = (struct tape){ 0 };
}

struct tape tape_load(const char *folder, const char *name)
{
	char problem[PCAP_ERRBUF_SIZE], path[4096];
	struct pcap_pkthdr *header;
	struct tape tape = { 0 };
	const uint8_t *bytes;

	snprintf(path, sizeof path, "%s/%s", folder, name);

	pcap_t *capture = pcap_open_offline(path, problem);

	if (!capture)
		return tape;

	bool erf = pcap_datalink(capture) == DLT_ERF;
	size_t link_size = erf ? ERF_SIZE : ETHERNET_SIZE;

	while (pcap_next_ex(capture, &header, &bytes) == 1) {
		tape.now_ns = header->ts.tv_sec * NS_PER_S + header->ts.tv_usec * NS_PER_US;
		tape_add(&tape, erf ? CARGO_INFINIBAND : CARGO_IP, bytes + link_size,
			 header->caplen - link_size);
	}
	pcap_close(capture);
	return tape;
}

static bool is_ipv6(const struct record *record)
{
	return record->bytes[0] >> 4 == IPV6_VERSION;
}

static void write_as_infiniband(struct writer *writer, const struct record *record)
{
	if (record->cargo == CARGO_INFINIBAND) {
		write_bytes(writer, record->bytes, record->size);
		return;
	}

	size_t ip_size = is_ipv6(record) ? IPV6_SIZE : IPV4_SIZE;
	size_t address_size = is_ipv6(record) ? sizeof(struct gid) : IPV4_ADDRESS_SIZE;
	size_t size = record->size - ip_size - 8, global = is_ipv6(record) ? IPV6_SIZE : 0;

	write_be16(writer, global ? 3 : 2);
	write_be16(writer, record->bytes[ip_size - 1]);
	write_be16(writer, (uint16_t)((8 + global + size) / 4));
	write_be16(writer, record->bytes[ip_size - 1 - address_size]);
	write_bytes(writer, record->bytes, global);
	write_bytes(writer, record->bytes + ip_size + 8, size);
	write_be16(writer, 0); /* the VCRC */
}

static size_t wrap(uint8_t *frame, const struct record *record, enum wrapping wrapping)
{
	struct writer writer = writer_over(frame, LARGEST_FRAME);
	uint16_t type = record->cargo == CARGO_ARP ? 0x0806 : is_ipv6(record) ? 0x86dd : 0x0800;
	bool erf = wrapping == AS_ERF_ETHERNET || wrapping == AS_ERF_INFINIBAND;
	size_t erf_size = !erf ? 0 : ERF_SIZE + (wrapping == AS_ERF_ETHERNET ? 8 + 2 : 0);

	write_zeroes(&writer, erf_size);
	if (wrapping <= AS_TWO_VLANS || wrapping == AS_ERF_ETHERNET) {
		write_zeroes(&writer, 12);
		if (wrapping == AS_TWO_VLANS)
			write_be32(&writer, 0x88a80007);
		if (wrapping == AS_VLAN || wrapping == AS_TWO_VLANS)
			write_be32(&writer, 0x81006064);
		write_be16(&writer, type);
	} else if (wrapping == AS_COOKED) {
		write_be(&writer, 0x000000010006, 6);
		write_zeroes(&writer, 8);
		write_be16(&writer, type);
	} else if (wrapping == AS_COOKED_2) {
		write_be16(&writer, type);
		write_be(&writer, 2, 6);
		write_be32(&writer, 0x00010006);
		write_zeroes(&writer, 8);
	} else if (wrapping == AS_LOOPBACK) {
		write_be32(&writer, is_ipv6(record) ? 0x18000000 : 0x02000000);
	}
	if (wrapping >= AS_ERF_INFINIBAND)
		write_as_infiniband(&writer, record);
	else
		write_bytes(&writer, record->bytes, record->size);
	if (wrapping == AS_VLAN)
		write_be32(&writer, 0xfc5fc5fc); /* a frame check sequence, past the IP packet */
	assert_false(writer.overrun);

	size_t size = LARGEST_FRAME - writer.left;

	if (erf) {
		writer = writer_over(frame + 8, 8);
		write_be16(&writer, wrapping == AS_ERF_ETHERNET ? 0x8204 : 0x1504);
		write_be32(&writer, (uint32_t)size << 16);
		write_be16(&writer, (uint16_t)(size - erf_size));
	}
	return size;
}

struct output {
	FILE *stream;
	bool big_endian;
};

static void put(const struct output *out, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		fputc((uint8_t)(value >> 8 * (out->big_endian ? size - 1 - i : i)), out->stream);
}

#define PUT_WORDS(out, ...)                                                                        \
	do {                                                                                       \
		const uint64_t words[] = { __VA_ARGS__ };                                          \
                                                                                                   \
		for (size_t word = 0; word < ARRAY_SIZE(words); word++)                            \
			put(out, words[word], 4);                                                  \
	} while (0)

static void put_interface(const struct output *out, unsigned link_type)
{
	PUT_WORDS(out, 1, 32);
	put(out, link_type, 2);
	put(out, 0, 6);
	put(out, 9, 2); /* the resolution: nanoseconds */
	put(out, 1, 2);
	fputc(9, out->stream);
	put(out, 0, 7);
	put(out, 32, 4);
}

static void put_header(const struct output *out, struct form form)
{
	static const unsigned link_types[WRAPPINGS] = { 1, 1, 1, 113, 276, 101, 0, 197, 197, 247 };

	if (form.box != IN_PCAPNG) {
		put(out, form.box == IN_PCAP ? 0xa1b2c3d4 : 0xa1b23c4d, 4);
		put(out, 2, 2);
		put(out, 4, 2);
		PUT_WORDS(out, 0, 0, LARGEST_FRAME, link_types[form.wrapping]);
		return;
	}
	PUT_WORDS(out, 0x0a0d0d0a, 28, 0x1a2b3c4d);
	put(out, 1, 2);
	put(out, 0, 2);
	PUT_WORDS(out, UINT32_MAX, UINT32_MAX, 28);
	put_interface(out, DLT_IEEE802_11); /* unused, and of another link type */
	put_interface(out, link_types[form.wrapping]);
	put_interface(out, link_types[form.wrapping]);
	PUT_WORDS(out, 4, 16, 0, 16); /* a block of names, to be skipped */
}

static void put_record(const struct output *out, const struct record *record, struct form form,
		       unsigned interface)
{
	static uint8_t frame[LARGEST_FRAME];
	size_t size = wrap(frame, record, form.wrapping);
	size_t kept = form.snap_length ? MIN_OF(size, form.snap_length) : size;
	size_t padded = align_up(kept, 4);
	uint64_t ns = record->ns + START_S * NS_PER_S;

	if (form.box == IN_PCAPNG)
		PUT_WORDS(out, 6, 32 + padded, interface, ns >> 32, ns, kept, size);
	else
		PUT_WORDS(out, ns / NS_PER_S, ns % NS_PER_S / (form.box == IN_PCAP ? NS_PER_US : 1),
			  kept, size);
	fwrite(frame, 1, kept, out->stream);
	if (form.box == IN_PCAPNG) {
		put(out, 0, padded - kept);
		put(out, 32 + padded, 4);
	}
}

/* In two members, as `cat a.gz b.gz` makes. */
static struct file gzip(struct file plain)
{
	size_t room = 2 * plain.size + 256, half = plain.size / 2;
	char *bytes = malloc(room);
	z_stream stream = { .next_in = (Bytef *)plain.bytes,
			    .next_out = (Bytef *)bytes,
			    .avail_out = (uInt)room };

	assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, 16 + 9, 1, Z_DEFAULT_STRATEGY), Z_OK);
	for (int member = 0; member < 2; member++) {
		stream.avail_in = (uInt)(member ? plain.size - half : half);
		assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
		deflateReset(&stream);
	}
	deflateEnd(&stream);
	free(plain.bytes);
	return (struct file){ bytes, room - stream.avail_out };
}

struct file tape_write(const struct tape *tape, struct form form)
{
	struct file file;
	struct output out = { open_memstream(&file.bytes, &file.size), form.big_endian };

	put_header(&out, form);
	for (size_t i = form.skip; i < tape->count; i++)
		for (unsigned interface = 1; interface <= 1U + form.twice; interface++)
			put_record(&out, &tape->records[i], form, interface);
	fclose(out.stream);
	return form.gzipped ? gzip(file) : file;
}

static struct analysis *latest;

const struct explanation *explain_file(struct file file, size_t piece)
{
	if (latest)
		analysis_free(latest);
	latest = analysis_new();
	for (size_t at = 0; at < file.size; at += piece)
		analysis_feed(latest, file.bytes + at, MIN_OF(piece, file.size - at));
	return analysis_finish(latest);
}

const struct explanation *explain_tape(const struct tape *tape, struct form form)
{
	struct file file = tape_write(tape, form);
	const struct explanation *explanation = explain_file(file, file.size);

	free(file.bytes);
	assert_null(explanation->refusal);
	return explanation;
}

size_t explained_memory(void)
{
	return analysis_memory(latest);
}

static FILE *start_text(char **text)
{
	static size_t size;

	free(*text);
	return open_memstream(text, &size);
}

const char *verdicts(const struct explanation *explanation)
{
	const struct story_list *lists[] = { &explanation->connections, &explanation->exchanges };
	static char *text;
	FILE *out = start_text(&text);

	for (size_t list = 0; list < ARRAY_SIZE(lists); list++) {
		for (size_t i = 0; i < lists[list]->count; i++) {
			const struct story *story = lists[list]->stories[i];

			fprintf(out, "%s%s:%s", ftell(out) ? " " : "", outcome_name(story->outcome),
				story->verdict.code);
			for (uint32_t k = 0; k < story->finding_count; k++)
				fprintf(out, "+%s", story->findings[k].code);
		}
	}
	fclose(out);
	return text;
}

const char *rendered(const struct explanation *explanation, const char *name)
{
	static char *text;
	FILE *out = start_text(&text);

	explanation_write_text(out, explanation, name,
			       &(struct palette){ "", "", "", { "", "", "" } });
	explanation_write_json(out, explanation, name);
	explanation_write_html(out, explanation, name);
	fclose(out);
	return text;
}
