/*
 * What a subnet's tables let through, between two nodes. Both ports are full members of partition 1
 * and limited members of partition 2.
 */
#include "../verbs/pair.h"

#include <endian.h>
#include <errno.h>

enum { LENGTH = 100, BUFFER = GRH_BYTES + LENGTH, NO_SUCH_LID = 0x999, MLID = 0xc123 };
enum { DEFAULT_PKEY = 0xffff, FULL_PKEY = 0x8001, LIMITED_PKEY = 0x0002, NEXT_HEADER_BTH = 0x1b };

static const union ibv_gid group = { .raw = { 0xff, 0x12, [15] = 1 } };

static int find_pkey(struct side *side, void *pkey)
{
	return ibv_get_pkey_index(side->context, PORT, htobe16(*(uint16_t *)pkey));
}

static void use_pkey(struct side *side, uint16_t pkey)
{
	int index = side_call(side, find_pkey, &pkey, sizeof pkey);

	assert_true(index >= 0);
	side->attr.pkey_index = (uint16_t)index;
}

/* A write, since that could be placed without the responder. */
static void expect_no_way(void)
{
	near->attr.timeout = 8;
	connect_pair(IBV_QPT_RC);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, LENGTH);

	post(near, &write);
	expect_failed(near, &write, IBV_WC_RETRY_EXC_ERR);
}

static void expect_datagram_lost(void)
{
	struct work send = work_of(near, IBV_WR_SEND, 0, LENGTH);

	post_receive(far, 0, BUFFER);
	perform(near, &send);
	expect_quiet(far, far->recv_cq);
}

static struct ibv_wc send_to_near(void)
{
	struct work send = work_of(far, IBV_WR_SEND, 0, LENGTH);
	uint64_t id = post_receive(near, 0, BUFFER);

	perform(far, &send);

	struct ibv_wc wc = expect_received(near, id, BUFFER);

	note_any_change(near, 0, GRH_BYTES);
	note_copy(near, GRH_BYTES, far, 0, LENGTH);
	return wc;
}

static void answer(struct ibv_wc *wc)
{
	assert_ok(ibv_destroy_ah(near->ah));
	near->ah = ibv_create_ah_from_wc(near->pd, wc, (struct ibv_grh *)near->memory, PORT);
	assert_non_null(near->ah);
	transfer(near, IBV_WR_SEND, 4096, LENGTH);
}

TEST(a_lid_alone_is_an_address)
{
	near->attr.ah_attr.is_global = far->attr.ah_attr.is_global = 0;
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_WRITE, 0, LENGTH);
	transfer(far, IBV_WR_SEND, 0, LENGTH);
}

TEST(a_datagram_without_a_grh_names_its_sender)
{
	far->attr.ah_attr.is_global = 0;
	far->attr.ah_attr.sl = 3;
	connect_pair(IBV_QPT_UD);

	struct ibv_wc wc = send_to_near();

	assert_int_equal(wc.wc_flags, 0);
	assert_int_equal(wc.slid, far->lid);
	assert_int_equal(wc.sl, 3);
	assert_int_not_equal(far->lid, near->lid);
	answer(&wc);
}

TEST(a_grh_is_infiniband_s_own)
{
	const struct ibv_grh *grh = (const struct ibv_grh *)near->memory;

	connect_pair(IBV_QPT_UD);

	struct ibv_wc wc = send_to_near();

	assert_int_equal(wc.wc_flags, IBV_WC_GRH);
	assert_int_equal(grh->next_hdr, NEXT_HEADER_BTH);
	assert_int_equal(be16toh(grh->paylen), 12 + 8 + LENGTH + 4);
	assert_memory_equal(&grh->sgid, &far->gid, sizeof far->gid);
	assert_memory_equal(&grh->dgid, &near->gid, sizeof near->gid);
	answer(&wc);
}

TEST(a_lid_with_no_route_leads_nowhere)
{
	near->attr.ah_attr.dlid = NO_SUCH_LID;
	expect_no_way();
}

TEST(a_peer_that_expects_another_lid_does_not_listen)
{
	far->attr.ah_attr.dlid = NO_SUCH_LID;
	expect_no_way();
}

TEST(a_grh_for_another_port_is_dropped)
{
	near->attr.ah_attr.grh.dgid = near->gid;
	connect_pair(IBV_QPT_UD);
	expect_datagram_lost();
}

TEST(full_members_of_a_partition_talk)
{
	use_pkey(near, FULL_PKEY);
	use_pkey(far, FULL_PKEY);
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, LENGTH);
	transfer(far, IBV_WR_RDMA_READ, 4096, LENGTH);
}

TEST(limited_members_do_not)
{
	use_pkey(near, LIMITED_PKEY);
	use_pkey(far, LIMITED_PKEY);
	expect_no_way();
}

TEST(nor_do_qps_in_two_partitions_that_their_ports_share)
{
	use_pkey(near, FULL_PKEY);
	use_pkey(far, DEFAULT_PKEY);
	expect_no_way();
}

static int count_bad_pkeys(struct side *side, void *unused)
{
	struct ibv_port_attr port;

	(void)unused;
	return ibv_query_port(side->context, PORT, &port) ? -1 : (int)port.bad_pkey_cntr;
}

TEST(a_datagram_of_another_partition_is_counted)
{
	int before = side_call(far, count_bad_pkeys, NULL, 0);

	use_pkey(near, FULL_PKEY);
	connect_pair(IBV_QPT_UD);
	expect_datagram_lost();
	AWAIT(side_call(far, count_bad_pkeys, NULL, 0) == before + 1);
}

static int attach(struct side *side, void *is_on)
{
	return (*(bool *)is_on ? ibv_attach_mcast : ibv_detach_mcast)(side->qp, &group, MLID);
}

TEST(a_group_that_was_not_joined_stays_on_its_port)
{
	near->attr.ah_attr.dlid = MLID;
	near->attr.ah_attr.grh.dgid = group;
	connect_pair(IBV_QPT_UD);
	assert_int_equal(ibv_attach_mcast(near->qp, &group, near->lid), EINVAL);
	assert_ok(side_call(near, attach, &(bool){ true }, sizeof(bool)));
	assert_ok(side_call(far, attach, &(bool){ true }, sizeof(bool)));

	uint64_t id = post_receive(near, 4096, BUFFER);

	expect_datagram_lost();
	expect_received(near, id, BUFFER);
	note_any_change(near, 4096, GRH_BYTES);
	note_copy(near, 4096 + GRH_BYTES, near, 0, LENGTH);
	assert_ok(side_call(near, attach, &(bool){ false }, sizeof(bool)));
	assert_ok(side_call(far, attach, &(bool){ false }, sizeof(bool)));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_lid_alone_is_an_address),
		PAIR_TEST(a_datagram_without_a_grh_names_its_sender),
		PAIR_TEST(a_grh_is_infiniband_s_own),
		PAIR_TEST(a_lid_with_no_route_leads_nowhere),
		PAIR_TEST(a_peer_that_expects_another_lid_does_not_listen),
		PAIR_TEST(a_grh_for_another_port_is_dropped),
		PAIR_TEST(full_members_of_a_partition_talk),
		PAIR_TEST(limited_members_do_not),
		PAIR_TEST(nor_do_qps_in_two_partitions_that_their_ports_share),
		PAIR_TEST(a_datagram_of_another_partition_is_counted),
		PAIR_TEST(a_group_that_was_not_joined_stays_on_its_port),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES, argc, argv);
}
