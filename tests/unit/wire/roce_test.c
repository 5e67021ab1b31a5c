/* RoCEv2 frames, against what Linux's own driver put on the wire. */
#include "testing.h"

#include <errno.h>
#include <glob.h>
#include <net/ethernet.h>
#include <pcap/pcap.h>

#include "wire/mad.h"
#include "wire/roce_frame.h"

enum { CAPTURED_FRAMES = 197, FRAME_MAX = 1500 };

static struct frame {
	uint8_t bytes[FRAME_MAX];
	size_t size;
} frames[CAPTURED_FRAMES];
static size_t frame_count;

static void load(const char *path)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *bytes;

	assert_non_null(capture);
	while (pcap_next_ex(capture, &header, &bytes) == 1) {
		assert_in_range(frame_count, 0, CAPTURED_FRAMES - 1);
		assert_in_range(header->caplen, ETH_HLEN, ETH_HLEN + FRAME_MAX);
		frames[frame_count].size = header->caplen - ETH_HLEN;
		memcpy(frames[frame_count++].bytes, bytes + ETH_HLEN, header->caplen - ETH_HLEN);
	}
	pcap_close(capture);
}

static int load_all(void **state)
{
	glob_t files;

	(void)state;
	assert_int_equal(glob(CAPTURES "/rxe-*.pcap", 0, NULL, &files), 0);
	for (size_t i = 0; i < files.gl_pathc; i++)
		load(files.gl_pathv[i]);
	globfree(&files);
	assert_int_equal(frame_count, CAPTURED_FRAMES);
	return 0;
}

static struct roce_route route;
static struct roce_packet packet;

static int decode(const struct frame *frame)
{
	return roce_frame_decode(&route, &packet, frame->bytes, frame->size);
}

static void decode_first(uint8_t opcode)
{
	for (size_t i = 0; i < frame_count; i++)
		if (decode(&frames[i]) == 0 && packet.opcode == opcode)
			return;
	fail_msg("no packet has opcode %#x", opcode);
}

static void every_frame_encodes_back_to_its_bytes(void **state)
{
	uint8_t bytes[FRAME_MAX];

	(void)state;
	for (const struct frame *frame = frames; frame < frames + frame_count; frame++) {
		assert_int_equal(decode(frame), 0);
		assert_int_equal(roce_frame_encode(&route, &packet, bytes, frame->size),
				 frame->size);
		assert_memory_equal(bytes, frame->bytes, frame->size);
		for (size_t room = 0; room < frame->size; room++) {
			assert_int_equal(roce_frame_encode(&route, &packet, bytes, room),
					 -EMSGSIZE);
		}
	}
}

static void fields_land_where_they_belong(void **state)
{
	(void)state;
	decode_first(ROCE_UD + ROCE_SEND_ONLY);
	assert_int_equal(packet.dest_qpn, MAD_QPN);
	assert_int_equal(packet.source_qpn, MAD_QPN);
	assert_int_equal(packet.qkey, MAD_QKEY);
	assert_int_equal(packet.payload_size, MAD_SIZE);
	assert_int_equal(route.source_port, 55410);
	assert_int_equal(route.hop_limit, 64);
	assert_memory_equal(route.destination.raw + GID_IPV4_OFFSET, "\xc0\x00\x02\x0b", 4);
	decode_first(ROCE_RC + ROCE_WRITE_FIRST);
	assert_int_equal(packet.length, 3501);
	decode_first(ROCE_RC + ROCE_WRITE_LAST);
	assert_int_equal(packet.payload_size, 3501 % 1024);
	assert_true(packet.ack_request);
	decode_first(ROCE_RC + ROCE_FETCH_ADD);
	assert_int_equal(packet.swap_or_add, 1);
	decode_first(ROCE_RC + ROCE_ACKNOWLEDGE);
	assert_int_equal(packet.syndrome, 0x1f);
}

