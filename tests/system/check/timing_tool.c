/* timing order|fill: prints what a program can see of an adapter's timing. */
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

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "order") == 0)
		order();
	else if (argc == 2 && strcmp(argv[1], "fill") == 0)
		fill();
	else
		return 2;
	return 0;
}
