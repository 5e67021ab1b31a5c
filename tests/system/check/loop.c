#include "loop.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RESOLVE_MS = 60000, PLENTY = 64, WR_ID = 7 };

void must(bool succeeded, const char *what)
{
	if (!succeeded) {
		perror(what);
		exit(2);
	}
}

struct rdma_cm_event *take_event(struct rdma_event_channel *events, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	must(!rdma_get_cm_event(events, &event) && event->event == type, rdma_event_str(type));
	return event;
}

static void open_queues(struct end *end, int cqe, bool stamps)
{
	struct ibv_qp_init_attr pair = { .cap = { LOOP_DEPTH, LOOP_DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };

	must((end->channel = ibv_create_comp_channel(end->id->verbs)), "channel");

	struct ibv_cq_init_attr_ex stamped = { .cqe = PLENTY,
					       .channel = end->channel,
					       .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };

	end->cq = stamps ? ibv_cq_ex_to_cq(ibv_create_cq_ex(end->id->verbs, &stamped))
			 : ibv_create_cq(end->id->verbs, cqe ? cqe : PLENTY, NULL, end->channel, 0);
	must(end->cq, "CQ");
	pair.send_cq = pair.recv_cq = end->cq;
	must(!rdma_create_qp(end->id, NULL, &pair), "QP");
	end->memory =
		mmap(NULL, LOOP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	end->mr = ibv_reg_mr(end->id->pd, end->memory, LOOP_BYTES,
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
	must(end->mr, "MR");
}

void loop_open(struct loop *loop)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct rdma_conn_param param = { .responder_resources = 1,
					 .initiator_depth = 1,
					 .retry_count = 7,
					 .rnr_retry_count = loop->rnr_retry };
	struct end *a = &loop->a, *b = &loop->b;
	struct rdma_cm_id *listener;

	must((a->events = rdma_create_event_channel()) && (b->events = rdma_create_event_channel()),
	     "event channel");
	must(!rdma_create_id(b->events, &listener, NULL, RDMA_PS_TCP) &&
		     !rdma_bind_addr(listener, (struct sockaddr *)&address) &&
		     !rdma_listen(listener, 1),
	     "listen");
	address.sin_port = rdma_get_src_port(listener);
	must(!rdma_create_id(a->events, &a->id, NULL, RDMA_PS_TCP) &&
		     !rdma_resolve_addr(a->id, NULL, (struct sockaddr *)&address, RESOLVE_MS),
	     "resolve");
	rdma_ack_cm_event(take_event(a->events, RDMA_CM_EVENT_ADDR_RESOLVED));
	must(!rdma_resolve_route(a->id, RESOLVE_MS), "route");
	rdma_ack_cm_event(take_event(a->events, RDMA_CM_EVENT_ROUTE_RESOLVED));
	open_queues(a, 0, false);
	must(!rdma_connect(a->id, &param), "connect");

	struct rdma_cm_event *request = take_event(b->events, RDMA_CM_EVENT_CONNECT_REQUEST);

	b->id = request->id;
	rdma_ack_cm_event(request);
	open_queues(b, loop->b_cqe, loop->b_stamps);
	must(!rdma_accept(b->id, &param), "accept");
	rdma_ack_cm_event(take_event(a->events, RDMA_CM_EVENT_ESTABLISHED));
	rdma_ack_cm_event(take_event(b->events, RDMA_CM_EVENT_ESTABLISHED));
	rdma_destroy_id(listener);
}

static void close_end(struct end *end)
{
	rdma_destroy_qp(end->id);
	must(!ibv_dereg_mr(end->mr) && !ibv_destroy_cq(end->cq) &&
		     !ibv_destroy_comp_channel(end->channel) && !rdma_destroy_id(end->id),
	     "destroy");
	munmap(end->memory, LOOP_BYTES);
	rdma_destroy_event_channel(end->events);
}

void loop_close(struct loop *loop)
{
	close_end(&loop->a);
	close_end(&loop->b);
}

void post_receive(struct end *end, uint64_t wr_id, uint32_t offset, uint32_t length)
{
	must(!rdma_post_recv(end->id, (void *)(uintptr_t)wr_id, end->memory + offset, length,
			     end->mr),
	     "post a receive");
}

int post(struct end *end, const struct end *peer, enum ibv_wr_opcode opcode, uint32_t length,
	 uint32_t offset, unsigned flags)
{
	struct ibv_sge sge = { (uintptr_t)end->memory, length, end->mr->lkey };
	struct ibv_send_wr *bad,
		wr = { .wr_id = WR_ID,
		       .sg_list = &sge,
		       .num_sge = 1,
		       .opcode = opcode,
		       .send_flags = flags,
		       .wr.rdma = { (uintptr_t)peer->memory + offset, peer->mr->rkey } };

	return ibv_post_send(end->id->qp, &wr, &bad);
}

struct ibv_wc await_completion(struct end *end)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(end->cq, 1, &wc) == 0)
		continue;
	return wc;
}

void await_failure(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	while (!ibv_query_qp(end->id->qp, &attr, IBV_QP_STATE, &init) &&
	       attr.qp_state != IBV_QPS_ERR)
		usleep(1000);
}
