/* UD: address handles, the routing header, Q_Keys and multicast. */
#include "pair.h"

#include <netinet/ip.h>

enum { MULTICAST_QPN = 0xffffff, LENGTH = 100, BUFFER = GRH_BYTES + LENGTH };

static size_t port_mtu(void)
{
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(near->context, PORT, &port));
	return 128U << port.active_mtu;
}

/* The sender's first LENGTH bytes must have arrived at that offset. */
static struct ibv_wc expect_datagram(struct side *side, uint64_t id, size_t offset,
				     const struct side *sender)
{
	struct ibv_wc wc = expect_received(side, id, BUFFER);

	assert_true(wc.wc_flags & IBV_WC_GRH);
	assert_int_equal(wc.src_qp, sender->qpn);
	note_any_change(side, offset, GRH_BYTES);
	note_copy(side, offset + GRH_BYTES, sender, 0, LENGTH);
	return wc;
}

static struct ibv_wc send_to_near(size_t offset)
{
	struct work send = work_of(far, IBV_WR_SEND, 0, LENGTH);
	uint64_t id = post_receive(near, offset, BUFFER);

	perform(far, &send);
	return expect_datagram(near, id, offset, far);
}

/* Near sends it, and then a proper datagram, which must be the one that far receives. */
static void expect_dropped(const struct work *work)
{
	struct work proper = work_of(near, IBV_WR_SEND, 0, LENGTH);
	uint64_t id = post_receive(far, 4096, 8192);

	perform(near, work);
	perform(near, &proper);
	expect_datagram(far, id, 4096, near);
}

TEST(datagrams_up_to_the_mtu)
{
	const size_t sizes[] = { 0, 1, 255, 256, port_mtu() - 1, port_mtu() };

	connect_pair(IBV_QPT_UD);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		transfer(near, IBV_WR_SEND, i, sizes[i]);
		transfer(far, IBV_WR_SEND_WITH_IMM, i, sizes[i]);
	}
}

TEST(the_routing_header_can_go_to_a_buffer_of_its_own)
{
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(near, IBV_WR_SEND, 0, LENGTH);
	struct receive receive = receive_into(far, 4096, GRH_BYTES);

	send.wr.send_flags |= IBV_SEND_INLINE;
	receive.sge[receive.sge_count++] = piece(far, 0, LENGTH);
	assert_ok(side_post_receive(far, receive));
	perform(near, &send);
	expect_received(far, receive.id, BUFFER);
	note_any_change(far, 4096, GRH_BYTES);
	note_copy(far, 0, near, 0, LENGTH);
}

/* The IPv4 header fills the second half of the 40 bytes. */
TEST(the_routing_header_over_ipv4)
{
	struct iphdr ip;
	uint16_t words[sizeof(ip) / 2];
	uint32_t sum = 0;

	needs_ethernet();
	connect_pair(IBV_QPT_UD);
	send_to_near(0);
	memcpy(&ip, near->memory + GRH_BYTES - sizeof(ip), sizeof(ip));
	assert_int_equal(ip.version, 4);
	assert_int_equal(ip.protocol, IPPROTO_UDP);
	assert_memory_equal(&ip.saddr, &far->gid.raw[12], sizeof(ip.saddr));
	assert_memory_equal(&ip.daddr, &near->gid.raw[12], sizeof(ip.daddr));
	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	assert_int_equal(sum % 0xffff, 0);
}

static int query_source_gid(struct side *side, void *gid)
{
	return ibv_query_gid(side->context, PORT, side->attr.ah_attr.grh.sgid_index, gid);
}

static void expect_reply_by_completion(void)
{
	struct ibv_wc wc = send_to_near(4096);
	struct ibv_grh *header = (struct ibv_grh *)(near->memory + 4096);
	struct ibv_ah_attr attr;
	union ibv_gid sender;

	assert_ok(side_call(far, query_source_gid, &sender, sizeof(sender)));
	assert_ok(ibv_init_ah_from_wc(near->context, PORT, &wc, header, &attr));
	assert_int_equal(attr.grh.sgid_index, far->attr.ah_attr.grh.sgid_index);
	assert_memory_equal(&attr.grh.dgid, &sender, sizeof(sender));
	assert_ok(ibv_destroy_ah(near->ah));
	assert_non_null(near->ah = ibv_create_ah_from_wc(near->pd, &wc, header, PORT));
	transfer(near, IBV_WR_SEND, 8192, LENGTH);
}

TEST(an_address_handle_from_a_completion_over_ipv4)
{
	connect_pair(IBV_QPT_UD);
	expect_reply_by_completion();
}

TEST(an_address_handle_from_a_completion_over_ipv6)
{
	far->attr.ah_attr.grh.sgid_index = 0;
	assert_ok(ibv_query_gid(near->context, PORT, 0, &far->attr.ah_attr.grh.dgid));
	connect_pair(IBV_QPT_UD);
	expect_reply_by_completion();
}

TEST(an_address_handle_needs_a_port_and_a_source_gid)
{
	struct ibv_ah_attr local = near->attr.ah_attr, no_port = local, no_gid = local;

	local.is_global = 0;
	no_port.port_num = PORT + 1;
	no_gid.grh.sgid_index = 255;
	if (!near->lid)
		assert_refused(ibv_create_ah(near->pd, &local), EINVAL);
	assert_refused(ibv_create_ah(near->pd, &no_port), EINVAL);
	assert_null(ibv_create_ah(near->pd, &no_gid));
}

TEST(a_wrong_qkey_is_dropped)
{
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	send.wr.wr.ud.remote_qkey = QKEY + 1;
	expect_dropped(&send);
}

