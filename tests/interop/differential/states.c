/* The states of a QP: which steps exist, with which attributes, and what each state permits. */
#include "end.h"

static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
/* SQE is left out: a program cannot put a QP there. */
static const enum ibv_qp_state states[] = { IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR,
					    IBV_QPS_RTS,   IBV_QPS_SQD,	 IBV_QPS_ERR };

static void restart_in(struct end *end, enum ibv_qp_state state)
{
	NEED(!modify(end, IBV_QPS_RESET, 0));
	advance(end, state);
	end->attr.cur_qp_state = state;
}

static int try_step(struct end *end, enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
	restart_in(end, from);
	return modify(end, to, mask);
}

static int usual_mask(const struct end *end, enum ibv_qp_state from, enum ibv_qp_state to)
{
	return to == from + 1 ? required_mask(end->qp->qp_type, to) : 0;
}

static void steps(void)
{
	for (size_t t = 0; t < ARRAY_SIZE(types); t++) {
		struct end *end = new_end(types[t]);

		for (size_t s = 0; s < ARRAY_SIZE(states); s++) {
			enum ibv_qp_state from = states[s];
			const char *list = NULL;

			for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_UNKNOWN; to++) {
				int error = try_step(end, from, to, usual_mask(end, from, to));

				if (error != EINVAL)
					append(&list, error ? error_name(error) : state_name(to));
			}
			say(text("%s_from_%s", type_name(types[t]), state_name(from)), "%s",
			    or_none(list));
		}
	}
}

/* Adds or removes each attribute in turn. */
static void say_attributes(struct end *end, enum ibv_qp_state from, enum ibv_qp_state to)
{
	int usual = usual_mask(end, from, to), required = 0, optional = 0;

	for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
		if (bit == IBV_QP_ALT_PATH)
			continue;
		if (try_step(end, from, to, usual ^ bit))
			required |= usual & bit;
		else
			optional |= bit;
	}
	say(text("%s_%s_to_%s", type_name(end->qp->qp_type), state_name(from), state_name(to)),
	    "needs %#x, takes %#x", required, optional);
}

static void masks(void)
{
	static const enum ibv_qp_state moves[][2] = {
		{ IBV_QPS_RESET, IBV_QPS_INIT }, { IBV_QPS_INIT, IBV_QPS_INIT },
		{ IBV_QPS_INIT, IBV_QPS_RTR },	 { IBV_QPS_RTR, IBV_QPS_RTS },
		{ IBV_QPS_RTS, IBV_QPS_RTS },	 { IBV_QPS_RTS, IBV_QPS_SQD },
		{ IBV_QPS_SQD, IBV_QPS_SQD },	 { IBV_QPS_SQD, IBV_QPS_RTS },
		{ IBV_QPS_RTS, IBV_QPS_ERR },	 { IBV_QPS_RTS, IBV_QPS_RESET },
	};

	for (size_t t = 0; t < ARRAY_SIZE(types); t++) {
		struct end *end = new_end(types[t]);

		for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
			say_attributes(end, moves[i][0], moves[i][1]);
	}
}

/* Takes the step into `state` with one field changed. */
#define TRY_VALUE(label, state, field, value, extra_mask)                                          \
	do {                                                                                       \
		struct ibv_qp_attr good = end->attr;                                               \
                                                                                                   \
		restart_in(end, (state)-1);                                                        \
		end->attr.field = (value);                                                         \
		say_error(label,                                                                   \
			  modify(end, state, required_mask(IBV_QPT_RC, state) | (extra_mask)));    \
		end->attr = good;                                                                  \
	} while (0)

static void values(void)
{
	struct end *end = new_end(IBV_QPT_RC);

	end->attr.alt_ah_attr = subject.path_to_self;
	TRY_VALUE("port_0", IBV_QPS_INIT, port_num, 0, 0);
	TRY_VALUE("port_2", IBV_QPS_INIT, port_num, PORT + 1, 0);
	TRY_VALUE("pkey_past_table", IBV_QPS_INIT, pkey_index, subject.port.pkey_tbl_len, 0);
	TRY_VALUE("access_local_write", IBV_QPS_INIT, qp_access_flags, FULL_ACCESS, 0);
	TRY_VALUE("access_unknown", IBV_QPS_INIT, qp_access_flags, 1 << 15, 0);
	TRY_VALUE("mtu_0", IBV_QPS_RTR, path_mtu, 0, 0);
	TRY_VALUE("mtu_past_4096", IBV_QPS_RTR, path_mtu, IBV_MTU_4096 + 1, 0);
	TRY_VALUE("mtu_past_active", IBV_QPS_RTR, path_mtu, subject.port.active_mtu + 1, 0);
	TRY_VALUE("no_grh", IBV_QPS_RTR, ah_attr.is_global, 0, 0);
	TRY_VALUE("path_port_2", IBV_QPS_RTR, ah_attr.port_num, PORT + 1, 0);
	TRY_VALUE("source_unused", IBV_QPS_RTR, ah_attr.grh.sgid_index,
		  MIN_OF(subject.port.gid_tbl_len - 1, UINT8_MAX), 0);
	TRY_VALUE("qpn_25_bits", IBV_QPS_RTR, dest_qp_num, 1 << 24, 0);
	TRY_VALUE("rq_psn_32_bits", IBV_QPS_RTR, rq_psn, UINT32_MAX, 0);
	TRY_VALUE("rnr_timer_32", IBV_QPS_RTR, min_rnr_timer, 32, 0);
	TRY_VALUE("dest_reads_past_limit", IBV_QPS_RTR, max_dest_rd_atomic,
		  subject.limits.max_qp_rd_atom + 1, 0);
	TRY_VALUE("alternate_path", IBV_QPS_RTR, alt_port_num, PORT, IBV_QP_ALT_PATH);
	TRY_VALUE("sq_psn_32_bits", IBV_QPS_RTS, sq_psn, UINT32_MAX, 0);
	TRY_VALUE("timeout_32", IBV_QPS_RTS, timeout, 32, 0);
	TRY_VALUE("retry_8", IBV_QPS_RTS, retry_cnt, 8, 0);
	TRY_VALUE("rnr_retry_8", IBV_QPS_RTS, rnr_retry, 8, 0);
	TRY_VALUE("reads_past_limit", IBV_QPS_RTS, max_rd_atomic,
		  subject.limits.max_qp_init_rd_atom + 1, 0);
	say("state_after_refusal", "%s", state_name(state_of(end)));
	TRY_VALUE("current_state_wrong", IBV_QPS_RTS, cur_qp_state, IBV_QPS_INIT, IBV_QP_CUR_STATE);
}

