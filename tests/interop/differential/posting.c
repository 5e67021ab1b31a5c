/* Work requests that are refused or that succeed, their completions, and notification. */
#include "end.h"

static void refuse(void)
{
	enum { MANY = 64 };
	struct end *end = new_pair(IBV_QPT_RC);
	struct ibv_sge sges[MANY] = { 0 };
	struct ibv_recv_wr receive = { .sg_list = sges }, *bad_receive = NULL;
	struct ibv_send_wr first = *prepare(end, IBV_WR_RDMA_WRITE), *bad = NULL;

	NEED(end->attr.cap.max_send_sge < MANY && end->attr.cap.max_recv_sge < MANY);
	end->wr.sg_list = sges;
	end->wr.num_sge = (int)end->attr.cap.max_send_sge + 1;
	first.next = &end->wr;
	say_error("send_sges", ibv_post_send(end->qp, &first, &bad));
	say_whether("names_the_second", bad == &end->wr);
	say_statuses("runs_the_first", end, 1);

	receive.num_sge = (int)end->attr.cap.max_recv_sge + 1;
	say_error("receive_sges", ibv_post_recv(end->qp, &receive, &bad_receive));
	say_whether("names_the_receive", bad_receive == &receive);

	prepare(end, IBV_WR_RDMA_WRITE)->send_flags |= IBV_SEND_INLINE;
	end->sge.length = end->attr.cap.max_inline_data + 1;
	say_error("inline_too_long", post(end));
	say("state", "%s", state_name(state_of(end)));
}

static void full(void)
{
	struct end *end = new_pair(IBV_QPT_RC);
	uint32_t count = 0;
	int error;

	while (!(error = post_receive(end, MESSAGE_SIZE)))
		count++;
	say_error("receive_queue", error);
	say_whether("receives_as_promised", count == end->attr.cap.max_recv_wr);
	prepare(end, IBV_WR_SEND);
	for (count = 0; !(error = post(end));)
		count++;
	say_error("send_queue", error);
	say_whether("sends_as_promised", count == end->attr.cap.max_send_wr);

	end = new_pair(IBV_QPT_RC);
	prepare(end, IBV_WR_RDMA_WRITE)->send_flags = 0;
	for (count = 0; count < end->attr.cap.max_send_wr; count++)
		NEED(!post(end));
	/* The peer answers in order, so by now it has acknowledged the writes. */
	say_statuses("unsignalled", end, 0);
	send_message(end->peer, 0);
	await_success(end->peer);
	say_error("after_unsignalled", post(end));
}

static const struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
	bool takes_receive;
} operations[] = {
	{ "send", IBV_WR_SEND, true },
	{ "send_imm", IBV_WR_SEND_WITH_IMM, true },
	{ "write", IBV_WR_RDMA_WRITE, false },
	{ "write_imm", IBV_WR_RDMA_WRITE_WITH_IMM, true },
	{ "read", IBV_WR_RDMA_READ, false },
	{ "swap", IBV_WR_ATOMIC_CMP_AND_SWP, false },
	{ "add", IBV_WR_ATOMIC_FETCH_AND_ADD, false },
};

static void say_outcome(const char *label, struct end *end, bool takes_receive)
{
	NEED(!post_receive(end->peer, BUFFER_SIZE));

	int error = post(end);

	if (error) {
		say_error(label, error);
		return;
	}
	say_completion(label, end);
	if (takes_receive)
		say_completion(text("%s_received", label), end->peer);
}

static void complete(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		const struct operation *operation = &operations[i];
		struct end *end = new_pair(IBV_QPT_RC);

		prepare(end, operation->opcode);
		say_outcome(operation->name, end, operation->takes_receive);
		if (end->sge.length != MESSAGE_SIZE)
			continue;
		/* With no bytes to move, no key is looked at. */
		prepare(end, operation->opcode)->num_sge = 0;
		end->wr.wr.rdma.rkey = 0;
		say_outcome(text("empty_%s", operation->name), end, operation->takes_receive);
	}
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		struct end *end = new_pair(IBV_QPT_UC);

		prepare(end, operations[i].opcode);
		if (operations[i].opcode < IBV_WR_RDMA_READ)
			say_outcome(text("uc_%s", operations[i].name), end,
				    operations[i].takes_receive);
	}
}

/* A request that a device may refuse when it is posted or when it is run. */
static void say_refusal(const char *label, struct end *end)
{
	int error = post(end);

	say(label, "%s", error ? error_name(error) : statuses(end, 1));
}

static void unfit(void)
{
	struct end *end = new_pair(IBV_QPT_UC);

	prepare(end, IBV_WR_RDMA_READ);
	say_refusal("uc_read", end);
	prepare(end = new_pair(IBV_QPT_UC), IBV_WR_ATOMIC_FETCH_AND_ADD);
	say_refusal("uc_atomic", end);
	prepare(end = new_pair(IBV_QPT_UD), IBV_WR_RDMA_WRITE);
	say_refusal("ud_write", end);
	prepare(end = new_pair(IBV_QPT_RC), IBV_WR_TSO);
	say_refusal("rc_tso", end);
	prepare(end = new_pair(IBV_QPT_RC), IBV_WR_ATOMIC_FETCH_AND_ADD);
	end->sge.length /= 2;
	say_refusal("short_atomic", end);
	prepare(end = new_pair(IBV_QPT_RC), IBV_WR_RDMA_WRITE)->send_flags |= IBV_SEND_INLINE;
	end->sge.lkey = 0;
	say_refusal("inline_without_key", end);
}