TEST(a_qkey_with_the_top_bit_means_the_qps_own)
{
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(near, IBV_WR_SEND, 0, LENGTH);
	uint64_t id = post_receive(far, 0, BUFFER);

	send.wr.wr.ud.remote_qkey = 0x80000000;
	perform(near, &send);
	expect_datagram(far, id, 0, near);
}

TEST(a_datagram_to_no_qp_is_dropped)
{
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	side_destroy_qp(far);
	side_create_qp(far);
	advance(far, IBV_QPS_RTS);
	assert_int_not_equal(send.wr.wr.ud.remote_qpn, far->qpn);
	expect_dropped(&send);
}

TEST(a_datagram_with_no_receive_completes_for_its_sender)
{
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	perform(near, &send);
	expect_quiet(far, far->recv_cq);
	expect_state(far, IBV_QPS_RTS);
}

TEST(a_datagram_over_the_mtu_is_a_length_error)
{
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(near, IBV_WR_SEND, 0, port_mtu() + 1);

	post_receive(far, 0, 8192);
	post(near, &send);
	expect_failed(near, &send, IBV_WC_LOC_LEN_ERR);
	expect_quiet(far, far->recv_cq);
}

TEST(a_receive_needs_room_for_the_routing_header)
{
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(near, IBV_WR_SEND, 0, LENGTH);
	uint64_t id = post_receive(far, 0, BUFFER - 1);

	perform(near, &send);
	expect_completion(far, far->recv_cq, id, IBV_WC_LOC_LEN_ERR);
}

/* 239.1.2.3 */
static const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };

enum { MLID = 0xc001 };

static int attach(struct side *side, void *unused)
{
	(void)unused;
	return ibv_attach_mcast(side->qp, &group, side->lid ? MLID : 0);
}

static int detach(struct side *side, void *unused)
{
	(void)unused;
	return ibv_detach_mcast(side->qp, &group, side->lid ? MLID : 0);
}

static void send_to_group(void)
{
	struct work send = work_of(near, IBV_WR_SEND, 0, LENGTH);

	send.wr.wr.ud.remote_qpn = MULTICAST_QPN;
	perform(near, &send);
}

TEST(each_member_of_a_group_gets_one_copy_until_it_leaves)
{
	needs_ethernet();
	near->attr.ah_attr.grh.dgid = group;
	connect_pair(IBV_QPT_UD);
	assert_ok(side_call(near, attach, NULL, 0));
	assert_ok(side_call(far, attach, NULL, 0));
	assert_ok(side_call(far, attach, NULL, 0));

	uint64_t at_near = post_receive(near, 4096, BUFFER),
		 at_far = post_receive(far, 4096, BUFFER);

	post_receive(far, 8192, BUFFER);
	send_to_group();
	expect_datagram(near, at_near, 4096, near);
	expect_datagram(far, at_far, 4096, near);
	expect_quiet(far, far->recv_cq);

	assert_ok(side_call(far, detach, NULL, 0));
	at_near = post_receive(near, 8192, BUFFER);
	send_to_group();
	expect_datagram(near, at_near, 8192, near);
	expect_quiet(far, far->recv_cq);
	assert_ok(side_call(near, detach, NULL, 0));
}

TEST(a_sender_learns_of_a_member_that_joins_later)
{
	needs_ethernet();
	near->attr.ah_attr.grh.dgid = group;
	connect_pair(IBV_QPT_UD);
	send_to_group();
	assert_ok(side_call(far, attach, NULL, 0));

	uint64_t id = post_receive(far, 0, BUFFER);

	send_to_group();
	expect_datagram(far, id, 0, near);
	assert_ok(side_call(far, detach, NULL, 0));
}

TEST(membership_is_for_ud_qps_and_keeps_them_busy)
{
	connect_pair(IBV_QPT_RC);
	assert_int_equal(attach(near, NULL), EINVAL);
	side_destroy_qp(near);
	side_destroy_qp(far);
	connect_pair(IBV_QPT_UD);
	assert_int_equal(ibv_attach_mcast(near->qp, &near->gid, 0), EINVAL);
	assert_int_equal(detach(near, NULL), EINVAL);
	assert_ok(attach(near, NULL));
	assert_int_equal(ibv_destroy_qp(near->qp), EBUSY);
	assert_ok(detach(near, NULL));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(datagrams_up_to_the_mtu),
		PAIR_TEST(the_routing_header_can_go_to_a_buffer_of_its_own),
		PAIR_TEST(the_routing_header_over_ipv4),
		PAIR_TEST(an_address_handle_from_a_completion_over_ipv4),
		PAIR_TEST(an_address_handle_from_a_completion_over_ipv6),
		PAIR_TEST(an_address_handle_needs_a_port_and_a_source_gid),
		PAIR_TEST(a_wrong_qkey_is_dropped),
		PAIR_TEST(a_qkey_with_the_top_bit_means_the_qps_own),
		PAIR_TEST(a_datagram_to_no_qp_is_dropped),
		PAIR_TEST(a_datagram_with_no_receive_completes_for_its_sender),
		PAIR_TEST(a_datagram_over_the_mtu_is_a_length_error),
		PAIR_TEST(a_receive_needs_room_for_the_routing_header),
		PAIR_TEST(each_member_of_a_group_gets_one_copy_until_it_leaves),
		PAIR_TEST(a_sender_learns_of_a_member_that_joins_later),
		PAIR_TEST(membership_is_for_ud_qps_and_keeps_them_busy),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests),
			      EVERYWHERE | DIRECT_OR_RING | THROUGH_BOTH_APIS, argc, argv);
}
