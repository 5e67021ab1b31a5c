/* Binding, options and multicast groups. */
#include "kit.h"

#include <arpa/inet.h>
#include <infiniband/ib.h>
#include <unistd.h>

enum { PORT = 7000 };

static struct rdma_event_channel *channel;

static int open_channel(void **state)
{
	(void)state;
	channel = new_channel();
	return 0;
}

static int close_channel(void **state)
{
	(void)state;
	rdma_destroy_event_channel(channel);
	return 0;
}

static int set_flag(struct rdma_cm_id *id, int option, int value)
{
	return rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof value);
}

static void two_binds_of_one_port(void **state)
{
	static const struct {
		const char *first, *second;
		int option, value, error;
	} cases[] = {
		{ LOOPBACK, LOOPBACK, RDMA_OPTION_ID_REUSEADDR, 0, EADDRINUSE },
		{ LOOPBACK, "0.0.0.0", RDMA_OPTION_ID_REUSEADDR, 0, EADDRNOTAVAIL },
		{ "0.0.0.0", LOOPBACK, RDMA_OPTION_ID_REUSEADDR, 0, EADDRNOTAVAIL },
		{ LOOPBACK, "127.0.0.9", RDMA_OPTION_ID_REUSEADDR, 0, 0 },
		{ LOOPBACK, LOOPBACK, RDMA_OPTION_ID_REUSEADDR, 1, 0 },
		{ "0.0.0.0", "::", RDMA_OPTION_ID_AFONLY, 0, EADDRNOTAVAIL },
		{ "0.0.0.0", "::", RDMA_OPTION_ID_AFONLY, 1, 0 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rdma_cm_id *first = new_id(channel, RDMA_PS_TCP);
		struct rdma_cm_id *second = new_id(channel, RDMA_PS_TCP);

		expect_ok(set_flag(first, cases[i].option, cases[i].value));
		expect_ok(set_flag(second, cases[i].option, cases[i].value));
		expect_ok(rdma_bind_addr(first, address(cases[i].first, PORT)));
		assert_int_equal(rdma_bind_addr(second, address(cases[i].second, PORT)) ? errno : 0,
				 cases[i].error);
		destroy(&first);
		destroy(&second);
	}
}

static void a_port_belongs_to_one_space_and_one_listener(void **state)
{
	struct rdma_cm_id *ids[] = { new_id(channel, RDMA_PS_TCP), new_id(channel, RDMA_PS_TCP),
				     new_id(channel, RDMA_PS_UDP) };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		expect_ok(set_flag(ids[i], RDMA_OPTION_ID_REUSEADDR, 1));
		expect_ok(rdma_bind_addr(ids[i], address(LOOPBACK, PORT)));
	}
	expect_errno(rdma_listen(ids[0], 0), EADDRINUSE);
	expect_ok(rdma_listen(ids[2], 0));
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		destroy(&ids[i]);
}

static void what_one_bind_may_name(void **state)
{
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

	(void)state;
	expect_errno(rdma_bind_addr(id, address("2001:db8::dead", 0)), EADDRNOTAVAIL);
	expect_errno(rdma_bind_addr(id, address("fe80::1", 0)), EINVAL);
	expect_errno(rdma_bind_addr(id, address(LOOPBACK, 80)), EACCES);
	expect_ok(rdma_bind_addr(id, address("0.0.0.0", 0)));
	assert_int_not_equal(port_of(id), 0);
	assert_null(id->verbs);
	expect_errno(rdma_bind_addr(id, address("0.0.0.0", 0)), EINVAL);
	destroy(&id);

	id = new_id(channel, RDMA_PS_TCP);
	expect_ok(rdma_listen(id, 0));
	expect_address(rdma_get_local_addr(id), "0.0.0.0");
	assert_int_not_equal(port_of(id), 0);
	destroy(&id);

	id = new_id(channel, RDMA_PS_IB);
	expect_ok(rdma_bind_addr(id, (void *)&(struct sockaddr_ib){ .sib_family = AF_IB }));
	expect_errno(rdma_listen(id, 0), EAFNOSUPPORT);
	destroy(&id);
}

static void a_listener_serves_only_its_address(void **state)
{
	struct rdma_cm_id *listener = new_listener(channel, RDMA_PS_TCP, LOOPBACK, 0);
	struct rdma_cm_id *client = new_client(channel, RDMA_PS_TCP, "::1", port_of(listener));

	(void)state;
	expect_ok(rdma_connect(client, fresh_param()));
	expect_event(channel, RDMA_CM_EVENT_REJECTED, REJ_CONSUMER);
	destroy(&client);
	destroy(&listener);
}

