/* FPDUs and their headers, against RFC 5044's examples and what Linux's siw put on the wire. */
#include "testing.h"

#include <net/ethernet.h>
#include <pcap/pcap.h>

#include "base/rng.h"
#include "wire/crc32c.h"
#include "wire/fpdu.h"

static uint8_t fpdu[FPDU_MAX_SIZE];

/* A Send of 24 zeroes, as in RFC 5044 4.4. */
static size_t seal_example(struct fpdu_framing *framing, uint32_t msn)
{
	struct ddp_header header = ddp_header_for(RDMAP_SEND);
	struct writer writer = writer_over(fpdu + FPDU_LENGTH_SIZE, DDP_UNTAGGED_SIZE + 24);

	header.msn = msn;
	ddp_header_encode(&writer, &header);
	write_zeroes(&writer, 24);
	return fpdu_seal(framing, fpdu, DDP_UNTAGGED_SIZE + 24);
}

static void the_rfc_examples_come_out_right(void **state)
{
	static const uint8_t first[] = {
		[5] = 0x2a, 0x41, 0x43, [19] = 1, [48] = 0x52, 0x23, 0x99, 0x83
	};
	static const uint8_t second[] = {
		[1] = 0x2a, 0x41, 0x43, [15] = 2, [23] = 0x14, [48] = 0x84, 0x92, 0x58, 0x98
	};

	(void)state;
	assert_int_equal(seal_example(&(struct fpdu_framing){ true, true, 0 }, 1), sizeof first);
	assert_memory_equal(fpdu, first, sizeof first);
	assert_int_equal(seal_example(&(struct fpdu_framing){ true, true, 0x1ec }, 2),
			 sizeof second);
	assert_memory_equal(fpdu, second, sizeof second);
}

static void expect_round_trip(uint16_t phase, uint32_t length)
{
	static uint8_t segment[UINT16_MAX];
	struct fpdu_framing sender = { true, true, phase }, receiver = sender;
	struct rng rng = { length };

	for (uint32_t i = 0; i < length; i++)
		segment[i] = (uint8_t)rng_next(&rng);
	memcpy(fpdu + FPDU_LENGTH_SIZE, segment, length);

	size_t size = fpdu_seal(&sender, fpdu, length), length_at = phase ? 0 : FPDU_MARKER_SIZE;

	for (size_t at = 0; at < size; at += FPDU_MARKER_SIZE) {
		struct reader marker = reader_over(fpdu + at, FPDU_MARKER_SIZE);

		if ((phase + at) % FPDU_MARKER_INTERVAL == 0)
			assert_int_equal(read_be32(&marker), at ? at - length_at : 0);
	}
	assert_int_equal(fpdu_size(&receiver, fpdu), size);
	assert_int_equal(fpdu_open(&receiver, fpdu, size), TERMINATE_NONE);
	assert_memory_equal(fpdu + FPDU_LENGTH_SIZE, segment, length);
	assert_int_equal(sender.phase, (phase + size) % FPDU_MARKER_INTERVAL);
	assert_int_equal(receiver.phase, sender.phase);
}

static void markers_come_out_again_wherever_they_fall(void **state)
{
	(void)state;
	for (unsigned phase = 0; phase < FPDU_MARKER_INTERVAL; phase += FPDU_MARKER_SIZE) {
		for (uint32_t length = 0; length < 1100; length += length < 520 ? 1 : 7)
			expect_round_trip(phase, length);
		expect_round_trip(phase, FPDU_MOST_MULPDU);
	}
}

static void the_longest_fpdu_fits_its_bound(void **state)
{
	static const uint8_t prefix[] = { 0, 0, 0, 0, 0xff, 0xff };

	(void)state;
	assert_in_range(fpdu_size(&(struct fpdu_framing){ .markers = true }, prefix), UINT16_MAX,
			FPDU_MAX_SIZE);
}

static void any_flipped_bit_fails_the_crc(void **state)
{
	(void)state;
	for (size_t bit = 0; bit < (size_t)52 * 8; bit++) {
		struct fpdu_framing sender = { true, true, 0x1ec }, receiver = sender;
		size_t size = seal_example(&sender, 1);

		fpdu[bit / 8] ^= 1 << bit % 8;
		assert_int_equal(fpdu_open(&receiver, fpdu, size), TERMINATE_MPA_CRC);
	}
}

static void a_marker_that_points_elsewhere_is_refused(void **state)
{
	struct fpdu_framing sender = { false, true, 0x1ec }, receiver = sender;
	size_t size = seal_example(&sender, 1);

	(void)state;
	fpdu[23] += 4;
	assert_int_equal(fpdu_open(&receiver, fpdu, size), TERMINATE_MPA_LENGTH);
}

static void a_trailer_written_apart_is_the_same(void **state)
{
	uint8_t trailer[8];

	(void)state;
	for (uint32_t length = 20; length < 24; length++) {
		struct fpdu_framing framing = { .crc = true };
		size_t body = FPDU_LENGTH_SIZE + length;

		memset(fpdu, 0x5a, 32);

		size_t size = fpdu_seal(&framing, fpdu, length);

		assert_int_equal(
			fpdu_write_trailer(&framing, trailer, length, crc32c(0, fpdu, body)),
			size - body);
		assert_memory_equal(trailer, fpdu + body, size - body);
	}
}

