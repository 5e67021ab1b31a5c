/* Work that fails on a connected QP, and what becomes of both ends. */
#include "end.h"

enum { KEY_TAG = 0xff, TIMEOUT_4_MS = 10 };

/* Posts the prepared request and a good one behind it. */
static void say_fate(const char *label, struct end *end)
{
	struct ibv_sge sge = end->sge;
	struct ibv_send_wr spoilt = end->wr, *bad;

	spoilt.sg_list = &sge;
	spoilt.next = prepare(end, IBV_WR_RDMA_WRITE);

	int error = ibv_post_send(end->qp, &spoilt, &bad);
	const char *list = error ? error_name(error) : statuses(end, 2);

	say(label, "%s, %s", list, state_name(state_of(end)));
}

/* For a request that the responder objects to. */
static void say_fates(const char *label, struct end *end)
{
	say_fate(label, end);

	const char *list = statuses(end->peer, 0);

	say(text("%s_peer", label), "%s, %s", list, state_name(state_of(end->peer)));
	say_events(text("%s_events", label));
}

static struct end *new_request(enum ibv_wr_opcode opcode)
{
	struct end *end = new_pair(IBV_QPT_RC);

	prepare(end, opcode);
	return end;
}

static struct ibv_mr *register_again(const struct end *end, struct ibv_pd *pd, unsigned access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, end->buffer, BUFFER_SIZE, access);

	NEED(mr);
	return mr;
}

static void local(void)
{
	struct end *end = new_request(IBV_WR_RDMA_WRITE);

	end->sge.lkey ^= KEY_TAG;
	say_fate("wrong_key", end);
	end = new_request(IBV_WR_RDMA_WRITE);
	end->sge.addr += BUFFER_SIZE - 1;
	say_fate("past_the_end", end);
	end = new_request(IBV_WR_RDMA_WRITE);
	end->sge.lkey = register_again(end, end->peer->pd, FULL_ACCESS)->lkey;
	say_fate("other_pd", end);
	end = new_request(IBV_WR_RDMA_READ);
	end->sge.lkey = register_again(end, end->pd, 0)->lkey;
	say_fate("read_into_read_only", end);
	end = new_request(IBV_WR_RDMA_WRITE);
	end->sge.lkey ^= KEY_TAG;
	end->wr.send_flags = 0;
	say_fate("unsignalled", end);
	say_events("events");
}

static void remote(void)
{
	struct end *end = new_request(IBV_WR_RDMA_WRITE);

	end->wr.wr.rdma.rkey ^= KEY_TAG;
	say_fates("wrong_key", end);
	end = new_request(IBV_WR_RDMA_READ);
	end->wr.wr.rdma.remote_addr += BUFFER_SIZE - 1;
	say_fates("past_the_end", end);
	end = new_request(IBV_WR_RDMA_WRITE);
	end->wr.wr.rdma.rkey = register_again(end->peer, end->pd, FULL_ACCESS)->rkey;
	say_fates("other_pd", end);
	end = new_request(IBV_WR_RDMA_WRITE);
	end->wr.wr.rdma.rkey =
		register_again(end->peer, end->peer->pd, IBV_ACCESS_REMOTE_READ)->rkey;
	say_fates("mr_forbids", end);
	end = new_request(IBV_WR_RDMA_READ);
	end->peer->attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	NEED(!modify(end->peer, IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS));
	say_fates("qp_forbids", end);
	end = new_request(IBV_WR_ATOMIC_FETCH_AND_ADD);
	end->wr.wr.atomic.remote_addr++;
	say_fates("misaligned_atomic", end);
	end = new_request(IBV_WR_RDMA_WRITE_WITH_IMM);
	end->wr.wr.rdma.rkey ^= KEY_TAG;
	NEED(!post_receive(end->peer, MESSAGE_SIZE));
	say_fates("with_immediate", end);
}

static void receive(void)
{
	struct end *end = new_request(IBV_WR_SEND);

	NEED(!post_receive(end->peer, MESSAGE_SIZE - 1) && !post_receive(end->peer, MESSAGE_SIZE));
	say_fates("too_short", end);
	end = new_request(IBV_WR_SEND);
	end->peer->mr->lkey ^= KEY_TAG;
	NEED(!post_receive(end->peer, MESSAGE_SIZE));
	say_fates("wrong_key", end);
}

static void say_rnr(const char *label, enum ibv_wr_opcode opcode, uint8_t retries)
{
	struct end *end = new_idle_pair(IBV_QPT_RC);

	end->attr.rnr_retry = retries;
	start_pair(end);
	prepare(end, opcode);
	say_fates(label, end);
}

