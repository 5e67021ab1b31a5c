#include "link/bulk_copy.h"

#include "base/rng.h"
#include "testing.h"

enum { ROOM = 3 * BULK_COPY_LEAST };

/* Enough copies for many trials, which go both ways whichever is the quicker here. */
static void every_way_gathers_the_same_bytes_and_no_more(void **state)
{
	static _Alignas(CACHE_LINE) uint8_t source[ROOM], got[ROOM], expected[ROOM];
	struct rng rng = { 1 };
	struct bulk_copier copier;

	(void)state;
	for (size_t i = 0; i < ROOM; i++)
		source[i] = (uint8_t)rng_below(&rng, 256);
	for (int copy = 0; copy < 2000; copy++) {
		uint32_t start = rng_below(&rng, CACHE_LINE), length = 0;
		struct span span = { 0 };

		if (copy % 40 == 0)
			copier = (struct bulk_copier){ 0 };
		while (length < BULK_COPY_LEAST) {
			uint32_t most = span.count < 4 ? 2 * CACHE_LINE : BULK_COPY_LEAST;
			uint32_t part = rng_below(&rng, most);

			span_append(&span, source + rng_below(&rng, ROOM - part), part);
			length += part;
		}
		span_gather(&span, expected + start);
		bulk_gather(&copier, &span, length, got + start);
		assert_memory_equal(got, expected, ROOM);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_way_gathers_the_same_bytes_and_no_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
