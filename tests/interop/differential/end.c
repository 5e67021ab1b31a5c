#include "end.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

#include "id.h"

enum { CQ_SIZE = 255, INLINE_SIZE = 64, SGES = 2, READS = 4, RETRY_FOR_EVER = 7, IMMEDIATE = 42 };
enum { TIMEOUT_1_S = 18, RNR_TIMER_1_MS = 13 };

#define NAME(prefix, name) [prefix##name] = #name
#define LOOK_UP(names, value)                                                                      \
	((size_t)(value) < ARRAY_SIZE(names) && (names)[value] ? (names)[value] : text("%d", value))

const char *state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return LOOK_UP(names, state);
}

const char *type_name(enum ibv_qp_type type)
{
	return type == IBV_QPT_RC ? "rc" : type == IBV_QPT_UC ? "uc" : "ud";
}

const char *status_name(enum ibv_wc_status status)
{
	static const char *const names[] = {
		NAME(IBV_WC_, SUCCESS),	       NAME(IBV_WC_, LOC_LEN_ERR),
		NAME(IBV_WC_, LOC_QP_OP_ERR),  NAME(IBV_WC_, LOC_PROT_ERR),
		NAME(IBV_WC_, WR_FLUSH_ERR),   NAME(IBV_WC_, MW_BIND_ERR),
		NAME(IBV_WC_, LOC_ACCESS_ERR), NAME(IBV_WC_, REM_INV_REQ_ERR),
		NAME(IBV_WC_, REM_ACCESS_ERR), NAME(IBV_WC_, REM_OP_ERR),
		NAME(IBV_WC_, RETRY_EXC_ERR),  NAME(IBV_WC_, RNR_RETRY_EXC_ERR),
	};

	return LOOK_UP(names, status);
}

static const char *event_name(enum ibv_event_type type)
{
	static const char *const names[] = {
		NAME(IBV_EVENT_, CQ_ERR),
		NAME(IBV_EVENT_, QP_FATAL),
		NAME(IBV_EVENT_, QP_REQ_ERR),
		NAME(IBV_EVENT_, QP_ACCESS_ERR),
		NAME(IBV_EVENT_, COMM_EST),
		NAME(IBV_EVENT_, SQ_DRAINED),
		NAME(IBV_EVENT_, SRQ_LIMIT_REACHED),
		NAME(IBV_EVENT_, QP_LAST_WQE_REACHED),
	};

	return LOOK_UP(names, type);
}

struct end *new_bare_end(void)
{
	struct end *end = calloc(1, sizeof(*end));

	NEED(end && (end->buffer = calloc(1, BUFFER_SIZE)));
	NEED(end->pd = ibv_alloc_pd(subject.context));
	NEED(end->channel = ibv_create_comp_channel(subject.context));
	NEED(end->cq = ibv_create_cq(subject.context, CQ_SIZE, NULL, end->channel, 0));
	NEED(end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE, FULL_ACCESS));
	end->attr = (struct ibv_qp_attr){
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.ah_attr = subject.path_to_self,
		.path_mtu = IBV_MTU_1024,
		.max_rd_atomic = READS,
		.max_dest_rd_atomic = READS,
		.min_rnr_timer = RNR_TIMER_1_MS,
		.timeout = TIMEOUT_1_S,
		.retry_cnt = RETRY_FOR_EVER,
		.rnr_retry = RETRY_FOR_EVER,
	};
	return end;
}

struct ibv_qp_init_attr qp_recipe(const struct end *end, enum ibv_qp_type type)
{
	return (struct ibv_qp_init_attr){ .send_cq = end->cq,
					  .recv_cq = end->cq,
					  .cap = { DEPTH, DEPTH, SGES, SGES, INLINE_SIZE },
					  .qp_type = type };
}

void introduce(struct end *one, struct end *other)
{
	one->peer = other;
	other->peer = one;
	one->attr.dest_qp_num = other->qp->qp_num;
	other->attr.dest_qp_num = one->qp->qp_num;
}

void add_qp(struct end *end, struct ibv_qp_init_attr recipe)
{
	NEED(end->qp = ibv_create_qp(end->pd, &recipe));
	end->attr.cap = recipe.cap;
	introduce(end, end);
}

struct end *new_end(enum ibv_qp_type type)
{
	struct end *end = new_bare_end();

	add_qp(end, qp_recipe(end, type));
	return end;
}

struct end *new_idle_pair(enum ibv_qp_type type)
{
	struct end *end = new_end(type);

	introduce(end, new_end(type));
	return end;
}

static void connect_pair(struct end *client, struct end *server)
{
	struct rdma_conn_param param = { .responder_resources = READS, .initiator_depth = READS };
	struct rdma_cm_id *listener = new_listener(RDMA_PS_TCP);

	client->id = new_client(RDMA_PS_TCP, rdma_get_src_port(listener));
	param.qp_num = client->qp->qp_num;
	NEED(!rdma_connect(client->id, &param));
	server->id = await_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST)->id;
	param.qp_num = server->qp->qp_num;
	NEED(!rdma_accept(server->id, &param));
	await_event(client->id, RDMA_CM_EVENT_ESTABLISHED);
	await_event(server->id, RDMA_CM_EVENT_ESTABLISHED);
}

void await_disconnection(const struct end *end)
{
	await_event(end->id, RDMA_CM_EVENT_DISCONNECTED);
}

void start_pair(struct end *end)
{
	if (subject_is_iwarp()) {
		connect_pair(end, end->peer);
		return;
	}
	advance(end, IBV_QPS_RTS);
	advance(end->peer, IBV_QPS_RTS);
}