static void query(void)
{
	struct end *end = new_idle_pair(IBV_QPT_RC);
	struct ibv_qp_init_attr recipe;
	struct ibv_qp_attr is;

	end->attr.sq_psn = end->attr.rq_psn = UINT32_MAX;
	advance(end, IBV_QPS_RTS);
	NEED(!ibv_query_qp(end->qp, &is, 2 * IBV_QP_DEST_QPN - 1, &recipe));
	say("psns", "%#x %#x", is.sq_psn, is.rq_psn);
	say("timers", "%d %d, retries %d %d", is.timeout, is.min_rnr_timer, is.retry_cnt,
	    is.rnr_retry);
	say("reads", "%d %d", is.max_rd_atomic, is.max_dest_rd_atomic);
	say("path", "port %d mtu %d access %#x hops %d", is.port_num, is.path_mtu,
	    is.qp_access_flags, is.ah_attr.grh.hop_limit);
	say("recipe", "type %d, signal all %d", recipe.qp_type, recipe.sq_sig_all);
	say_whether("peer", is.dest_qp_num == end->peer->qp->qp_num);
	say_whether("capacities", memcmp(&is.cap, &end->attr.cap, sizeof(is.cap)) == 0);
}

static void post_in(void)
{
	for (size_t s = 0; s < ARRAY_SIZE(states); s++) {
		struct end *end = new_idle_pair(IBV_QPT_RC);
		const char *state = state_name(states[s]);

		advance(end->peer, IBV_QPS_RTS);
		advance(end, states[s]);
		/* A device may still be at work on the change of state. */
		NEED(!next_completion(end->cq, &(struct ibv_wc){ 0 }, QUIET_MS));
		say_error(text("%s_receive", state), post_receive(end, MESSAGE_SIZE));
		prepare(end, IBV_WR_RDMA_WRITE);
		say_error(text("%s_send", state), post(end));
		say_statuses(text("%s_completes", state), end,
			     2 * (states[s] == IBV_QPS_ERR) + (states[s] == IBV_QPS_RTS));
	}
}

static void drain(void)
{
	struct end *end = new_pair(IBV_QPT_RC);

	end->attr.en_sqd_async_notify = 1;
	say_error("enter", modify(end, IBV_QPS_SQD, IBV_QP_EN_SQD_ASYNC_NOTIFY));
	say_events("events");
	send_message(end->peer, 0);
	say_statuses("still_receives", end, 1);
	send_message(end, 0);
	say_statuses("holds_sends", end, 0);
	say_error("leave", modify(end, IBV_QPS_RTS, 0));
	say_statuses("then_sends", end, 1);
}

static void ready_to_receive(void)
{
	struct end *end = new_idle_pair(IBV_QPT_RC);

	advance(end, IBV_QPS_RTS);
	advance(end->peer, IBV_QPS_RTR);
	send_message(end, 0);
	say_statuses("sender", end, 1);
	say_statuses("receiver", end->peer, 1);
	say_events("events");
}

/* Two sends that wait for a receive at the peer, the second unsignalled, and one receive. */
static struct end *new_pair_with_work(void)
{
	struct end *end = new_pair(IBV_QPT_RC);

	prepare(end, IBV_WR_SEND);
	NEED(!post(end));
	end->wr.send_flags = 0;
	NEED(!post(end) && !post_receive(end, MESSAGE_SIZE));
	return end;
}

static void flush(void)
{
	struct end *end = new_pair_with_work();

	NEED(!modify(end, IBV_QPS_ERR, 0));
	say_statuses("by_error", end, 3);
	say("peer_state", "%s", state_name(state_of(end->peer)));
	say_events("events");

	end = new_pair_with_work();
	NEED(!modify(end, IBV_QPS_RESET, 0));
	say_statuses("by_reset", end, 0);
	NEED(!modify(end->peer, IBV_QPS_RESET, 0));
	start_pair(end);
	send_message(end, 0);
	say_statuses("reused", end, 1);

	end = new_pair_with_work();
	NEED(!ibv_destroy_qp(end->qp));
	say_statuses("by_destroy", end, 0);
}

const struct probe state_probes[] = {
	{ "steps", steps, IB_TRANSPORT },
	{ "masks", masks, IB_TRANSPORT },
	{ "values", values, IB_TRANSPORT },
	{ "query", query, IB_TRANSPORT },
	{ "post_in", post_in, IB_TRANSPORT },
	{ "drain", drain, IB_TRANSPORT },
	{ "rtr", ready_to_receive, IB_TRANSPORT },
	{ "flush", flush, IB_TRANSPORT },
	{ 0 },
};