static void say_woken(const char *label, const struct end *end, int timeout_ms)
{
	struct ibv_cq *cq;
	void *cookie;
	int count = 0;

	for (; is_readable(end->channel->fd, count ? QUIET_MS : timeout_ms); count++) {
		NEED(!ibv_get_cq_event(end->channel, &cq, &cookie) && cq == end->cq);
		ibv_ack_cq_events(cq, 1);
	}
	say(label, "%d", count);
}

static void deliver(struct end *end, unsigned flags)
{
	send_message(end, flags);
	await_success(end);
}

static void notify(void)
{
	struct end *end = new_pair(IBV_QPT_RC), *peer = end->peer;

	deliver(end, IBV_SEND_SOLICITED);
	say_woken("not_armed", peer, QUIET_MS);
	NEED(!ibv_req_notify_cq(peer->cq, 0));
	say_woken("armed_late", peer, QUIET_MS);
	deliver(end, 0);
	deliver(end, 0);
	say_woken("for_two_completions", peer, PATIENCE_MS);
	NEED(!ibv_req_notify_cq(peer->cq, 1));
	deliver(end, 0);
	say_woken("unsolicited", peer, QUIET_MS);
	deliver(end, IBV_SEND_SOLICITED);
	say_woken("solicited", peer, PATIENCE_MS);
	NEED(!ibv_req_notify_cq(peer->cq, 0) && !ibv_req_notify_cq(peer->cq, 1));
	deliver(end, 0);
	say_woken("armed_for_all_first", peer, PATIENCE_MS);
	say_error("shrink_below_contents", ibv_resize_cq(peer->cq, 1));
	NEED(!ibv_req_notify_cq(peer->cq, 1) && !post_receive(peer, MESSAGE_SIZE));
	NEED(!modify(peer, IBV_QPS_ERR, 0));
	say_woken("error_is_solicited", peer, 10 * QUIET_MS);
}

/* The completion comes between a poll that found nothing and the arming. */
static void arm(void)
{
	struct end *end = new_pair(IBV_QPT_RC), *peer = end->peer;

	NEED(ibv_poll_cq(peer->cq, 1, &(struct ibv_wc){ 0 }) == 0);
	deliver(end, 0);
	NEED(!ibv_req_notify_cq(peer->cq, 0));
	say_woken("after_a_poll", peer, QUIET_MS);
}

static void leftovers(void)
{
	struct end *end = new_pair(IBV_QPT_RC);

	deliver(end, 0);
	NEED(!modify(end->peer, IBV_QPS_RESET, 0));
	say_statuses("after_reset", end->peer, 0);
	deliver(end = new_pair(IBV_QPT_RC), 0);
	NEED(!ibv_destroy_qp(end->peer->qp));
	say_statuses("after_destroy", end->peer, 0);
}

static void overflow(void)
{
	struct end *end = new_bare_end();

	NEED(!ibv_resize_cq(end->cq, 1) && end->cq->cqe < DEPTH);
	add_qp(end, qp_recipe(end, IBV_QPT_RC));
	introduce(end, new_end(IBV_QPT_RC));
	start_pair(end);
	for (int i = 0; i <= end->cq->cqe; i++)
		send_message(end->peer, 0);
	NEED(is_readable(subject.context->async_fd, PATIENCE_MS));
	say_events("events");
	say("state", "%s", state_name(state_of(end)));
}

static void srq(void)
{
	struct end *end = new_bare_end();
	struct ibv_qp_init_attr recipe = qp_recipe(end, IBV_QPT_RC);
	struct ibv_srq_init_attr size = { .attr = { DEPTH, 1, 0 } };
	struct ibv_srq_attr attr = { .srq_limit = 2 };

	NEED(recipe.srq = ibv_create_srq(end->pd, &size));
	add_qp(end, recipe);
	introduce(end, new_end(IBV_QPT_RC));
	start_pair(end);
	NEED(!post_receive(end, BUFFER_SIZE) && !post_receive(end, BUFFER_SIZE));
	NEED(!ibv_modify_srq(recipe.srq, &attr, IBV_SRQ_LIMIT));
	deliver(end->peer, 0);
	say_events("at_the_limit");
	NEED(!post(end->peer));
	await_success(end->peer);
	say_events("below_the_limit");
	NEED(!ibv_query_srq(recipe.srq, &attr));
	say("limit_afterwards", "%u", attr.srq_limit);
	say_statuses("received", end, 2);
	NEED(!modify(end, IBV_QPS_ERR, 0));
	say_statuses("flushed", end, 0);
	say_events("qp_in_error");
}

const struct probe posting_probes[] = {
	{ "refuse", refuse, IB_TRANSPORT },
	{ "full", full, IB_TRANSPORT },
	{ "complete", complete, IB_TRANSPORT },
	{ "unfit", unfit, IB_TRANSPORT },
	{ "notify", notify, ANY_TRANSPORT },
	{ "arm", arm, IB_TRANSPORT },
	{ "leftovers", leftovers, IB_TRANSPORT },
	{ "overflow", overflow, IB_TRANSPORT },
	{ "srq", srq, IB_TRANSPORT },
	{ 0 },
};