static void rnr(void)
{
	struct end *end = new_request(IBV_WR_SEND);

	NEED(!post(end));
	say_statuses("for_ever", end, 0);
	NEED(!post_receive(end->peer, MESSAGE_SIZE));
	say_statuses("until_posted", end, 1);
	say_rnr("no_retry", IBV_WR_SEND, 0);
	say_rnr("six_retries", IBV_WR_SEND, 6);
	say_rnr("write_with_immediate", IBV_WR_RDMA_WRITE_WITH_IMM, 1);
}

static struct end *new_impatient_request(enum ibv_qp_state peer_state)
{
	struct end *end = new_idle_pair(IBV_QPT_RC);

	end->attr.timeout = TIMEOUT_4_MS;
	end->attr.retry_cnt = 2;
	advance(end, IBV_QPS_RTS);
	advance(end->peer, peer_state);
	prepare(end, IBV_WR_RDMA_WRITE);
	return end;
}

static void retry(void)
{
	say_fate("peer_in_init", new_impatient_request(IBV_QPS_INIT));
	say_fate("peer_in_error", new_impatient_request(IBV_QPS_ERR));

	struct end *end = new_impatient_request(IBV_QPS_RTS);

	NEED(!ibv_destroy_qp(end->peer->qp));
	say_fate("peer_destroyed", end);

	end = new_impatient_request(IBV_QPS_RESET);
	end->peer->attr.rq_psn = (1 << 24) - 100;
	advance(end->peer, IBV_QPS_RTS);
	say_fate("psn_ahead", end);
	say_events("events");
}

/* UC tells the sender nothing, and its responder carries on. */
static void unreliable(void)
{
	struct end *end = new_pair(IBV_QPT_UC);

	prepare(end, IBV_WR_SEND);
	say_fates("no_receive", end);
	prepare(end, IBV_WR_RDMA_WRITE)->wr.rdma.rkey ^= KEY_TAG;
	say_fates("wrong_rkey", end);
	send_message(end, 0);
	say_statuses("afterwards", end->peer, 1);
	prepare(end = new_pair(IBV_QPT_UC), IBV_WR_SEND);
	end->sge.lkey ^= KEY_TAG;
	say_fate("wrong_lkey", end);
}

/* Binds a window of type 2 over the start of the end's buffer, and returns its key. */
static uint32_t bind_window(const char *label, struct end *end, struct ibv_mr *mr)
{
	struct ibv_mw *mw = ibv_alloc_mw(end->pd, IBV_MW_TYPE_2);
	struct ibv_send_wr *wr = prepare(end, IBV_WR_BIND_MW);

	NEED(mw);
	wr->num_sge = 0;
	wr->imm_data = 0;
	wr->bind_mw.mw = mw;
	wr->bind_mw.rkey = ibv_inc_rkey(mw->rkey);
	wr->bind_mw.bind_info = (struct ibv_mw_bind_info){ mr, (uintptr_t)end->buffer, MESSAGE_SIZE,
							   IBV_ACCESS_REMOTE_WRITE };

	int error = post(end);

	say(label, "%s", error ? error_name(error) : statuses(end, 1));
	return wr->bind_mw.rkey;
}

static void window(void)
{
	struct end *end = new_pair(IBV_QPT_RC), *owner = end->peer;
	struct ibv_mr *mr =
		register_again(owner, owner->pd, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	uint32_t key = bind_window("bind", owner, mr);

	prepare(end, IBV_WR_RDMA_WRITE)->wr.rdma.rkey = key;
	say_fate("write", end);
	NEED(!post_receive(owner, MESSAGE_SIZE));
	prepare(end, IBV_WR_SEND_WITH_INV)->invalidate_rkey = key;
	say_fate("invalidate", end);
	say_completion("invalidate_received", owner);
	prepare(end, IBV_WR_RDMA_WRITE)->wr.rdma.rkey = key;
	say_fate("write_afterwards", end);

	owner = new_pair(IBV_QPT_RC);
	mr = register_again(owner, owner->pd, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	bind_window("bind_again", owner, mr);
	say_whether("holds_its_mr", ibv_dereg_mr(mr) != 0);
	bind_window("mr_forbids", owner, owner->mr);
	say_made("type_unknown", ibv_alloc_mw(owner->pd, IBV_MW_TYPE_2 + 1));
}

const struct probe failure_probes[] = {
	{ "local", local, IB_TRANSPORT },     { "remote", remote, IB_TRANSPORT },
	{ "receive", receive, IB_TRANSPORT }, { "rnr", rnr, IB_TRANSPORT },
	{ "retry", retry, IB_TRANSPORT },     { "uc", unreliable, IB_TRANSPORT },
	{ "window", window, IB_TRANSPORT },   { 0 },
};
