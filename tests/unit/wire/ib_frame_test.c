/* Native InfiniBand frames and their ERF header. */
#include "testing.h"

#include <errno.h>

#include "wire/ib_frame.h"

static const struct roce_packet packet = { .opcode = ROCE_RC + ROCE_SEND_ONLY,
					   .pkey = 0xffff,
					   .dest_qpn = 0x48,
					   .psn = 7,
					   .payload = (const uint8_t *)"abcd",
					   .payload_size = 4 };
static const struct ib_route local = { .slid = 2, .dlid = 3, .sl = 1 };

static void a_local_packet(void **state)
{
	static const uint8_t expected[] = { 0x00, 0x12, 0x00, 0x03, 0x00, 0x07, 0x00, 0x02,
					    0x04, 0x00, 0xff, 0xff, 0x00, 0x00, 0x00, 0x48,
					    0x00, 0x00, 0x00, 0x07, 0x61, 0x62, 0x63, 0x64,
					    0x65, 0xbe, 0x03, 0xbb, 0xc2, 0x75 };
	uint8_t frame[sizeof expected];

	(void)state;
	assert_int_equal(ib_frame_encode(&local, &packet, frame, sizeof frame), sizeof frame);
	assert_memory_equal(frame, expected, sizeof frame);
	for (size_t room = 0; room < sizeof frame; room++)
		assert_int_equal(ib_frame_encode(&local, &packet, frame, room), -EMSGSIZE);
}

static void a_global_packet(void **state)
{
	static const uint8_t start[] = { 0x00, 0x13, 0x00, 0x03, 0x00, 0x11, 0x00, 0x02,
					 0x61, 0x23, 0x45, 0x67, 0x00, 0x14, 0x1b, 0x09 },
			     crcs[] = { 0x97, 0x22, 0x57, 0x15, 0xe4, 0x5f };
	struct ib_route route = local;
	uint8_t frame[70];

	(void)state;
	route.has_grh = true;
	route.traffic_class = 0x12;
	route.flow_label = 0x34567;
	route.hop_limit = 9;
	route.source.raw[0] = 1;
	route.destination.raw[0] = 2;
	assert_int_equal(ib_frame_encode(&route, &packet, frame, sizeof frame), sizeof frame);
	assert_memory_equal(frame, start, sizeof start);
	assert_memory_equal(frame + sizeof frame - sizeof crcs, crcs, sizeof crcs);
}

static void an_erf_header(void **state)
{
	static const uint8_t expected[] = { 0, 0, 0, 0x80, 5, 0, 0, 0, 21, 4, 0, 46, 0, 0, 0, 30 };
	uint8_t header[ERF_HEADER_SIZE];

	(void)state;
	erf_header_encode(header, 30, (struct timespec){ 5, 500000000 });
	assert_memory_equal(header, expected, sizeof header);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_local_packet),
		cmocka_unit_test(a_global_packet),
		cmocka_unit_test(an_erf_header),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
