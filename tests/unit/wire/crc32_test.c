#include "wire/crc32.h"

#include <libdeflate.h>

#include "base/rng.h"
#include "testing.h"

static void every_length_and_alignment_agrees_with_libdeflate(void **state)
{
	static uint8_t bytes[4400];
	struct rng rng = { 1 };

	(void)state;
	for (size_t i = 0; i < sizeof bytes; i++)
		bytes[i] = (uint8_t)rng_next(&rng);
	for (size_t size = 0; size <= sizeof bytes - 64; size++) {
		const uint8_t *start = bytes + rng_below(&rng, 64);
		uint32_t before = (uint32_t)rng_next(&rng);

		assert_int_equal(crc32_update(before, start, size),
				 libdeflate_crc32(before, start, size));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_length_and_alignment_agrees_with_libdeflate),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
