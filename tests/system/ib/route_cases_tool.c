/*
 * rdma_cm on a subnet, within one node. The argument is a pattern for the cases: those named
 * unmanaged_* are for a subnet without a manager, and the others for node "a" of one with.
 */
#include "../cm/kit.h"

#include <endian.h>
#include <infiniband/ib.h>
#include <stdlib.h>

enum { PORT = 7700, REQ_PRIVATE_SIZE = 92 };

#define TEST(name) static void name(void **state __attribute__((unused)))

static struct rdma_cm_id *resolved_id(struct rdma_event_channel *channel,
				      enum rdma_port_space space)
{
	struct rdma_cm_id *id = new_id(channel, space);

	expect_ok(rdma_resolve_addr(id, NULL, address(LOOPBACK, PORT), 1000));
	expect_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	return id;
}

static void run(const char *command)
{
	assert_int_equal(system(command), 0); // NOLINT(cert-env33-c): fixed commands
}

TEST(unmanaged_routes_and_joins_end_in_errors)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *id = resolved_id(channel, RDMA_PS_UDP);

	for (int i = 0; i < 2; i++) {
		expect_ok(rdma_resolve_route(id, 50));
		expect_event(channel, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
	}
	destroy(&id);
	id = resolved_id(channel, RDMA_PS_UDP);
	expect_ok(rdma_join_multicast(id, address("239.1.1.1", 0), NULL));
	expect_event(channel, RDMA_CM_EVENT_MULTICAST_ERROR, -ETIMEDOUT);
	destroy(&id);
	rdma_destroy_event_channel(channel);
}

TEST(unmanaged_ids_may_go_while_they_wait)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *routing = resolved_id(channel, RDMA_PS_TCP);
	struct rdma_cm_id *joining = resolved_id(channel, RDMA_PS_UDP);
	struct rdma_cm_id *last = resolved_id(channel, RDMA_PS_TCP);

	expect_ok(rdma_resolve_route(routing, 1000000));
	expect_errno(rdma_resolve_route(routing, 50), EINVAL);
	expect_ok(rdma_join_multicast(joining, address("239.1.1.2", 0), NULL));
	destroy(&routing);
	destroy(&joining);
	expect_ok(rdma_resolve_route(last, 50));
	assert_ptr_equal(expect_event(channel, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT)->is.id, last);
	destroy(&last);
	rdma_destroy_event_channel(channel);
}

TEST(managed_route_is_the_sa_s)
{
	struct pair pair = pair_connected(LOOPBACK);
	const struct ibv_sa_path_rec *path = pair.client->route.path_rec;
	struct ibv_qp_init_attr init;
	struct ibv_port_attr port;
	struct ibv_qp_attr qp;

	assert_int_equal(ibv_query_port(pair.client->verbs, 1, &port), 0);
	assert_int_equal(be16toh(path->dlid), port.lid);
	assert_int_equal(path->mtu, port.active_mtu);
	assert_int_equal(ibv_query_qp(pair.server->qp, &qp, IBV_QP_AV, &init), 0);
	assert_int_equal(qp.ah_attr.dlid, port.lid);
	assert_false(qp.ah_attr.is_global);
	pair_close(&pair);
}

static struct sockaddr_ib native(uint64_t service_id)
{
	return (struct sockaddr_ib){ .sib_family = AF_IB,
				     .sib_pkey = UINT16_MAX,
				     .sib_sid = htobe64(service_id),
				     .sib_sid_mask = UINT64_MAX };
}

TEST(managed_af_ib_leaves_all_private_data_to_the_program)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *listener = new_id(channel, RDMA_PS_IB), *client, *server;
	struct sockaddr_ib at = native((uint64_t)RDMA_PS_IB << 16 | PORT), foreign = at;
	struct sockaddr_ib no_space = native(UINT64_C(0x77) << 32);
	struct rdma_conn_param *param = fresh_param();
	uint8_t data[REQ_PRIVATE_SIZE];

	memset(data, 0xa5, sizeof data);
	memset(&foreign.sib_addr, 0x20, sizeof foreign.sib_addr);
	expect_errno(rdma_bind_addr(listener, (struct sockaddr *)&foreign), EADDRNOTAVAIL);
	expect_errno(rdma_bind_addr(listener, (struct sockaddr *)&no_space), EINVAL);
	expect_ok(rdma_bind_addr(listener, (struct sockaddr *)&at));
	expect_ok(rdma_listen(listener, 1));

	client = new_id(channel, RDMA_PS_IB);
	expect_ok(rdma_resolve_addr(client, NULL, (struct sockaddr *)&at, 1000));
	expect_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	expect_ok(rdma_resolve_route(client, PATIENCE_MS));
	expect_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	param->private_data = data;
	param->private_data_len = sizeof data;
	expect_ok(rdma_connect(client, param));

	const struct event *request = expect_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

	server = request->is.id;
	assert_int_equal(request->is.param.conn.private_data_len, sizeof data);
	assert_memory_equal(request->data, data, sizeof data);
	assert_int_equal(rdma_get_peer_addr(server)->sa_family, AF_IB);
	assert_int_equal(be16toh(rdma_get_src_port(server)), PORT);
	destroy(&server);
	expect_event(channel, RDMA_CM_EVENT_REJECTED, REJ_CONSUMER);
	destroy(&client);

	client = new_id(channel, RDMA_PS_IB);
	expect_ok(rdma_resolve_addr(client, NULL, (struct sockaddr *)&foreign, 1000));
	expect_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	expect_ok(rdma_resolve_route(client, PATIENCE_MS));
	expect_event(channel, RDMA_CM_EVENT_ROUTE_ERROR, -EINVAL);
	destroy(&client);
	destroy(&listener);
	rdma_destroy_event_channel(channel);
}

TEST(managed_groups_are_named_by_the_sa_and_lost_with_the_cable)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *id = resolved_id(channel, RDMA_PS_UDP);

	expect_errno(rdma_join_multicast(id, address("10.0.0.1", 0), NULL), EINVAL);
	expect_ok(rdma_join_multicast(id, address("0.0.0.0", 0), id));

	const struct rdma_ud_param *group =
		&expect_event(channel, RDMA_CM_EVENT_MULTICAST_JOIN, 0)->is.param.ud;

	assert_true(group->ah_attr.is_global && group->ah_attr.dlid >= 0xc000);
	assert_int_equal(group->ah_attr.grh.dgid.raw[0], 0xff);
	assert_int_equal(group->qkey, RDMA_UDP_QKEY);
	run("nohca link a down && nohca link a up");
	expect_event(channel, RDMA_CM_EVENT_MULTICAST_ERROR, -ENETRESET);
	expect_ok(rdma_leave_multicast(id, address("0.0.0.0", 0)));
	destroy(&id);
	rdma_destroy_event_channel(channel);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unmanaged_routes_and_joins_end_in_errors),
		cmocka_unit_test(unmanaged_ids_may_go_while_they_wait),
		cmocka_unit_test(managed_route_is_the_sa_s),
		cmocka_unit_test(managed_af_ib_leaves_all_private_data_to_the_program),
		cmocka_unit_test(managed_groups_are_named_by_the_sa_and_lost_with_the_cable),
	};

	cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
