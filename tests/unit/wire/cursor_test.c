#include "wire/cursor.h"

#include "testing.h"

static const uint8_t bytes[] = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 0xff };

static void numbers_are_read_big_endian(void **state)
{
	struct reader reader = reader_over(bytes, sizeof bytes);

	(void)state;
	assert_int_equal(read_u8(&reader), 0x01);
	assert_int_equal(read_be16(&reader), 0x0203);
	assert_int_equal(read_be24(&reader), 0x040506);
	assert_int_equal(read_be32(&reader), 0x0708090a);
	assert_int_equal(read_be64(&reader), 0x0b0c0d0e0f1011ff);
	assert_false(reader.overrun);
	assert_int_equal(reader.left, 0);
}

static void numbers_are_written_big_endian(void **state)
{
	uint8_t written[sizeof bytes];
	struct writer writer = writer_over(written, sizeof written);

	(void)state;
	write_u8(&writer, 0x01);
	write_be16(&writer, 0x0203);
	write_be24(&writer, 0xee040506);
	write_be32(&writer, 0x0708090a);
	write_be64(&writer, 0x0b0c0d0e0f1011ff);
	assert_false(writer.overrun);
	assert_memory_equal(written, bytes, sizeof bytes);
}

static void a_read_past_the_end_gives_zero_and_latches(void **state)
{
	struct reader reader = reader_over(bytes, 3);
	uint8_t copy[2] = { 9, 9 };

	(void)state;
	assert_int_equal(read_be32(&reader), 0);
	assert_int_equal(read_u8(&reader), 0);
	assert_null(read_span(&reader, 0));
	read_bytes(&reader, copy, sizeof copy);
	assert_memory_equal(copy, "\0", sizeof copy);
	assert_true(reader.overrun);

	reader = reader_over(bytes, 3);
	assert_null(read_span(&reader, SIZE_MAX));
}

static void a_write_past_the_end_changes_nothing_and_latches(void **state)
{
	uint8_t written[] = { 9, 9, 9, 9 };
	struct writer writer = writer_over(written, 3);

	(void)state;
	write_zeroes(&writer, 1);
	write_bytes(&writer, bytes, 3);
	write_u8(&writer, 1);
	assert_true(writer.overrun);
	assert_memory_equal(written, ((uint8_t[]){ 0, 9, 9, 9 }), sizeof written);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_read_big_endian),
		cmocka_unit_test(numbers_are_written_big_endian),
		cmocka_unit_test(a_read_past_the_end_gives_zero_and_latches),
		cmocka_unit_test(a_write_past_the_end_changes_nothing_and_latches),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
