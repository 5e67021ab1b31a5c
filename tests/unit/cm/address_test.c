#include "cm/address.h"

#include <errno.h>

#include "testing.h"

static void expect_round_trip(const void *sockaddr, size_t size, const char *expected)
{
	struct cm_address address;
	struct sockaddr_in6 back;
	char text[CM_ADDRESS_TEXT_SIZE];

	assert_int_equal(cm_address_from_sockaddr(&address, sockaddr, size - 1), -EINVAL);
	assert_int_equal(cm_address_from_sockaddr(&address, sockaddr, size), 0);
	assert_false(cm_address_is_any(&address));
	cm_address_format(&address, text);
	assert_string_equal(text, expected);
	assert_int_equal(cm_address_to_sockaddr(&address, &back), size);
	assert_memory_equal(&back, sockaddr, size);
}

static void both_families_survive_a_round_trip(void **state)
{
	const struct sockaddr_in v4 = { .sin_family = AF_INET,
					.sin_port = htons(7174),
					.sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6,
				   .sin6_port = 0xffff,
				   .sin6_scope_id = 3 };

	(void)state;
	memset(&v6.sin6_addr, 0xff, sizeof v6.sin6_addr);
	expect_round_trip(&v4, sizeof v4, "127.0.0.1:7174");
	expect_round_trip(&v6, sizeof v6, "[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff]:65535");
}

static void wildcards_and_other_families(void **state)
{
	const struct cm_address any4 = cm_address_any(AF_INET), any6 = cm_address_any(AF_INET6);
	struct sockaddr_in6 sockaddr = { .sin6_family = AF_UNIX };
	struct cm_address address;

	(void)state;
	assert_true(cm_address_is_any(&any4) && cm_address_is_any(&any6));
	assert_false(cm_address_same_host(&any4, &any6));
	assert_int_equal(cm_address_from_sockaddr(&address, &sockaddr, sizeof sockaddr),
			 -EAFNOSUPPORT);
	assert_int_equal(cm_address_from_sockaddr(&address, &sockaddr, 0), 0);
	assert_int_equal(address.family, AF_UNSPEC);
	assert_int_equal(cm_address_to_sockaddr(&address, &sockaddr), 0);
	assert_int_equal(sockaddr.sin6_family, AF_UNSPEC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_families_survive_a_round_trip),
		cmocka_unit_test(wildcards_and_other_families),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
