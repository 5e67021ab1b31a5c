/* Posting work on a side, through either interface, and collecting what comes of it. */
#include "side.h"

#include "testing.h"

#include <string.h>

enum { MAX_LIST = 8 };

static void begin_request(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags & ~IBV_SEND_INLINE;
	switch (wr->opcode) {
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, wr->imm_data);
		break;
	case IBV_WR_SEND_WITH_INV:
		ibv_wr_send_inv(qp, wr->invalidate_rkey);
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		break;
	case IBV_WR_LOCAL_INV:
		ibv_wr_local_inv(qp, wr->invalidate_rkey);
		break;
	case IBV_WR_BIND_MW:
		ibv_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
		break;
	default:
		ibv_wr_send(qp);
	}
}

static void attach_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;
	struct ibv_data_buf pieces[MAX_SGE];

	for (int i = 0; i < wr->num_sge; i++)
		pieces[i] = (struct ibv_data_buf){ (void *)sge[i].addr, sge[i].length };
	if (wr->send_flags & IBV_SEND_INLINE) {
		if (wr->num_sge == 1)
			ibv_wr_set_inline_data(qp, pieces->addr, pieces->length);
		else
			ibv_wr_set_inline_data_list(qp, wr->num_sge, pieces);
	} else if (wr->num_sge == 1) {
		ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
	} else {
		ibv_wr_set_sge_list(qp, wr->num_sge, sge);
	}
}

static int post_through_wr_api(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	ibv_wr_start(qp);
	for (; wr; wr = wr->next) {
		begin_request(qp, wr);
		if (qp->qp_base.qp_type == IBV_QPT_UD)
			ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					   wr->wr.ud.remote_qkey);
		if (qp->qp_base.qp_type == IBV_QPT_XRC_SEND)
			ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
		if (wr->opcode != IBV_WR_LOCAL_INV && wr->opcode != IBV_WR_BIND_MW)
			attach_data(qp, wr);
	}
	return ibv_wr_complete(qp);
}

int post_works(const struct side *side, struct ibv_qp *qp, struct work *works, size_t count)
{
	struct ibv_send_wr *refused;

	for (size_t i = 0; i < count; i++) {
		works[i].wr.sg_list = works[i].sge;
		works[i].wr.next = i + 1 < count ? &works[i + 1].wr : NULL;
	}
	return side->uses_wr_api ? post_through_wr_api(ibv_qp_to_qp_ex(qp), &works->wr)
				 : ibv_post_send(qp, &works->wr, &refused);
}

struct work_list {
	size_t count;
	struct work works[MAX_LIST];
};

static int do_post(struct side *side, void *argument)
{
	struct work_list *list = argument;

	return post_works(side, side->qp, list->works, list->count);
}

int side_post(struct side *side, const struct work *works, size_t count)
{
	struct work_list list = { .count = count };

	assert_in_range(count, 1, MAX_LIST);
	memcpy(list.works, works, count * sizeof(*works));
	return side_call(side, do_post, &list, sizeof(list));
}

int post_receive_on(struct ibv_qp *qp, struct receive receive)
{
	struct ibv_recv_wr wr = { receive.id, NULL, receive.sge, receive.sge_count }, *refused;

	return qp->srq ? ibv_post_srq_recv(qp->srq, &wr, &refused)
		       : ibv_post_recv(qp, &wr, &refused);
}

static int do_post_receive(struct side *side, void *receive)
{
	return post_receive_on(side->qp, *(struct receive *)receive);
}

int side_post_receive(struct side *side, struct receive receive)
{
	return side_call(side, do_post_receive, &receive, sizeof(receive));
}

bool poll_within(struct ibv_cq *cq, int limit_ms, struct ibv_wc *wc)
{
	uint64_t deadline = clock_ms() + limit_ms;
	int count;

	do
		count = ibv_poll_cq(cq, 1, wc);
	while (count == 0 && clock_ms() < deadline);
	return count == 1;
}

struct wait {
	int limit_ms;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	struct ibv_async_event event;
};

static int do_poll(struct side *side, void *argument)
{
	struct wait *wait = argument;

	(void)side;
	return poll_within(wait->cq, wait->limit_ms, &wait->wc);
}

bool side_poll(struct side *side, struct ibv_cq *cq, int limit_ms, struct ibv_wc *wc)
{
	struct wait wait = { .limit_ms = limit_ms, .cq = cq };
	bool found = side_call(side, do_poll, &wait, sizeof(wait));

	*wc = wait.wc;
	return found;
}

static int do_take_event(struct side *side, void *argument)
{
	struct wait *wait = argument;

	if (!is_readable(side->context->async_fd, wait->limit_ms) ||
	    ibv_get_async_event(side->context, &wait->event))
		return false;
	ibv_ack_async_event(&wait->event);
	return true;
}

bool side_take_event(struct side *side, int limit_ms, struct ibv_async_event *event)
{
	struct wait wait = { .limit_ms = limit_ms };
	bool found = side_call(side, do_take_event, &wait, sizeof(wait));

	*event = wait.event;
	return found;
}
