/* timing order|fill|datagram|unpolled|receives|stamped-receives: prints what a program can see of
 * an adapter's timing. */
#include <stdio.h>
#include <string.h>

#include "loop.h"

enum { QPS = 8 };

/* Each QP takes a ticket from one counter. */
static void order(void)
{
	static struct loop loops[QPS];
	const struct end *counter = &loops[0].b;

	for (int i = 0; i < QPS; i++)
		loop_open(&loops[i]);
	for (int i = 0; i < QPS; i++) {
		struct end *end = &loops[i].a;
		struct ibv_sge ticket = { (uintptr_t)end->memory, sizeof(uint64_t), end->mr->lkey };
		struct ibv_send_wr *bad, wr = { .sg_list = &ticket,
						.num_sge = 1,
						.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
						.send_flags = IBV_SEND_SIGNALED,
						.wr.atomic = { (uintptr_t)counter->memory, 1, 0,
							       counter->mr->rkey } };

		must(!ibv_post_send(end->id->qp, &wr, &bad), "post");
	}
	for (int i = 0; i < QPS; i++) {
		must(!await_completion(&loops[i].a).status, "fetch and add");
		printf("%d", (int)*(uint64_t *)loops[i].a.memory);
	}
	putchar('\n');
}

/* The read that follows a send shows that the send has arrived. */
static void fill(void)
{
	struct loop loop = { 0 };

	loop_open(&loop);
	loop.a.memory[0] = 'x';
	loop.b.memory[0] = '-';
	post_receive(&loop.b, 1, 0, 1);
	must(!post(&loop.a, &loop.b, IBV_WR_SEND, 1, 0, IBV_SEND_SIGNALED) &&
		     !await_completion(&loop.a).status,
	     "send");
	must(!post(&loop.a, &loop.b, IBV_WR_RDMA_READ, 1, 1, IBV_SEND_SIGNALED) &&
		     !await_completion(&loop.a).status,
	     "read");
	printf("before the poll %c", loop.b.memory[0]);
	must(!await_completion(&loop.b).status, "receive");
	printf(", after it %c\n", loop.b.memory[0]);
}

/* A send that has arrived, and whose completion nobody waits for. */
static void unpolled(void)
{
	struct loop loop = { 0 };

	loop_open(&loop);
	post_receive(&loop.b, 1, 0, 100);
	must(!post(&loop.a, &loop.b, IBV_WR_SEND, 100, 0, IBV_SEND_SIGNALED) &&
		     !await_completion(&loop.b).status,
	     "send");
	loop_close(&loop);
}

static void print_completions(struct ibv_cq *cq)
{
	struct ibv_wc wc[3];

	for (int taken; (taken = ibv_poll_cq(cq, 3, wc)) > 0;)
		for (int i = 0; i < taken; i++)
			printf("%d:%d ", (int)wc[i].wr_id, wc[i].status);
}

static void print_stamped_completions(struct ibv_cq_ex *cq)
{
	if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		return;
	do
		printf("%d:%d ", (int)cq->wr_id, cq->status);
	while (!ibv_next_poll(cq));
	ibv_end_poll(cq);
}

/* The statuses of five receives, of which four have had a message before the first poll. */
static void receives(bool stamped)
{
	struct loop loop = { .b_stamps = stamped };

	loop_open(&loop);
	for (int i = 0; i < 5; i++)
		post_receive(&loop.b, i, 0, 1);
	for (int i = 0; i < 5; i++)
		must(!post(&loop.a, &loop.b, i < 4 ? IBV_WR_SEND : IBV_WR_RDMA_READ, 1, 0,
			   IBV_SEND_SIGNALED) &&
			     !await_completion(&loop.a).status,
		     "send");
	if (stamped)
		print_stamped_completions((struct ibv_cq_ex *)loop.b.cq);
	else
		print_completions(loop.b.cq);
	puts("end");
}

static struct ibv_qp *open_datagram_qp(const struct end *end)
{
	struct ibv_qp_init_attr init = { .send_cq = end->cq,
					 .recv_cq = end->cq,
					 .cap = { LOOP_DEPTH, LOOP_DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_UD };
	struct ibv_qp *qp = ibv_create_qp(end->id->pd, &init);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	must(qp && !ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY),
	     "INIT");
	attr.qp_state = IBV_QPS_RTR;
	must(!ibv_modify_qp(qp, &attr, IBV_QP_STATE), "RTR");
	attr.qp_state = IBV_QPS_RTS;
	must(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN), "RTS");
	return qp;
}

/* The first byte of the end's memory, unsignalled. It lands at byte `at`. */
static void send_to_self(const struct end *end, struct ibv_qp *qp, struct ibv_ah *ah, uint32_t at)
{
	struct ibv_sge out = { (uintptr_t)end->memory, 1, end->mr->lkey };
	struct ibv_sge in = { out.addr + at - sizeof(struct ibv_grh), sizeof(struct ibv_grh) + 1,
			      out.lkey };
	struct ibv_recv_wr *bad_receive, receive = { .sg_list = &in, .num_sge = 1 };
	struct ibv_send_wr *bad, send = {
		.sg_list = &out, .num_sge = 1, .opcode = IBV_WR_SEND, .wr.ud = { ah, qp->qp_num, 0 }
	};

	must(!ibv_post_recv(qp, &receive, &bad_receive) && !ibv_post_send(qp, &send, &bad), "post");
}

/* Two datagrams from one buffer, which changes before a poll, and again once one has come. */
static void datagram(void)
{
	struct ibv_ah_attr self = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 };
	struct loop loop = { 0 };
	struct end *end = &loop.a;

	loop_open(&loop);
	must(!ibv_query_gid(end->id->verbs, 1, 0, &self.grh.dgid), "GID");

	struct ibv_qp *qp = open_datagram_qp(end);
	struct ibv_ah *ah = ibv_create_ah(end->id->pd, &self);

	must(ah, "AH");
	end->memory[0] = '0';
	send_to_self(end, qp, ah, 100);
	send_to_self(end, qp, ah, 200);
	for (int i = 0; i < 2; i++) {
		end->memory[0]++;
		must(!await_completion(end).status, "receive");
	}
	printf("%c%c\n", end->memory[100], end->memory[200]);
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "order") == 0)
		order();
	else if (argc == 2 && strcmp(argv[1], "fill") == 0)
		fill();
	else if (argc == 2 && strcmp(argv[1], "datagram") == 0)
		datagram();
	else if (argc == 2 && strcmp(argv[1], "unpolled") == 0)
		unpolled();
	else if (argc == 2 && strcmp(argv[1], "receives") == 0)
		receives(false);
	else if (argc == 2 && strcmp(argv[1], "stamped-receives") == 0)
		receives(true);
	else
		return 2;
	return 0;
}
