/* Both ways of making a CRC-32C, against Intel's ISA-L. */
#include "testing.h"

#include <isa-l/crc.h>

#include "base/rng.h"
#include "wire/crc32c.h"

static uint8_t bytes[80 * 1024];

static int fill(void **state)
{
	struct rng rng = { 1 };

	(void)state;
	for (size_t i = 0; i < sizeof bytes; i++)
		bytes[i] = (uint8_t)rng_next(&rng);
	return 0;
}

static void expect_agreement(size_t start, size_t size)
{
	uint32_t expected = ~crc32_iscsi(bytes + start, (int)size, UINT32_MAX);

	assert_int_equal(crc32c(0, bytes + start, size), expected);
	assert_int_equal(crc32c_portable(0, bytes + start, size), expected);
}

static void the_standard_check_value_is_right(void **state)
{
	(void)state;
	assert_int_equal(crc32c(0, "123456789", 9), 0xe3069283);
	assert_int_equal(crc32c_portable(0, "123456789", 9), 0xe3069283);
}

static void every_short_length_agrees_at_every_alignment(void **state)
{
	(void)state;
	for (size_t start = 0; start < 8; start++)
		for (size_t size = 0; size < 1600; size++)
			expect_agreement(start, size);
}

static void long_lengths_agree(void **state)
{
	(void)state;
	for (size_t blocks = 1; blocks < sizeof bytes / 1024 - 1; blocks++)
		for (size_t size = blocks * 1024 - 1; size <= blocks * 1024 + 1; size++)
			expect_agreement(blocks % 8, size);
}

static void a_crc_can_be_made_in_pieces(void **state)
{
	uint32_t whole = crc32c(0, bytes, sizeof bytes);

	(void)state;
	for (size_t cut = 0; cut <= sizeof bytes; cut += 1021)
		assert_int_equal(crc32c(crc32c(0, bytes, cut), bytes + cut, sizeof bytes - cut),
				 whole);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_standard_check_value_is_right),
		cmocka_unit_test(every_short_length_agrees_at_every_alignment),
		cmocka_unit_test(long_lengths_agree),
		cmocka_unit_test(a_crc_can_be_made_in_pieces),
	};

	return cmocka_run_group_tests(tests, fill, NULL);
}
