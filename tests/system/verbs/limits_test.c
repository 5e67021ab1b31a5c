/*
 * Every limit that the device reports can be reached, and not exceeded. All of it happens under a
 * cap on memory, and each case ends with a transfer.
 */
#include "third.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { MIB = 1 << 20, ROOMY_MIB = 512, TIGHT_MIB = 24 };

/* Beyond what the process has mapped already, which with a sanitizer is terabytes. */
static void cap_memory(rlim_t more_mib)
{
	FILE *statm = fopen("/proc/self/statm", "re");
	struct rlimit limit;
	char pages[64];

	assert_non_null(fgets(pages, sizeof pages, statm));
	fclose(statm);
	assert_ok(getrlimit(RLIMIT_AS, &limit));
	limit.rlim_cur = strtoul(pages, NULL, 10) * getpagesize() + more_mib * MIB;
	assert_ok(setrlimit(RLIMIT_AS, &limit));
}

static int open_under_cap(void **state)
{
	cap_memory(ROOMY_MIB);
	return open_pair(state);
}

static int carry_on_and_close(void **state)
{
	if (close_pair(state) || open_pair(state))
		return -1;
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, PATH_MTU_BYTES);
	return close_pair(state);
}

#define LIMIT_TEST(test) cmocka_unit_test_setup_teardown(test, open_under_cap, carry_on_and_close)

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

static struct ibv_xrcd *xrcd; /* of this process */

static struct ibv_qp *create_receiver(void)
{
	return ibv_create_qp_ex(xrcd->context,
				&(struct ibv_qp_init_attr_ex){ .qp_type = IBV_QPT_XRC_RECV,
							       .comp_mask = IBV_QP_INIT_ATTR_XRCD,
							       .xrcd = xrcd });
}

static int join_domain(struct side *side, void *receivers)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
					   open("domain", O_RDONLY | O_CREAT, 0600), O_CREAT };

	if (!(xrcd = ibv_open_xrcd(side->context, &attr)))
		return errno;
	for (int i = 0; i < *(int *)receivers; i++)
		if (!create_receiver())
			return errno;
	return close(attr.fd);
}

/* Two processes share them, so that neither comes near its max_qp. */
TEST(number_of_receive_qps_in_an_xrc_domain)
{
	enum { MOST = 32768, OWN = 64 };

	start_third();
	assert_ok(side_call(third, join_domain, &(int){ MOST - OWN }, sizeof(int)));
	assert_ok(join_domain(near, &(int){ 0 }));
	EXPECT_ROOM(OWN, create_receiver(), ibv_destroy_qp);
	assert_ok(ibv_close_xrcd(xrcd));
	forget_third();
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

TEST(number_of_completion_vectors)
{
	const int count = near->context->num_comp_vectors;
	struct ibv_cq *cq = ibv_create_cq(near->context, 1, NULL, NULL, count - 1);

	assert_non_null(cq);
	assert_refused(ibv_create_cq(near->context, 1, NULL, NULL, count), EINVAL);
	assert_ok(ibv_destroy_cq(cq));
}

static struct ibv_dm *alloc_dm(size_t length, uint32_t log_alignment)
{
	return ibv_alloc_dm(near->context, &(struct ibv_alloc_dm_attr){ length, log_alignment, 0 });
}

TEST(size_of_device_memory)
{
	enum { MOST_LOG_ALIGNMENT = 12 }; /* no verb reports it */
	struct ibv_device_attr_ex device;

	assert_ok(ibv_query_device_ex(near->context, NULL, &device));
	assert_refused(alloc_dm(device.max_dm_size + 1, 0), EINVAL);
	assert_refused(alloc_dm(1, MOST_LOG_ALIGNMENT + 1), EINVAL);
	EXPECT_ROOM(1, alloc_dm(device.max_dm_size, MOST_LOG_ALIGNMENT), ibv_free_dm);

	struct ibv_dm *rest = alloc_dm(device.max_dm_size - 1, 0);

	assert_non_null(rest);
	EXPECT_ROOM(1, alloc_dm(1, 0), ibv_free_dm);
	assert_ok(ibv_free_dm(rest));
}

/* Every scatter entry names the same memory, so the message is larger than the cap. */
TEST(size_of_a_message)
{
	enum { PIECES = 32 };
	struct ibv_sge from[PIECES], to[PIECES];
	struct ibv_send_wr send = { .wr_id = 1,
				    .sg_list = from,
				    .num_sge = PIECES,
				    .opcode = IBV_WR_SEND,
				    .send_flags = IBV_SEND_SIGNALED },
			   *bad_send;
	struct ibv_recv_wr receive = { .wr_id = 2, .sg_list = to, .num_sge = PIECES }, *bad_receive;
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(near->context, PORT, &port));

	const uint32_t size = port.max_msg_sz / PIECES;
	char *source = calloc(1, size + 1), *sink = calloc(1, size);

	assert_non_null(near->extra.mr = ibv_reg_mr(near->pd, source, size + 1, 0));
	assert_non_null(far->extra.mr = ibv_reg_mr(far->pd, sink, size, IBV_ACCESS_LOCAL_WRITE));
	for (int i = 0; i < PIECES; i++) {
		from[i] = (struct ibv_sge){ (uintptr_t)source, size, near->extra.mr->lkey };
		to[i] = (struct ibv_sge){ (uintptr_t)sink, size, far->extra.mr->lkey };
	}
	near->init.cap.max_send_sge = far->init.cap.max_recv_sge = PIECES;
	connect_pair(IBV_QPT_RC);
	assert_ok(ibv_post_recv(far->qp, &receive, &bad_receive));
	assert_ok(ibv_post_send(near->qp, &send, &bad_send));
	expect_completion(near, near->send_cq, send.wr_id, IBV_WC_SUCCESS);
	expect_received(far, receive.wr_id, port.max_msg_sz);
	from[0].length++;
	assert_ok(ibv_post_send(near->qp, &send, &bad_send));
	expect_completion(near, near->send_cq, send.wr_id, IBV_WC_LOC_LEN_ERR);
	assert_ok(side_deregister(near));
	assert_ok(side_deregister(far));
	free(source);
	free(sink);
}

