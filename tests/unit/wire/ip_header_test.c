#include "wire/ip_header.h"

#include <netinet/in.h>

#include "testing.h"

enum { PAYLOAD_SIZE = 4, FIELD_OFFSET = 2 };

/* The id and the first word of the payload take every value, and so do both sums. */
static unsigned count_sums(uint8_t protocol, size_t offset, uint16_t wanted)
{
	const struct gid address = gid_from_ipv4((uint8_t[]){ 192, 0, 2, 1 });
	unsigned count = 0;

	for (uint32_t word = 0; word <= UINT16_MAX; word++) {
		uint8_t frame[IPV4_SIZE + PAYLOAD_SIZE] = { 0 };
		struct writer writer = writer_over(frame, sizeof frame);
		struct reader field = reader_over(frame + offset, sizeof(uint16_t));

		ip_header_write(&writer, &(struct ip_header){ .source = &address,
							      .destination = &address,
							      .payload_size = PAYLOAD_SIZE,
							      .id = (uint16_t)word,
							      .protocol = protocol });
		write_be16(&writer, (uint16_t)word);
		ip_fill_header_checksum(frame);
		ip_fill_payload_checksum(frame, protocol, PAYLOAD_SIZE, FIELD_OFFSET);
		assert_true(ip_payload_checksum_holds(frame, protocol, PAYLOAD_SIZE));
		count += read_be16(&field) == wanted;
	}
	return count;
}

static void a_udp_checksum_is_never_0_which_means_none(void **state)
{
	(void)state;
	assert_int_equal(count_sums(IPPROTO_UDP, IPV4_SIZE + FIELD_OFFSET, 0), 0);
}

/* RFC 1624, section 3. */
static void no_other_checksum_is_ever_all_ones(void **state)
{
	(void)state;
	assert_int_equal(count_sums(IPPROTO_TCP, IPV4_SIZE + FIELD_OFFSET, UINT16_MAX), 0);
	assert_int_equal(count_sums(IPPROTO_UDP, IPV4_CHECKSUM_OFFSET, UINT16_MAX), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_udp_checksum_is_never_0_which_means_none),
		cmocka_unit_test(no_other_checksum_is_ever_all_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
