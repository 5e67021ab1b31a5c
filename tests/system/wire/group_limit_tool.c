/* The kernel's limit on a socket's IPv4 groups, which $MOST_GROUPS gives, binds a process too. */
#include "system/verbs/pair.h"

#include <stdlib.h>

static const union ibv_gid *group(long number)
{
	static union ibv_gid gid = { .raw = { [10] = 0xff, 0xff, 239, 1, 1 } };

	gid.raw[15] = (uint8_t)(number + 1);
	return &gid;
}

TEST(one_group_more_is_refused_until_another_is_left)
{
	const char *text = getenv("MOST_GROUPS");
	const long most = text ? strtol(text, NULL, 10) : 0;

	connect_pair(IBV_QPT_UD);
	for (long i = 0; i < most; i++)
		assert_ok(ibv_attach_mcast(near->qp, group(i), 0));
	assert_int_equal(ibv_attach_mcast(near->qp, group(most), 0), ENOMEM);
	transfer(near, IBV_WR_SEND, 0, PATH_MTU_BYTES);
	if (!most)
		return;
	assert_ok(ibv_detach_mcast(near->qp, group(0), 0));
	assert_ok(ibv_attach_mcast(near->qp, group(most), 0));
	for (long i = 1; i <= most; i++)
		assert_ok(ibv_detach_mcast(near->qp, group(i), 0));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(one_group_more_is_refused_until_another_is_left),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_ONE_PROCESS, argc, argv);
}