static void expect_qp_bound(uint32_t *field, uint32_t most)
{
	*field = UINT32_MAX;
	assert_refused(create_qp_like(near), EINVAL);
	*field = most + 1;
	assert_refused(create_qp_like(near), EINVAL);
	*field = most;
	side_create_qp(near);
	side_destroy_qp(near);
	*field = 1;
}

/* No verb reports it. */
enum { MOST_INLINE = 1024 };

TEST(size_of_a_qp)
{
	struct ibv_qp_cap *cap = &near->init.cap;

	near->init.qp_type = IBV_QPT_RC;
	expect_qp_bound(&cap->max_send_wr, limits().max_qp_wr);
	expect_qp_bound(&cap->max_recv_wr, limits().max_qp_wr);
	expect_qp_bound(&cap->max_send_sge, limits().max_sge);
	expect_qp_bound(&cap->max_recv_sge, limits().max_sge);
	expect_qp_bound(&cap->max_inline_data, MOST_INLINE);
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

/* What is past a limit is refused as that before any memory is asked for. */
TEST(sizes_for_which_there_is_no_memory)
{
	const struct ibv_device_attr most = limits();
	struct ibv_srq_init_attr shared = { .attr = { UINT32_MAX, UINT32_MAX, 0 } };

	connect_pair(IBV_QPT_RC);
	cap_memory(TIGHT_MIB);
	assert_refused(ibv_create_cq(near->context, most.max_cqe, NULL, NULL, 0), ENOMEM);
	assert_refused(ibv_create_cq(near->context, most.max_cqe + 1, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(near->context, INT_MAX, NULL, NULL, 0), EINVAL);
	assert_int_equal(ibv_resize_cq(near->send_cq, most.max_cqe), ENOMEM);
	assert_refused(ibv_create_srq(near->pd, &shared), EINVAL);
	near->init.cap = (struct ibv_qp_cap){ most.max_qp_wr, most.max_qp_wr, most.max_sge,
					      most.max_sge, MOST_INLINE };
	assert_refused(create_qp_like(near), ENOMEM);
	near->init.cap.max_recv_wr++;
	assert_refused(create_qp_like(near), EINVAL);
	transfer(near, IBV_WR_SEND, 0, MEMORY_BYTES);
	cap_memory(ROOMY_MIB);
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
		/* First, while the heap has no free memory that the cap would not count. */
		LIMIT_TEST(sizes_for_which_there_is_no_memory),
		LIMIT_TEST(number_of_pds),
		LIMIT_TEST(number_of_cqs),
		LIMIT_TEST(number_of_mrs),
		LIMIT_TEST(number_of_windows),
		LIMIT_TEST(number_of_address_handles),
		LIMIT_TEST(number_of_srqs),
		LIMIT_TEST(number_of_qps),
		LIMIT_TEST(number_of_receive_qps_in_an_xrc_domain),
		LIMIT_TEST(size_of_a_cq),
		LIMIT_TEST(number_of_completion_vectors),
		LIMIT_TEST(size_of_device_memory),
		LIMIT_TEST(size_of_a_message),
		LIMIT_TEST(size_of_a_qp),
		LIMIT_TEST(size_of_an_srq),
		LIMIT_TEST(outstanding_reads_and_atomics),
		LIMIT_TEST(number_of_multicast_groups),
		LIMIT_TEST(number_of_qps_in_a_multicast_group),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_ONE_PROCESS, argc, argv);
}