struct end *new_pair(enum ibv_qp_type type)
{
	struct end *end = new_idle_pair(type);

	start_pair(end);
	return end;
}

int required_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
	const int path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	const int responding = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int requesting =
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	bool reliable = type == IBV_QPT_RC, datagram = type == IBV_QPT_UD;

	if (state == IBV_QPS_INIT)
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	if (state == IBV_QPS_RTR)
		return (datagram ? 0 : path) | (reliable ? responding : 0);
	return state == IBV_QPS_RTS ? IBV_QP_SQ_PSN | (reliable ? requesting : 0) : 0;
}

static struct ibv_qp_attr attributes_of(const struct end *end)
{
	struct ibv_qp_attr attr;

	NEED(!ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 }));
	return attr;
}

int modify(struct end *end, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = end->attr;

	attr.qp_state = state;

	int error = ibv_modify_qp(end->qp, &attr, mask | IBV_QP_STATE);

	/* rxe drains even an empty queue in the background, and until then refuses most changes. */
	while (!error && state == IBV_QPS_SQD && attributes_of(end).sq_draining)
		usleep(1000);
	return error;
}

void advance(struct end *end, enum ibv_qp_state state)
{
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= MIN_OF(state, IBV_QPS_RTS); next++)
		NEED(!modify(end, next, required_mask(end->qp->qp_type, next)));
	if (state > IBV_QPS_RTS)
		NEED(!modify(end, state, 0));
}

enum ibv_qp_state state_of(const struct end *end)
{
	return attributes_of(end).qp_state;
}

struct ibv_send_wr *prepare(struct end *end, enum ibv_wr_opcode opcode)
{
	bool atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
	const struct end *peer = end->peer;
	struct ibv_send_wr *wr = &end->wr;

	end->sge = (struct ibv_sge){ (uintptr_t)end->buffer,
				     atomic ? sizeof(uint64_t) : MESSAGE_SIZE, end->mr->lkey };
	*wr = (struct ibv_send_wr){ .sg_list = &end->sge,
				    .num_sge = 1,
				    .opcode = opcode,
				    .send_flags = IBV_SEND_SIGNALED,
				    .imm_data = htonl(IMMEDIATE) };
	if (end->qp->qp_type == IBV_QPT_UD) {
		NEED(wr->wr.ud.ah = ibv_create_ah(end->pd, &end->attr.ah_attr));
		wr->wr.ud.remote_qpn = peer->qp->qp_num;
		wr->wr.ud.remote_qkey = QKEY;
	} else if (atomic) {
		wr->wr.atomic.remote_addr = (uintptr_t)peer->buffer;
		wr->wr.atomic.rkey = peer->mr->rkey;
	} else {
		wr->wr.rdma.remote_addr = (uintptr_t)peer->buffer;
		wr->wr.rdma.rkey = peer->mr->rkey;
	}
	return wr;
}

int post(struct end *end)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(end->qp, &end->wr, &bad);
}

int post_receive(struct end *end, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer, length, end->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	return end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad)
			    : ibv_post_recv(end->qp, &wr, &bad);
}

void send_message(struct end *end, unsigned flags)
{
	NEED(!post_receive(end->peer, BUFFER_SIZE));
	prepare(end, IBV_WR_SEND)->send_flags |= flags;
	NEED(!post(end));
}

bool next_completion(struct ibv_cq *cq, struct ibv_wc *wc, int timeout_ms)
{
	enum { STEP_MS = 5 };

	for (;; timeout_ms -= STEP_MS) {
		int count = ibv_poll_cq(cq, 1, wc);

		if (count || timeout_ms <= 0)
			return count > 0;
		usleep(STEP_MS * 1000);
	}
}

void await_success(const struct end *end)
{
	struct ibv_wc wc;

	NEED(next_completion(end->cq, &wc, PATIENCE_MS) && wc.status == IBV_WC_SUCCESS);
}

const char *statuses(const struct end *end, int awaited)
{
	const char *list = NULL;
	struct ibv_wc wc;

	while (next_completion(end->cq, &wc, awaited-- > 0 ? PATIENCE_MS : QUIET_MS))
		append(&list, status_name(wc.status));
	return or_none(list);
}

void say_statuses(const char *label, const struct end *end, int awaited)
{
	say(label, "%s", statuses(end, awaited));
}

void say_completion(const char *label, const struct end *end)
{
	struct ibv_wc wc;

	NEED(next_completion(end->cq, &wc, PATIENCE_MS) && wc.qp_num == end->qp->qp_num);

	const char *list = status_name(wc.status);

	if (wc.status == IBV_WC_SUCCESS) {
		append(&list, text("opcode %d", wc.opcode));
		if (wc.opcode != IBV_WC_SEND && wc.opcode != IBV_WC_RDMA_WRITE)
			append(&list, text("length %u", wc.byte_len));
		if ((wc.opcode & IBV_WC_RECV) && (wc.wc_flags & IBV_WC_WITH_IMM))
			append(&list, text("immediate %u", ntohl(wc.imm_data)));
		if (wc.wc_flags & IBV_WC_WITH_INV)
			append(&list, "invalidated");
		if (end->qp->qp_type == IBV_QPT_UD && (wc.wc_flags & IBV_WC_GRH))
			append(&list, "GRH");
	}
	say(label, "%s", list);
}

void say_events(const char *label)
{
	const char *list = NULL;
	struct ibv_async_event event;

	while (is_readable(subject.context->async_fd, QUIET_MS)) {
		NEED(!ibv_get_async_event(subject.context, &event));
		append(&list, event_name(event.event_type));
		ibv_ack_async_event(&event);
	}
	say(label, "%s", or_none(list));
}
