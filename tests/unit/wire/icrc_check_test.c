#include "wire/icrc_check.h"

#include "base/rng.h"
#include "testing.h"

static size_t make_packet(struct rng *rng, const struct roce_route *route, uint8_t *bytes)
{
	size_t size = ROCE_BTH_SIZE + 4 * rng_below(rng, ROCE_MAX_PAYLOAD / 4);

	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)rng_next(rng);

	uint32_t icrc = roce_icrc(route, bytes, size);

	for (int i = 0; i < ROCE_ICRC_SIZE; i++)
		bytes[size++] = (uint8_t)(icrc >> 8 * i);
	return size;
}

static void check_family(struct gid source, struct gid destination)
{
	static uint8_t bytes[ROCE_BTH_SIZE + ROCE_MAX_PAYLOAD + ROCE_ICRC_SIZE];
	struct icrc_checker checker = { 0 };
	struct rng rng = { 1 };

	for (int round = 0; round < 500; round++) {
		struct roce_route route = { .source = source,
					    .destination = destination,
					    .ip_id = (uint16_t)rng_next(&rng) };
		size_t size = make_packet(&rng, &route, bytes);

		route.ip_id = 0;
		assert_true(icrc_is_right(&checker, &route, bytes, size));
		/* Byte 4 is one that routers may change. */
		bytes[5 + rng_below(&rng, (uint32_t)size - 5)] ^= 1 << rng_below(&rng, 8);
		assert_false(icrc_is_right(&checker, &route, bytes, size));
	}
}

static void any_ipv4_id_passes_and_a_flipped_bit_does_not(void **state)
{
	(void)state;
	check_family(gid_from_ipv4((uint8_t[]){ 192, 0, 2, 1 }),
		     gid_from_ipv4((uint8_t[]){ 192, 0, 2, 2 }));
}

static void ipv6_is_checked_in_full(void **state)
{
	(void)state;
	check_family((struct gid){ { 0xfe, 0x80, [15] = 1 } },
		     (struct gid){ { 0xfe, 0x80, [15] = 2 } });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_ipv4_id_passes_and_a_flipped_bit_does_not),
		cmocka_unit_test(ipv6_is_checked_in_full),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
