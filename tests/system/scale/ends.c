#include "ends.h"

#include <arpa/inet.h>
#include <poll.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RESOLVE_MS = 10000, BACKLOG = 1024, RETRIES = 7 };

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = port,
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

uint16_t ends_open(struct ends *ends, uint32_t room)
{
	struct sockaddr_in address = loopback(0);
	const int completions = ends->brief ? 1 : (int)room * 2 * QUEUE_DEPTH;

	ends->room = room;
	must(ends->all = calloc(room, sizeof *ends->all));
	must(ends->channel = rdma_create_event_channel());
	must(!rdma_create_id(ends->channel, &ends->listener, NULL, RDMA_PS_TCP));
	must(!rdma_bind_addr(ends->listener, (struct sockaddr *)&address));
	must(!rdma_listen(ends->listener, BACKLOG));
	must(ends->listener->verbs);
	must(ends->pd = ibv_alloc_pd(ends->listener->verbs));
	must(ends->cq = ibv_create_cq(ends->listener->verbs, completions, NULL, NULL, 0));
	must(ends->mr = ibv_reg_mr(ends->pd, ends->all, room * sizeof *ends->all,
				   IBV_ACCESS_LOCAL_WRITE));
	return rdma_get_src_port(ends->listener);
}

static void destroy(struct ends *ends, struct end *end)
{
	must(!ibv_destroy_qp(end->id->qp));
	end->id->qp = NULL;
	must(!rdma_destroy_id(end->id));
	end->id = NULL;
	ends->closed++;
}

void ends_close(struct ends *ends)
{
	for (uint32_t i = 0; i < ends->count; i++)
		if (ends->all[i].id)
			destroy(ends, &ends->all[i]);
	must(!ibv_dereg_mr(ends->mr));
	must(!ibv_destroy_cq(ends->cq));
	must(!ibv_dealloc_pd(ends->pd));
	must(!rdma_destroy_id(ends->listener));
	rdma_destroy_event_channel(ends->channel);
	free(ends->all);
}

static struct end *new_end(struct ends *ends, uint64_t name)
{
	must(ends->count < ends->room);
	ends->all[ends->count].name = name;
	return &ends->all[ends->count++];
}

static void post_receive(struct ends *ends, struct end *end, int place)
{
	struct ibv_sge sge = { (uintptr_t)&end->inbox[place], sizeof(uint64_t), ends->mr->lkey };
	struct ibv_recv_wr wr = { end - ends->all, NULL, &sge, 1 }, *bad;

	must(!ibv_post_recv(end->id->qp, &wr, &bad));
}

static void post_word(struct ends *ends, struct end *end, uint64_t word)
{
	struct ibv_sge sge = { (uintptr_t)&word, sizeof word, 0 };
	struct ibv_send_wr *bad, wr = { .wr_id = end - ends->all,
					.sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_INLINE };

	must(!ibv_post_send(end->id->qp, &wr, &bad));
}

static void add_qp(struct ends *ends, struct end *end)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = ends->cq,
		.recv_cq = ends->cq,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, sizeof(uint64_t) },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = true,
	};

	must(!rdma_create_qp(end->id, ends->pd, &attr));
	for (int i = 0; i < QUEUE_DEPTH && !ends->brief; i++)
		post_receive(ends, end, i);
}

static struct rdma_conn_param *param_of(const struct end *end)
{
	static struct rdma_conn_param param = { .private_data_len = sizeof end->name,
						.retry_count = RETRIES,
						.rnr_retry_count = RETRIES };

	param.private_data = &end->name;
	return &param;
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, PATIENCE_MS) == 1;
}

/* A request comes with the end that has been made for it. */
static struct rdma_cm_event next_event(struct ends *ends)
{
	struct rdma_cm_event *event, copy;

	must(is_readable(ends->channel->fd));
	must(!rdma_get_cm_event(ends->channel, &event));
	copy = *event;
	if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		struct end *end = copy.id->context = new_end(ends, 0);

		must(copy.param.conn.private_data_len >= sizeof end->name);
		memcpy(&end->name, copy.param.conn.private_data, sizeof end->name);
		end->id = copy.id;
	}
	must(!rdma_ack_cm_event(event));
	return copy;
}