static void the_longest_segment_fits_a_tcp_segment(void **state)
{
	(void)state;
	assert_int_equal(fpdu_mulpdu(1448, false), 1442);
	assert_int_equal(fpdu_mulpdu(1448, true), 1430);
	assert_int_equal(fpdu_mulpdu(1451, false), 1442);
	assert_int_equal(fpdu_mulpdu(0, true), FPDU_LEAST_MULPDU);
	assert_int_equal(fpdu_mulpdu(65483, false), FPDU_MOST_MULPDU);
}

static void a_terminate_has_the_layout_of_rfc_5040(void **state)
{
	static const uint8_t expected[] = { 0x11, 0x01, 0xc0, 0, 0x01, 0x02, 0xc1, 0x40, 0, 0,
					    0,	  7,	0,    0, 0,    0,    0,	   0,	 0, 9 };
	struct terminate sent = { .cause = TERMINATE_TAGGED_BOUNDS,
				  .has_segment = true,
				  .segment_length = 0x102,
				  .segment = ddp_header_for(RDMAP_WRITE) },
			 got;
	struct writer writer = writer_over(fpdu, TERMINATE_MAX_SIZE);
	struct reader reader = reader_over(expected, sizeof expected);

	(void)state;
	sent.segment.stag = 7;
	sent.segment.offset = 9;
	terminate_encode(&writer, &sent);
	assert_int_equal(writer.next - fpdu, sizeof expected);
	assert_memory_equal(fpdu, expected, sizeof expected);
	terminate_decode(&reader, &got);
	assert_false(reader.overrun || reader.left || got.has_request);
	assert_int_equal(terminate_layer(got.cause), 1);
	assert_int_equal(terminate_type(got.cause), 1);
	assert_int_equal(terminate_code(got.cause), 1);
	assert_int_equal(got.segment.offset, 9);
}

/* Counts the FPDU under its opcode, and steps over it. */
static void expect_encodes_back(struct reader *stream, unsigned counts[RDMAP_OPCODE_COUNT])
{
	struct fpdu_framing framing = { 0 };
	size_t size = fpdu_size(&framing, stream->next);
	const uint8_t *captured = read_span(stream, size);
	struct reader reader = reader_over(captured, size);
	struct writer writer = writer_over(fpdu + FPDU_LENGTH_SIZE, UINT16_MAX);
	struct rdmap_read_request request;
	struct ddp_header header;

	assert_non_null(captured);

	uint32_t length = read_be16(&reader);

	reader.left = length;
	ddp_header_decode(&reader, &header);
	assert_in_range(header.opcode, 0, RDMAP_OPCODE_COUNT - 1);

	struct ddp_header ours = ddp_header_for(header.opcode);

	ours.last = header.last;
	ours.stag = header.stag;
	ours.offset = header.offset;
	ours.msn = header.msn;
	ddp_header_encode(&writer, &ours);
	if (header.opcode == RDMAP_READ_REQUEST) {
		rdmap_read_request_decode(&reader, &request);
		rdmap_read_request_encode(&writer, &request);
	}
	assert_false(reader.overrun);
	write_bytes(&writer, reader.next, reader.left);
	assert_int_equal(fpdu_seal(&framing, fpdu, length), size);
	assert_memory_equal(fpdu, captured, size);
	counts[header.opcode]++;
}

/* siw starts each TCP segment with an FPDU. */
static void check_capture(const char *path, unsigned counts[RDMAP_OPCODE_COUNT])
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *frame;

	assert_non_null(capture);
	while (pcap_next_ex(capture, &header, &frame) == 1) {
		const uint8_t *ip = frame + ETH_HLEN, *tcp = ip + (size_t)(ip[0] & 0xf) * 4;
		const uint8_t *data = tcp + (size_t)(tcp[12] >> 4) * 4;
		struct reader stream =
			reader_over(data, (size_t)(ip + (ip[2] << 8 | ip[3]) - data));

		if (stream.left && memcmp(data, "MPA ID", 6) != 0)
			while (stream.left)
				expect_encodes_back(&stream, counts);
	}
	pcap_close(capture);
}

static void every_fpdu_of_siw_encodes_back_to_its_bytes(void **state)
{
	unsigned counts[RDMAP_OPCODE_COUNT] = { 0 };

	(void)state;
	check_capture(CAPTURES "/siw-rping.pcap", counts);
	check_capture(CAPTURES "/siw-multipacket.pcap", counts);
	/* Three pings of one FPDU, and two of three. */
	assert_int_equal(counts[RDMAP_SEND], 4 * 5);
	assert_int_equal(counts[RDMAP_READ_REQUEST], 5);
	assert_int_equal(counts[RDMAP_READ_RESPONSE], 3 + 2 * 3);
	assert_int_equal(counts[RDMAP_WRITE], 3 + 2 * 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_rfc_examples_come_out_right),
		cmocka_unit_test(markers_come_out_again_wherever_they_fall),
		cmocka_unit_test(the_longest_fpdu_fits_its_bound),
		cmocka_unit_test(any_flipped_bit_fails_the_crc),
		cmocka_unit_test(a_marker_that_points_elsewhere_is_refused),
		cmocka_unit_test(a_trailer_written_apart_is_the_same),
		cmocka_unit_test(the_longest_segment_fits_a_tcp_segment),
		cmocka_unit_test(a_terminate_has_the_layout_of_rfc_5040),
		cmocka_unit_test(every_fpdu_of_siw_encodes_back_to_its_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
