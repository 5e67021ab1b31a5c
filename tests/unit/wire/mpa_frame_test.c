/* MPA's request and reply frames, against the bytes that Linux's siw sends. */
#include "testing.h"

#include <errno.h>
#include <string.h>

#include "wire/mpa_frame.h"

#define BYTES(literal) (const uint8_t *)(literal), sizeof(literal) - 1

static void expect_both_ways(const struct mpa_frame *frame, const uint8_t *bytes, size_t size)
{
	uint8_t encoded[MPA_FRAME_MAX];
	struct mpa_frame decoded;

	assert_int_equal(mpa_frame_encode(frame, encoded), size);
	assert_memory_equal(encoded, bytes, size);
	/* Split at any byte, it asks for more, and never for more than there is. */
	for (size_t have = 0; have < size; have++)
		assert_in_range(mpa_frame_decode(&decoded, frame->kind, bytes, have), 1,
				size - have);
	assert_int_equal(mpa_frame_decode(&decoded, frame->kind, bytes, size), 0);
	assert_int_equal(decoded.private_size, frame->private_size);
	assert_int_equal(mpa_frame_encode(&decoded, encoded), size);
	assert_memory_equal(encoded, bytes, size);
}

static void frames_are_as_linux_sends_them(void **state)
{
	struct mpa_frame frame = { .revision = 2, .enhanced = true, .ird = 1, .ord = 1 };

	(void)state;
	expect_both_ways(&frame, BYTES("MPA ID Req Frame\x10\2\0\4\0\1\0\1"));
	frame.kind = MPA_REP;
	frame.reject = true;
	frame.private_data = (const uint8_t *)"go away";
	frame.private_size = 7;
	expect_both_ways(&frame, BYTES("MPA ID Rep Frame\x30\2\0\13\0\1\0\1go away"));
}

static void every_flag_has_its_place(void **state)
{
	struct mpa_frame frame = { .revision = 1, .markers = true, .crc = true };

	(void)state;
	expect_both_ways(&frame, BYTES("MPA ID Req Frame\xc0\1\0\0"));
	frame = (struct mpa_frame){ .revision = 2,
				    .enhanced = true,
				    .peer_to_peer = true,
				    .rtrs = MPA_RTR_SEND,
				    .ord = MPA_DEPTH_UNSAID };
	expect_both_ways(&frame, BYTES("MPA ID Req Frame\x10\2\0\4\xc0\0\x3f\xff"));
	frame.rtrs = MPA_RTR_WRITE;
	expect_both_ways(&frame, BYTES("MPA ID Req Frame\x10\2\0\4\x80\0\xbf\xff"));
	frame.rtrs = MPA_RTR_READ;
	expect_both_ways(&frame, BYTES("MPA ID Req Frame\x10\2\0\4\x80\0\x7f\xff"));
}

static void what_is_no_frame_is_refused_at_once(void **state)
{
	struct mpa_frame frame;

	(void)state;
	assert_int_equal(mpa_frame_decode(&frame, MPA_REQ, BYTES("G")), -EPROTO);
	assert_int_equal(mpa_frame_decode(&frame, MPA_REQ, BYTES("MPA ID Rep")), -EPROTO);
	assert_int_equal(mpa_frame_decode(&frame, MPA_REQ, BYTES("MPA ID Req Frame\0\0\0\0")),
			 -EPROTO);
	assert_int_equal(mpa_frame_decode(&frame, MPA_REQ, BYTES("MPA ID Req Frame\0\3\0\0")),
			 -EPROTO);
	assert_int_equal(mpa_frame_decode(&frame, MPA_REQ, BYTES("MPA ID Req Frame\0\1\2\1")),
			 -EPROTO);
	assert_int_equal(mpa_frame_decode(&frame, MPA_REQ, BYTES("MPA ID Req Frame\0\1\2\0")),
			 MPA_PRIVATE_MAX);
	assert_int_equal(mpa_frame_decode(&frame, MPA_REQ, BYTES("MPA ID Req Frame\x10\2\0\3")),
			 -EPROTO);
}

static void reserved_bits_are_not_looked_at(void **state)
{
	struct mpa_frame frame;

	(void)state;
	assert_int_equal(mpa_frame_decode(&frame, MPA_REQ, BYTES("MPA ID Req Frame\x3f\1\0\0")), 0);
	assert_false(frame.reject || frame.enhanced);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_are_as_linux_sends_them),
		cmocka_unit_test(every_flag_has_its_place),
		cmocka_unit_test(what_is_no_frame_is_refused_at_once),
		cmocka_unit_test(reserved_bits_are_not_looked_at),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
