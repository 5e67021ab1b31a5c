/*
 * Calls every verb that a rule can fail. It prints the name of each that fails with EPERM, and
 * calls it again, which must then work: the failure has changed nothing.
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool holds, const char *what)
{
	if (!holds) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

/* Gives whether to call again. */
static bool has_failed(const char *verb, bool failed)
{
	require(!failed || errno == EPERM, verb);
	if (failed)
		puts(verb);
	errno = 0;
	return failed;
}

#define CALL(verb, ...)                                                                            \
	while (has_failed(#verb, verb(__VA_ARGS__) != 0))                                          \
	continue
#define CREATE(object, verb, ...)                                                                  \
	while (has_failed(#verb, !((object) = verb(__VA_ARGS__))))                                 \
	continue

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_comp_channel *channel;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_ah_attr ourselves = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 };
static char buffer[64];

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_device_attr device;
	struct ibv_port_attr port;

	require(devices && devices[0], "ibv_get_device_list");
	CREATE(context, ibv_open_device, devices[0]);
	ibv_free_device_list(devices);
	CALL(ibv_query_device, context, &device);
	CALL(ibv_query_port, context, 1, &port);
	ourselves.dlid = port.lid;
	require(ibv_query_gid(context, 1, 0, &ourselves.grh.dgid) == 0, "ibv_query_gid");
	CREATE(pd, ibv_alloc_pd, context);
	CREATE(channel, ibv_create_comp_channel, context);
	CREATE(cq, ibv_create_cq, context, 4, NULL, channel, 0);
	CALL(ibv_resize_cq, cq, 8);
	CREATE(mr, ibv_reg_mr, pd, buffer, sizeof buffer, IBV_ACCESS_LOCAL_WRITE);
	CALL(ibv_rereg_mr, mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
	     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
}

static struct ibv_qp *create_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 2, 2, 1, 1, 0 }, .qp_type = type
	};
	struct ibv_qp_attr attr;
	struct ibv_qp *qp;

	CREATE(qp, ibv_create_qp, pd, &init);
	CALL(ibv_query_qp, qp, &attr, IBV_QP_STATE, &init);
	return qp;
}

/* In the error state work requests complete at once. */
static void post_work(void)
{
	struct ibv_mw_bind bind = { .bind_info = { mr, (uintptr_t)buffer, sizeof buffer, 0 } };
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND }, *bad_send = NULL;
	struct ibv_recv_wr receive = { 0 }, *bad_receive = NULL;
	struct ibv_qp_attr started = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp_attr failed = { .qp_state = IBV_QPS_ERR };
	struct ibv_qp *qp = create_qp(IBV_QPT_RC);
	struct ibv_wc completions[8];
	struct ibv_mw *mw;
	void *cq_context;
	int count;

	CREATE(mw, ibv_alloc_mw, pd, IBV_MW_TYPE_1);
	CALL(ibv_modify_qp, qp, &started,
	     IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS);
	CALL(ibv_modify_qp, qp, &failed, IBV_QP_STATE);
	CALL(ibv_req_notify_cq, cq, 0);
	CALL(ibv_post_send, qp, &send, &bad_send);
	CALL(ibv_post_recv, qp, &receive, &bad_receive);
	require(bad_send == &send && bad_receive == &receive, "bad_wr");
	CALL(ibv_bind_mw, qp, mw, &bind);
	CALL(ibv_get_cq_event, channel, &cq, &cq_context);
	ibv_ack_cq_events(cq, 1);
	while (has_failed("ibv_poll_cq", (count = ibv_poll_cq(cq, 8, completions)) < 0))
		continue;
	require(count == 3, "the number of completions");
	CALL(ibv_dealloc_mw, mw);
	CALL(ibv_destroy_qp, qp);
}

static void use_datagrams(void)
{
	const union ibv_gid group = { .raw = { 0xff, 0x12, [15] = 1 } };
	struct ibv_qp *qp = create_qp(IBV_QPT_UD);
	struct ibv_ah *ah;

	CREATE(ah, ibv_create_ah, pd, &ourselves);
	CALL(ibv_destroy_ah, ah);
	CALL(ibv_attach_mcast, qp, &group, 0xc001);
	CALL(ibv_detach_mcast, qp, &group, 0xc001);
	CALL(ibv_destroy_qp, qp);
}

static void use_shared_queue(void)
{
	struct ibv_srq_init_attr init = { .attr = { 2, 1, 0 } };
	struct ibv_recv_wr receive = { 0 }, *bad;
	struct ibv_srq *srq;

	CREATE(srq, ibv_create_srq, pd, &init);
	CALL(ibv_post_srq_recv, srq, &receive, &bad);
	CALL(ibv_modify_srq, srq, &init.attr, IBV_SRQ_LIMIT);
	CALL(ibv_destroy_srq, srq);
}

int main(void)
{
	open_device();
	post_work();
	use_datagrams();
	use_shared_queue();
	CALL(ibv_dereg_mr, mr);
	CALL(ibv_destroy_cq, cq);
	CALL(ibv_destroy_comp_channel, channel);
	CALL(ibv_dealloc_pd, pd);
	return ibv_close_device(context);
}