/* Linux's drivers have no XRC, so these bytes follow the specification. */
static void an_xrc_request_names_its_srq_after_the_bth(void **state)
{
	const uint8_t read[] = { 0xac, 0, 0xff, 0xff, 0, 0, 0, 7, 0, 0, 0, 9, 0, 0x12, 0x34, 0x56,
				 0,    0, 0,	0,    0, 0, 0, 1, 0, 0, 0, 2, 0, 0,    0,    3 };
	const uint8_t ack[] = { 0xb1, 0, 0xff, 0xff, 0, 0, 0, 7, 0, 0, 0, 9, 0x1f, 0, 0, 5 };
	uint8_t again[sizeof read];

	(void)state;
	assert_int_equal(roce_packet_decode(&packet, read, sizeof read), 0);
	assert_int_equal(roce_addressee(&packet), 0x123456);
	assert_true(packet.address == 1 && packet.rkey == 2 && packet.length == 3);
	assert_int_equal(roce_packet_encode(&packet, again, sizeof again), sizeof read);
	assert_memory_equal(again, read, sizeof read);
	assert_int_equal(roce_packet_decode(&packet, ack, sizeof ack), 0);
	assert_int_equal(roce_addressee(&packet), 7);
	assert_int_equal(packet.msn, 5);
}

static void damage_is_noticed(void **state)
{
	(void)state;
	for (size_t i = 0; i < frame_count; i++) {
		struct frame frame = frames[i];

		frame.bytes[frame.size - ROCE_ICRC_SIZE - 1] ^= 1;
		assert_int_equal(decode(&frame), -EBADMSG);
		for (frame = frames[i]; frame.size-- > 0;)
			assert_int_equal(decode(&frame), -EMSGSIZE);
	}
}

static void a_router_does_not_change_the_icrc(void **state)
{
	uint8_t bth[ROCE_BTH_SIZE] = { 0 };
	struct roce_route sent = { 0 };
	struct roce_route routed = { .hop_limit = 3, .traffic_class = 2, .flow_label = 1 };
	uint32_t icrc = roce_icrc(&sent, bth, sizeof bth);

	(void)state;
	bth[4] = 0x80;
	assert_int_equal(roce_icrc(&routed, bth, sizeof bth), icrc);
	routed.source_port++;
	assert_int_not_equal(roce_icrc(&routed, bth, sizeof bth), icrc);
}

static void impossible_packets_are_refused(void **state)
{
	uint8_t bytes[ROCE_BTH_SIZE + 8] = { ROCE_UC + ROCE_READ_REQUEST };

	(void)state;
	assert_int_equal(roce_packet_decode(&packet, bytes, sizeof bytes), -EPROTO);
	bytes[0] = ROCE_UD + ROCE_WRITE_ONLY;
	assert_int_equal(roce_packet_decode(&packet, bytes, sizeof bytes), -EPROTO);
	bytes[0] = ROCE_RC + ROCE_ACKNOWLEDGE; /* with a payload */
	assert_int_equal(roce_packet_decode(&packet, bytes, sizeof bytes), -EMSGSIZE);
	bytes[0] = ROCE_RC + ROCE_SEND_ONLY;
	bytes[1] = 0x30; /* three bytes of padding */
	assert_int_equal(roce_packet_decode(&packet, bytes, ROCE_BTH_SIZE), -EMSGSIZE);
	bytes[1] = 0x01; /* version 1 */
	assert_int_equal(roce_packet_decode(&packet, bytes, ROCE_BTH_SIZE), -EPROTO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_frame_encodes_back_to_its_bytes),
		cmocka_unit_test(fields_land_where_they_belong),
		cmocka_unit_test(an_xrc_request_names_its_srq_after_the_bth),
		cmocka_unit_test(damage_is_noticed),
		cmocka_unit_test(a_router_does_not_change_the_icrc),
		cmocka_unit_test(impossible_packets_are_refused),
	};

	return cmocka_run_group_tests(tests, load_all, NULL);
}
