/* Finding the device and asking about it. What it does not advertise, it must refuse. */
#include "pair.h"

#include <fcntl.h>
#include <netinet/in.h>

TEST(listings_give_the_same_device)
{
	int count = 0;
	struct ibv_device **first = ibv_get_device_list(&count),
			  **second = ibv_get_device_list(NULL);

	assert_int_equal(count, 1);
	assert_null(first[1]);
	assert_ptr_equal(first[0], second[0]);
	assert_ptr_equal(first[0], near->context->device);
	assert_string_equal(ibv_get_device_name(first[0]), "nohca0");
	assert_int_equal(first[0]->node_type, IBV_NODE_CA);
	assert_int_equal(first[0]->transport_type, IBV_TRANSPORT_IB);
	ibv_free_device_list(first);
	ibv_free_device_list(second);
}

TEST(both_device_queries_agree)
{
	const unsigned features = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
				  IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE;
	struct ibv_device_attr_ex extended;
	struct ibv_device_attr plain;

	memset(&extended, 0xff, sizeof(extended));
	assert_ok(ibv_query_device(near->context, &plain));
	assert_ok(ibv_query_device_ex(near->context, NULL, &extended));
	assert_int_not_equal(plain.node_guid, 0);
	assert_int_equal(plain.node_guid, ibv_get_device_guid(near->context->device));
	assert_int_equal(extended.orig_attr.node_guid, plain.node_guid);
	assert_int_equal(extended.orig_attr.max_qp, plain.max_qp);
	assert_int_equal(plain.phys_port_cnt, 1);
	assert_int_not_equal(plain.atomic_cap, IBV_ATOMIC_NONE);
	assert_int_equal(plain.device_cap_flags & features, features);
	assert_true(plain.page_size_cap & sysconf(_SC_PAGESIZE));
	assert_true(near->context->num_comp_vectors >= 1);
	assert_int_equal(extended.tso_caps.max_tso, 0);
	assert_int_equal(extended.tm_caps.max_num_tags, 0);
}

TEST(the_only_port_is_active_ethernet)
{
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(near->context, PORT, &port));
	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	assert_int_equal(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_int_equal(port.lid, 0);
	assert_in_range(port.active_mtu, IBV_MTU_1024, port.max_mtu);
	assert_true(port.max_msg_sz >= 1U << 30);
	assert_true(port.active_width && port.active_speed);
	assert_int_equal(ibv_query_port(near->context, 0, &port), EINVAL);
	assert_int_equal(ibv_query_port(near->context, PORT + 1, &port), EINVAL);
}

TEST(all_gid_queries_agree)
{
	struct ibv_gid_entry table[256], entry;
	struct ibv_port_attr port;
	union ibv_gid gid;
	ssize_t count = ibv_query_gid_table(near->context, table, ARRAY_SIZE(table), 0);

	assert_ok(ibv_query_port(near->context, PORT, &port));
	assert_in_range(count, 2, port.gid_tbl_len);
	assert_true(IN6_IS_ADDR_LINKLOCAL((struct in6_addr *)&table[0].gid));
	assert_true(IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&table[1].gid));
	for (ssize_t i = 0; i < count; i++) {
		assert_int_equal(table[i].gid_type, IBV_GID_TYPE_ROCE_V2);
		assert_int_equal(table[i].port_num, PORT);
		assert_ok(ibv_query_gid_ex(near->context, PORT, table[i].gid_index, &entry, 0));
		assert_memory_equal(&entry, &table[i], sizeof(entry));
		assert_ok(ibv_query_gid(near->context, PORT, (int)table[i].gid_index, &gid));
		assert_memory_equal(&gid, &table[i].gid, sizeof(gid));
	}
	assert_int_equal(ibv_query_gid_table(near->context, table, 1, 0), -EINVAL);
}

TEST(gids_that_are_empty_or_out_of_range)
{
	static const union ibv_gid zero;
	struct ibv_gid_entry entry;
	struct ibv_port_attr port;
	union ibv_gid gid;

	assert_ok(ibv_query_port(near->context, PORT, &port));
	assert_ok(ibv_query_gid(near->context, PORT, port.gid_tbl_len - 1, &gid));
	assert_memory_equal(&gid, &zero, sizeof(gid));
	assert_int_equal(ibv_query_gid_ex(near->context, PORT, port.gid_tbl_len - 1, &entry, 0),
			 ENODATA);
	assert_int_equal(ibv_query_gid(near->context, PORT, port.gid_tbl_len, &gid), -1);
	assert_int_equal(ibv_query_gid(near->context, PORT, -1, &gid), -1);
	assert_int_equal(ibv_query_gid(near->context, PORT + 1, 0, &gid), -1);
	assert_int_equal(ibv_query_gid_ex(near->context, PORT, 0, &entry, 1), EINVAL);
}

