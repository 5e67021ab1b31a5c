/* Every limit that the device reports can be reached, and not exceeded. */
#include "pair.h"

#include <endian.h>
#include <stdlib.h>

static struct ibv_device_attr limits(void)
{
	struct ibv_device_attr device;

	assert_ok(ibv_query_device(near->context, &device));
	return device;
}

/* Makes `room` objects and no more, and one more once one has gone. */
#define EXPECT_ROOM(room, constructor, destroy)                                                    \
	do {                                                                                       \
		const int count = (room);                                                          \
		void **objects = calloc(count, sizeof(void *));                                    \
		for (int i = 0; i < count; i++)                                                    \
			assert_non_null(objects[i] = (constructor));                               \
		assert_refused(constructor, ENOMEM);                                               \
		assert_ok(destroy(objects[0]));                                                    \
		assert_non_null(objects[0] = (constructor));                                       \
		for (int i = 0; i < count; i++)                                                    \
			assert_ok(destroy(objects[i]));                                            \
		free(objects);                                                                     \
	} while (0)

/* The two sides of the fixture hold some already. */
enum { PDS_IN_USE = 4, CQS_IN_USE = 4, MRS_IN_USE = 2 };

TEST(number_of_pds)
{
	EXPECT_ROOM(limits().max_pd - PDS_IN_USE, ibv_alloc_pd(near->context), ibv_dealloc_pd);
}

TEST(number_of_cqs)
{
	EXPECT_ROOM(limits().max_cq - CQS_IN_USE, ibv_create_cq(near->context, 1, NULL, NULL, 0),
		    ibv_destroy_cq);
}

TEST(number_of_mrs)
{
	EXPECT_ROOM(limits().max_mr - MRS_IN_USE, ibv_reg_mr(near->pd, near->memory, 1, 0),
		    ibv_dereg_mr);
}

TEST(number_of_windows)
{
	EXPECT_ROOM(limits().max_mw, ibv_alloc_mw(near->pd, IBV_MW_TYPE_1), ibv_dealloc_mw);
}

TEST(number_of_address_handles)
{
	EXPECT_ROOM(limits().max_ah, ibv_create_ah(near->pd, &near->attr.ah_attr), ibv_destroy_ah);
}

TEST(number_of_srqs)
{
	EXPECT_ROOM(limits().max_srq,
		    ibv_create_srq(near->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }),
		    ibv_destroy_srq);
}

TEST(number_of_qps)
{
	near->init.qp_type = IBV_QPT_RC;
	near->init.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	EXPECT_ROOM(limits().max_qp, create_qp_like(near), ibv_destroy_qp);
}

TEST(size_of_a_cq)
{
	const int most = limits().max_cqe;
	struct ibv_cq *cq = ibv_create_cq(near->context, most, NULL, NULL, 0);

	assert_non_null(cq);
	assert_true(cq->cqe >= most);
	assert_int_equal(ibv_resize_cq(cq, most + 1), EINVAL);
	assert_ok(ibv_destroy_cq(cq));
	assert_refused(ibv_create_cq(near->context, most + 1, NULL, NULL, 0), EINVAL);
}

static void expect_qp_bound(uint32_t *field, uint32_t most)
{
	*field = most + 1;
	assert_refused(create_qp_like(near), EINVAL);
	*field = most;
	side_create_qp(near);
	side_destroy_qp(near);
	*field = 1;
}

TEST(size_of_a_qp)
{
	struct ibv_qp_cap *cap = &near->init.cap;

	near->init.qp_type = IBV_QPT_RC;
	expect_qp_bound(&cap->max_send_wr, limits().max_qp_wr);
	expect_qp_bound(&cap->max_recv_wr, limits().max_qp_wr);
	expect_qp_bound(&cap->max_send_sge, limits().max_sge);
	expect_qp_bound(&cap->max_recv_sge, limits().max_sge);
	cap->max_inline_data = 1 << 20;
	assert_refused(create_qp_like(near), EINVAL);
}

TEST(size_of_an_srq)
{
	const uint32_t depth = limits().max_srq_wr, width = limits().max_srq_sge;
	struct ibv_srq_init_attr too_deep = { .attr = { depth + 1, 1, 0 } };
	struct ibv_srq_init_attr too_wide = { .attr = { 1, width + 1, 0 } };
	struct ibv_srq_init_attr largest = { .attr = { depth, width, 0 } };

	assert_refused(ibv_create_srq(near->pd, &too_deep), EINVAL);
	assert_refused(ibv_create_srq(near->pd, &too_wide), EINVAL);
	assert_non_null(near->srq = ibv_create_srq(near->pd, &largest));
}

TEST(outstanding_reads_and_atomics)
{
	create_pair(IBV_QPT_RC);
	advance(near, IBV_QPS_INIT);
	near->attr.max_dest_rd_atomic = limits().max_qp_rd_atom + 1;
	assert_int_equal(
		side_modify(near, IBV_QPS_RTR, required_attributes(IBV_QPT_RC, IBV_QPS_RTR)),
		EINVAL);
	near->attr.max_dest_rd_atomic--;
	advance(near, IBV_QPS_RTR);
	near->attr.max_rd_atomic = limits().max_qp_init_rd_atom + 1;
	assert_int_equal(
		side_modify(near, IBV_QPS_RTS, required_attributes(IBV_QPT_RC, IBV_QPS_RTS)),
		EINVAL);
	near->attr.max_rd_atomic--;
	advance(near, IBV_QPS_RTS);
}

static const union ibv_gid *group(uint64_t number)
{
	static union ibv_gid gid = { .raw = { 0xff, 0x0e } };

	gid.global.interface_id = htobe64(number + 1);
	return &gid;
}

TEST(number_of_multicast_groups)
{
	const int most = limits().max_mcast_grp;

	create_pair(IBV_QPT_UD);
	for (int i = 0; i < most; i++)
		assert_ok(ibv_attach_mcast(near->qp, group(i), 0));
	assert_int_equal(ibv_attach_mcast(near->qp, group(most), 0), ENOMEM);
	for (int i = 0; i < most; i++)
		assert_ok(ibv_detach_mcast(near->qp, group(i), 0));
}

TEST(number_of_qps_in_a_multicast_group)
{
	const int most = limits().max_mcast_qp_attach;
	struct ibv_qp **qps = calloc(most, sizeof(struct ibv_qp *));

	create_pair(IBV_QPT_UD);
	for (int i = 0; i < most; i++) {
		assert_non_null(qps[i] = create_qp_like(near));
		assert_ok(ibv_attach_mcast(qps[i], group(0), 0));
	}
	assert_int_equal(ibv_attach_mcast(near->qp, group(0), 0), ENOMEM);
	for (int i = 0; i < most; i++) {
		assert_ok(ibv_detach_mcast(qps[i], group(0), 0));
		assert_ok(ibv_destroy_qp(qps[i]));
	}
	free(qps);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(number_of_pds),
		PAIR_TEST(number_of_cqs),
		PAIR_TEST(number_of_mrs),
		PAIR_TEST(number_of_windows),
		PAIR_TEST(number_of_address_handles),
		PAIR_TEST(number_of_srqs),
		PAIR_TEST(number_of_qps),
		PAIR_TEST(size_of_a_cq),
		PAIR_TEST(size_of_a_qp),
		PAIR_TEST(size_of_an_srq),
		PAIR_TEST(outstanding_reads_and_atomics),
		PAIR_TEST(number_of_multicast_groups),
		PAIR_TEST(number_of_qps_in_a_multicast_group),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_ONE_PROCESS, argc, argv);
}