static void act_on_event(struct ends *ends)
{
	const struct rdma_cm_event event = next_event(ends);
	struct end *end = event.id->context;

	switch (event.event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		must(!rdma_resolve_route(end->id, RESOLVE_MS));
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		add_qp(ends, end);
		must(!rdma_connect(end->id, param_of(end)));
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		add_qp(ends, end);
		must(!rdma_accept(end->id, param_of(end)));
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		ends->established++;
		if (end->dialled && ends->brief)
			must(!rdma_disconnect(end->id));
		else
			ends->dialling -= end->dialled;
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		must(event.status == 0);
		if (!end->dialled)
			must(!rdma_disconnect(end->id));
		ends->dialling -= end->dialled && ends->brief;
		destroy(ends, end);
		break;
	default:
		errx(EXIT_FAILURE, "%s with status %d, after %u connections",
		     rdma_event_str(event.event), event.status, ends->established);
	}
}

void ends_dial(struct ends *ends, uint16_t port)
{
	struct sockaddr_in address = loopback(port);

	while (ends->dialling == AT_A_TIME)
		act_on_event(ends);

	struct end *end = new_end(ends, (uint64_t)getpid() << 32 | ends->count * QUEUE_DEPTH);

	end->dialled = true;
	ends->dialling++;
	must(!rdma_create_id(ends->channel, &end->id, end, RDMA_PS_TCP));
	must(!rdma_resolve_addr(end->id, NULL, (struct sockaddr *)&address, RESOLVE_MS));
}

void ends_await(struct ends *ends, const uint32_t *counter, uint32_t goal)
{
	while (*counter < goal)
		act_on_event(ends);
}

static struct ibv_wc next_completion(struct ends *ends, enum ibv_wc_status status)
{
	const time_t deadline = time(NULL) + PATIENCE_MS / 1000;
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(ends->cq, 1, &wc)) == 0)
		must(time(NULL) < deadline);
	must(count == 1);
	if (wc.status != status)
		errx(EXIT_FAILURE, "a completion has the status '%s'",
		     ibv_wc_status_str(wc.status));
	must(wc.wr_id < ends->count);
	return wc;
}

void ends_exchange(struct ends *ends)
{
	for (uint32_t i = 0; i < ends->count * QUEUE_DEPTH; i++) {
		struct end *end = &ends->all[i / QUEUE_DEPTH];

		post_word(ends, end, end->name + i % QUEUE_DEPTH);
	}
	for (uint32_t i = 0; i < ends->count * 2 * QUEUE_DEPTH; i++) {
		const struct ibv_wc wc = next_completion(ends, IBV_WC_SUCCESS);
		struct end *end = &ends->all[wc.wr_id];

		if (wc.opcode != IBV_WC_RECV)
			continue;
		must(end->received < QUEUE_DEPTH);
		must(end->inbox[end->received] == end->name + end->received);
		end->received++;
	}
	for (uint32_t i = 0; i < ends->count; i++)
		must(ends->all[i].received == QUEUE_DEPTH);
}

void ends_ping_pong(struct ends *ends, uint32_t rounds)
{
	const bool serves = !ends->all->dialled;

	for (uint32_t round = 0; round < rounds; round++) {
		struct ibv_wc wc;

		if (!serves)
			post_word(ends, ends->all, round);
		do
			wc = next_completion(ends, IBV_WC_SUCCESS);
		while (wc.opcode != IBV_WC_RECV);
		if (serves)
			post_word(ends, &ends->all[wc.wr_id], round);
		post_receive(ends, &ends->all[wc.wr_id], 0);
	}
}

void ends_hang_up(struct ends *ends)
{
	for (uint32_t i = 0; i < ends->count; i++)
		if (ends->all[i].dialled)
			must(!rdma_disconnect(ends->all[i].id));
	ends_await(ends, &ends->closed, ends->count);
}

void ends_expect_removal(struct ends *ends)
{
	struct ibv_async_event fatal;

	must(is_readable(ends->pd->context->async_fd));
	must(!ibv_get_async_event(ends->pd->context, &fatal));
	must(fatal.event_type == IBV_EVENT_DEVICE_FATAL);
	ibv_ack_async_event(&fatal);
	for (uint32_t i = 0; i < ends->count + 1; i++) /* one is the listener's */
		must(next_event(ends).event == RDMA_CM_EVENT_DEVICE_REMOVAL);
	for (uint32_t i = 0; i < ends->count * QUEUE_DEPTH; i++)
		must(ends->all[next_completion(ends, IBV_WC_WR_FLUSH_ERR).wr_id].received++ <
		     QUEUE_DEPTH);
}