TEST(the_default_pkey_is_the_only_one)
{
	__be16 pkey;

	assert_ok(ibv_query_pkey(near->context, PORT, 0, &pkey));
	assert_int_equal(pkey, 0xffff);
	assert_int_equal(ibv_get_pkey_index(near->context, PORT, pkey), 0);
	assert_int_equal(ibv_get_pkey_index(near->context, PORT, 0x1234), -1);
	assert_int_equal(ibv_query_pkey(near->context, PORT, 1, &pkey), -1);
	assert_int_equal(ibv_query_pkey(near->context, PORT + 1, 0, &pkey), -1);
}

TEST(descriptors_close_on_exec_and_fork_needs_no_preparation)
{
	assert_int_equal(fcntl(near->context->async_fd, F_GETFD), FD_CLOEXEC);
	assert_int_equal(fcntl(near->channel->fd, F_GETFD), FD_CLOEXEC);
	assert_ok(ibv_fork_init());
	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}

TEST(helpers_that_need_no_device)
{
	assert_string_equal(ibv_wc_status_str(IBV_WC_SUCCESS), "success");
	assert_string_equal(ibv_wc_status_str(1000), "unknown");
	assert_string_equal(ibv_event_type_str(1000), "unknown");
	assert_string_equal(ibv_port_state_str(IBV_PORT_ACTIVE), "active");
	assert_int_equal(ibv_rate_to_mult(IBV_RATE_10_GBPS), 4);
	assert_int_equal(mult_to_ibv_rate(16), IBV_RATE_40_GBPS);
	assert_int_equal(ibv_rate_to_mbps(IBV_RATE_100_GBPS), 103125);
	assert_int_equal(mbps_to_ibv_rate(10000), IBV_RATE_10_GBPS);
}

TEST(what_is_not_built_is_not_advertised)
{
	struct ibv_device_attr_ex device;

	assert_ok(ibv_query_device_ex(near->context, NULL, &device));
	assert_false(device.orig_attr.device_cap_flags &
		     (IBV_DEVICE_MANAGED_FLOW_STEERING | IBV_DEVICE_RAW_IP_CSUM));
	assert_int_equal(device.tm_caps.max_num_tags, 0);
	assert_int_equal(device.max_wq_type_rq, 0);
}

TEST(objects_that_are_not_built_are_unsupported)
{
	struct ibv_context *context = near->context;
	struct ibv_wq_init_attr wq = { .max_wr = 1, .pd = near->pd, .cq = near->recv_cq };

	assert_refused(ibv_create_wq(context, &wq), EOPNOTSUPP);
	assert_refused(ibv_create_counters(context, &(struct ibv_counters_init_attr){ 0 }),
		       EOPNOTSUPP);
	assert_refused(ibv_alloc_null_mr(near->pd), EOPNOTSUPP);
	assert_refused(ibv_reg_dmabuf_mr(near->pd, 0, 4096, 0, -1, 0), EOPNOTSUPP);
}

TEST(qp_features_that_are_not_built_are_unsupported)
{
	struct ibv_qp_init_attr_ex with_tso = {
		.send_cq = near->send_cq,
		.recv_cq = near->recv_cq,
		.qp_type = IBV_QPT_UD,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = near->pd,
		.send_ops_flags = IBV_QP_EX_WITH_TSO,
	};
	struct ibv_flow_attr flow = { .size = sizeof(flow), .port = PORT };
	struct ibv_ece ece = { 0 };

	assert_refused(ibv_create_qp_ex(near->context, &with_tso), EOPNOTSUPP);
	near->init.qp_type = IBV_QPT_RAW_PACKET;
	assert_refused(create_qp_like(near), EOPNOTSUPP);
	create_pair(IBV_QPT_UD);
	assert_refused(ibv_create_flow(near->qp, &flow), EOPNOTSUPP);
	assert_int_equal(ibv_query_ece(near->qp, &ece), EOPNOTSUPP);
	assert_int_equal(ibv_set_ece(near->qp, &ece), EOPNOTSUPP);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(listings_give_the_same_device),
		PAIR_TEST(both_device_queries_agree),
		PAIR_TEST(the_only_port_is_active_ethernet),
		PAIR_TEST(all_gid_queries_agree),
		PAIR_TEST(gids_that_are_empty_or_out_of_range),
		PAIR_TEST(the_default_pkey_is_the_only_one),
		PAIR_TEST(descriptors_close_on_exec_and_fork_needs_no_preparation),
		PAIR_TEST(helpers_that_need_no_device),
		PAIR_TEST(what_is_not_built_is_not_advertised),
		PAIR_TEST(objects_that_are_not_built_are_unsupported),
		PAIR_TEST(qp_features_that_are_not_built_are_unsupported),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_ONE_PROCESS, argc, argv);
}
