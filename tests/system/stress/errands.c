#include "errands.h"

#include <errno.h>

#include "end.h"

static struct lane *any_sibling(struct lane *lane, struct rng *rng)
{
	return lane - lane->number + rng_below(rng, board->plan.lanes);
}

static void resize_cq(struct lane *lane, struct rng *rng)
{
	must(!ibv_resize_cq(any_sibling(lane, rng)->cq,
			    LEAST_CQ_SIZE + (int)rng_below(rng, LEAST_CQ_SIZE)));
}

static void query(struct lane *lane, struct rng *rng)
{
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	struct ibv_srq_attr srq;

	must(!ibv_query_device(lane->pd->context, &device) && device.phys_port_cnt == 1);
	must(!ibv_query_port(lane->pd->context, 1, &port) && port.gid_tbl_len > 0);
	must(!ibv_query_srq(any_sibling(lane, rng)->pool.srq, &srq) && srq.max_wr >= POOL_BUFFERS);
}

static void destroy_what_is_in_use(struct lane *lane, struct rng *rng)
{
	must(ibv_dealloc_pd(lane->pd) == EBUSY);
	must(ibv_destroy_comp_channel(any_sibling(lane, rng)->completions) == EBUSY);
}

static void register_again(struct lane *lane, struct rng *rng)
{
	struct pool *pool = &any_sibling(lane, rng)->pool;
	struct ibv_mr *mrs[8];
	const uint32_t count = 1 + rng_below(rng, ARRAY_SIZE(mrs));
	struct ibv_mw *window = ibv_alloc_mw(lane->pd, IBV_MW_TYPE_1 + rng_below(rng, 2));

	must(window);
	for (uint32_t i = 0; i < count; i++) {
		must(mrs[i] = ibv_reg_mr(lane->pd, pool->memory,
					 1 + rng_below(rng, sizeof pool->memory),
					 IBV_ACCESS_REMOTE_READ));
		must(mrs[i]->lkey != pool->mr->lkey && mrs[i]->rkey != window->rkey);
	}
	for (uint32_t i = 0; i < count; i++)
		must(!ibv_dereg_mr(mrs[i]));
	must(!ibv_dealloc_mw(window));
}

struct ibv_qp *create_failed_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	must(qp);
	must(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_ERR;
	must(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	return qp;
}

static void flush_a_qp(struct ibv_qp *qp, struct ibv_cq *cq, uint64_t work_id)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	struct ibv_recv_wr *bad;
	struct ibv_wc wcs[2];

	must(!ibv_post_recv(qp, &(struct ibv_recv_wr){ .wr_id = work_id }, &bad));
	must(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) && attr.qp_state == IBV_QPS_ERR);
	must(ibv_poll_cq(cq, 2, wcs) == 1);
	must(wcs[0].wr_id == work_id && wcs[0].status == IBV_WC_WR_FLUSH_ERR);
}

static void use_another_context(struct lane *lane, struct rng *rng)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;

	must(devices && (context = ibv_open_device(devices[0])));
	ibv_free_device_list(devices);
	must(context != lane->pd->context);
	must(pd = ibv_alloc_pd(context));
	must(channel = ibv_create_comp_channel(context));
	must(cq = ibv_create_cq(context, 2, NULL, channel, 0));
	qp = create_failed_qp(pd, cq);
	must(!ibv_req_notify_cq(cq, 0));
	flush_a_qp(qp, cq, rng_next(rng));
	must(ibv_destroy_cq(cq) == EBUSY);
	if (one_in(rng, 2))
		must(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq) && !ibv_dealloc_pd(pd));
	else
		must(!ibv_destroy_qp(qp) && !ibv_dealloc_pd(pd) && !ibv_destroy_cq(cq));
	must(!ibv_destroy_comp_channel(channel));
	must(!ibv_close_device(context));
}

/* The id goes while its event is on the way, or has come and is unread. */
static void drop_an_id(struct lane *lane, struct rng *rng)
{
	struct sockaddr_in address = address_of(rng_below(rng, board->plan.workers), 0);
	struct rdma_event_channel *channel = rdma_create_event_channel();
	const uint32_t rough = board->rough;
	struct rdma_cm_id *id;

	must(channel && !rdma_create_id(channel, &id, lane, RDMA_PS_TCP));
	must(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 1000) ||
	     spell_has_touched(&board->rough, rough));
	must(!rdma_destroy_id(id));
	rdma_destroy_event_channel(channel);
}

void run_errand(struct lane *lane, struct rng *rng)
{
	static void (*const errands[])(struct lane *, struct rng *) = {
		resize_cq,	     query,	 destroy_what_is_in_use, register_again,
		use_another_context, drop_an_id,
	};

	errands[rng_below(rng, ARRAY_SIZE(errands))](lane, rng);
	board_count(TOTAL_ERRANDS, 1);
}