/* The size is looked at first, so an unknown level tells whether it has passed. */
static void an_option_has_at_most_4_mib(void **state)
{
	enum { MOST = 4 << 20, UNKNOWN_LEVEL = 99 };
	static char value[MOST + 1];
	struct rdma_cm_id *id = new_id(NULL, RDMA_PS_TCP);

	(void)state;
	expect_errno(rdma_set_option(id, UNKNOWN_LEVEL, 0, value, MOST), ENOSYS);
	expect_errno(rdma_set_option(id, UNKNOWN_LEVEL, 0, value, MOST + 1), EINVAL);
	expect_ok(set_flag(id, RDMA_OPTION_ID_REUSEADDR, 1));
	destroy(&id);
}

static void options_reach_both_qps(void **state)
{
	struct pair pair = pair_connected_with(0x68, 21);
	struct ibv_qp_init_attr unused;
	struct ibv_qp_attr attr;

	(void)state;
	expect_errno(set_flag(pair.client, RDMA_OPTION_ID_TOS, 0), EINVAL);
	expect_errno(set_flag(pair.client, RDMA_OPTION_ID_AFONLY, 1), EINVAL);
	expect_errno(set_flag(pair.client, 99, 0), ENOSYS);
	for (int i = 0; i < 2; i++) {
		struct ibv_qp *qp = i ? pair.client->qp : pair.server->qp;

		assert_int_equal(ibv_query_qp(qp, &attr, IBV_QP_AV | IBV_QP_TIMEOUT, &unused), 0);
		assert_int_equal(attr.ah_attr.grh.traffic_class, 0x68);
		assert_int_equal(attr.timeout, 21);
	}
	pair_close(&pair);
}

static void a_program_may_bring_its_own_path(void **state)
{
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);
	struct ibv_path_data data = { .path = { .mtu = IBV_MTU_512, .pkey = 0xffff, .tclass = 8 } };

	(void)state;
	expect_ok(rdma_resolve_addr(id, NULL, address(LOOPBACK, PORT), 1));
	expect_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	data.path.sgid = id->route.addr.addr.ibaddr.sgid;
	data.path.dgid = id->route.addr.addr.ibaddr.dgid;
	expect_errno(rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data),
		     EINVAL);
	data.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
	expect_ok(rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data));
	expect_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	assert_int_equal(id->route.path_rec->mtu, IBV_MTU_512);
	assert_int_equal(id->route.path_rec->traffic_class, 8);
	destroy(&id);
}

static void join_and_leave(const char *local, const char *group, const char *mgid, uint32_t flags)
{
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_UDP);
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = flags,
		.addr = address(group, 0),
	};
	char text[INET6_ADDRSTRLEN];

	expect_errno(rdma_join_multicast_ex(id, &attr, NULL), EINVAL);
	expect_ok(rdma_bind_addr(id, address(local, 0)));
	add_qp(id);
	expect_ok(rdma_join_multicast_ex(id, &attr, &attr));

	const struct rdma_ud_param *ud =
		&expect_event(channel, RDMA_CM_EVENT_MULTICAST_JOIN, 0)->is.param.ud;

	assert_ptr_equal(ud->private_data, &attr);
	assert_int_equal(ud->qp_num, 0xffffff);
	assert_int_equal(ud->qkey, RDMA_UDP_QKEY);
	assert_string_equal(inet_ntop(AF_INET6, &ud->ah_attr.grh.dgid, text, sizeof text), mgid);
	expect_ok(rdma_leave_multicast(id, attr.addr));

	/* Leaving takes an unread event away. */
	expect_ok(rdma_join_multicast_ex(id, &attr, NULL));
	assert_true(is_readable(channel, PATIENCE_MS));
	expect_ok(rdma_leave_multicast(id, attr.addr));
	assert_false(is_readable(channel, 0));
	destroy(&id);
}

static void groups_are_joined_and_left(void **state)
{
	(void)state;
	join_and_leave(LOOPBACK, "239.1.2.3", "::ffff:239.1.2.3", RDMA_MC_JOIN_FLAG_FULLMEMBER);
	join_and_leave("::1", "ff0e::42", "ff0e::42", RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(two_binds_of_one_port),
		cmocka_unit_test(a_port_belongs_to_one_space_and_one_listener),
		cmocka_unit_test(what_one_bind_may_name),
		cmocka_unit_test(a_listener_serves_only_its_address),
		cmocka_unit_test(an_option_has_at_most_4_mib),
		cmocka_unit_test(options_reach_both_qps),
		cmocka_unit_test(a_program_may_bring_its_own_path),
		cmocka_unit_test(groups_are_joined_and_left),
	};

	return cmocka_run_group_tests(tests, open_channel, close_channel);
}
