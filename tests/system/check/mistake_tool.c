/* mistake NAME: makes that mistake, and unless it hangs exits with 0. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "loop.h"

static struct loop loop;
static struct end *const a = &loop.a, *const b = &loop.b;

static enum ibv_wc_status transfer(enum ibv_wr_opcode opcode, uint32_t length, uint32_t offset)
{
	must(!post(a, b, opcode, length, offset, IBV_SEND_SIGNALED), "post");
	return await_completion(a).status;
}

static void none(void)
{
	post_receive(b, 1, 0, 100);
	must(!transfer(IBV_WR_SEND, 100, 0) && !await_completion(b).status, "send");
	must(!transfer(IBV_WR_RDMA_WRITE, 1000, 0) && !transfer(IBV_WR_RDMA_WRITE, 1000, 1),
	     "write");
	must(!transfer(IBV_WR_RDMA_READ, 4000, 0), "read");
	must(!rdma_disconnect(a->id), "disconnect");
	rdma_ack_cm_event(take_event(b->events, RDMA_CM_EVENT_DISCONNECTED));
	must(!rdma_disconnect(b->id), "answer");
	rdma_ack_cm_event(take_event(a->events, RDMA_CM_EVENT_DISCONNECTED));
}

static void killed(void)
{
	must(!transfer(IBV_WR_RDMA_READ, 4000, 0), "read");
	raise(SIGKILL);
}

static void cq_event(void)
{
	struct ibv_cq *cq;
	void *context;

	must(!ibv_req_notify_cq(a->cq, 0) && !transfer(IBV_WR_RDMA_WRITE, 1, 0) &&
		     !ibv_get_cq_event(a->channel, &cq, &context),
	     "event");
}

static void cm_event(void)
{
	must(!rdma_disconnect(a->id), "disconnect");
	take_event(b->events, RDMA_CM_EVENT_DISCONNECTED);
}

static void unanswered(void)
{
	must(!rdma_disconnect(a->id), "disconnect");
	rdma_ack_cm_event(take_event(b->events, RDMA_CM_EVENT_DISCONNECTED));
	exit(0);
}

/* The same address is mapped again at once, as behind a registration cache. */
static void unmapped(void)
{
	munmap(a->memory, LOOP_BYTES);
	must(mmap(a->memory, LOOP_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		  0) == a->memory,
	     "mmap");
}

static void freed(void)
{
	enum { MAPPED_BY_ITSELF = 512 << 20 };
	void *memory = malloc(MAPPED_BY_ITSELF);
	struct ibv_mr *mr = ibv_reg_mr(a->id->pd, memory, MAPPED_BY_ITSELF, 0);

	free(memory);
	must(mr && !ibv_dereg_mr(mr), "MR");
}

struct message {
	uint64_t header;
	uint8_t body[40];
};

static struct ibv_mr *register_body(struct message *message)
{
	struct ibv_mr *mr = ibv_reg_mr(a->id->pd, message->body, sizeof message->body, 0);

	must(mr, "MR");
	return mr;
}

static void freed_small(void)
{
	struct message *message = calloc(1, sizeof *message);
	struct ibv_mr *mr = register_body(message);

	free(message);
	ibv_dereg_mr(mr);
}

static void reallocated(void)
{
	struct message *message = calloc(1, sizeof *message);
	struct ibv_mr *mr = register_body(message);

	message = realloc(message, 64 << 20);
	ibv_dereg_mr(mr);
	free(message);
}

/* No mistake: one region has moved away, and the other is of the whole page. */
static void freed_nearby(void)
{
	struct message *message = calloc(1, sizeof *message);
	struct ibv_mr *moved = register_body(message);
	struct ibv_mr *page =
		ibv_reg_mr(a->id->pd, (char *)message - (uintptr_t)message % 4096, 4096, 0);

	must(page && !ibv_rereg_mr(moved, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, a->memory, 8, 0),
	     "MR");
	free(message);
	ibv_dereg_mr(moved);
	ibv_dereg_mr(page);
}

static void unsignalled(void)
{
	while (post(a, b, IBV_WR_RDMA_WRITE, 1, 0, 0) == 0)
		continue;
}

static void polls_in_vain(void)
{
	must(!post(a, b, IBV_WR_RDMA_WRITE, 1, 0, 0), "post");
	for (struct ibv_wc wc; ibv_poll_cq(a->cq, 1, &wc) == 0;)
		usleep(1000);
}

static void full_queue(void)
{
	for (int i = 0; i < 1000; i++)
		post(a, b, IBV_WR_RDMA_WRITE, 1, 0, IBV_SEND_SIGNALED);
}

static void overflow(void)
{
	for (int i = 0; i <= loop.b_cqe; i++)
		must(!post(b, a, IBV_WR_RDMA_WRITE, 1, 0, IBV_SEND_SIGNALED), "post");
	await_failure(b);
}

static void no_receive(void)
{
	transfer(IBV_WR_SEND, 8, 0);
	await_failure(a);
}

static void short_receive(void)
{
	post_receive(b, 5, 0, 10);
	transfer(IBV_WR_SEND, 11, 0);
	await_failure(b);
}

static void past_rkey(void)
{
	transfer(IBV_WR_RDMA_WRITE, 16, LOOP_BYTES - 8);
	await_failure(a);
}

static void past_lkey(void)
{
	transfer(IBV_WR_RDMA_WRITE, LOOP_BYTES + 1, 0);
}

static void no_right(void)
{
	must(!ibv_dereg_mr(b->mr) && (b->mr = ibv_reg_mr(b->id->pd, b->memory, LOOP_BYTES, 0)),
	     "MR");
	transfer(IBV_WR_RDMA_READ, 8, 0);
	await_failure(a);
}

static void reused(void)
{
	post_receive(b, 1, 0, 8);
	must(!post(a, b, IBV_WR_SEND, 8, 0, IBV_SEND_SIGNALED), "post");
	a->memory[0]++;
	must(!await_completion(a).status, "send");
}

static void counter(void)
{
	must(!post(a, b, IBV_WR_RDMA_WRITE, 8, 0, IBV_SEND_SIGNALED), "post");
	a->memory[0]++;
	must(!await_completion(a).status, "write");
}

/* No mistake: the reply can only come once the request has been read. */
static void one_buffer(void)
{
	post_receive(a, 1, 0, 8);
	post_receive(b, 2, 0, 8);
	must(!post(a, b, IBV_WR_SEND, 8, 0, IBV_SEND_SIGNALED) && !await_completion(b).status,
	     "request");
	b->memory[0]++;
	must(!post(b, a, IBV_WR_SEND, 8, 0, IBV_SEND_SIGNALED) && !await_completion(a).status &&
		     !await_completion(a).status && a->memory[0] == 1,
	     "reply");
}

static void busy(void)
{
	must(ibv_destroy_cq(a->cq) == EBUSY && errno == EBUSY, "EBUSY");
}

static void bad_mask(void)
{
	struct ibv_qp_init_attr init = { .send_cq = a->cq,
					 .recv_cq = a->cq,
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = ibv_create_qp(a->id->pd, &init);

	must(qp && ibv_modify_qp(qp,
				 &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
				 IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == EINVAL,
	     "EINVAL");
	ibv_destroy_qp(qp);
}

static void bad_addresses(void)
{
	struct ibv_qp_init_attr init = { .send_cq = a->cq,
					 .recv_cq = a->cq,
					 .qp_type = IBV_QPT_UC };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .path_mtu = IBV_MTU_256,
				    .ah_attr = { .dlid = 1, .port_num = 1 } };
	int to_rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	struct ibv_qp *qp = ibv_create_qp(a->id->pd, &init);
	struct ibv_port_attr port;

	must(qp && !ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX |
					  IBV_QP_ACCESS_FLAGS),
	     "INIT");
	must(ibv_query_port(a->id->verbs, 0, &port) && !ibv_query_port(a->id->verbs, 1, &port),
	     "port");
	attr.qp_state = IBV_QPS_RTR;
	must(ibv_modify_qp(qp, &attr, to_rtr) == EINVAL, "by LID");
	attr.ah_attr.is_global = 1;
	must(!ibv_create_ah(a->id->pd, &attr.ah_attr), "no GID");
	attr.ah_attr.grh.sgid_index = (uint8_t)(port.gid_tbl_len - 1);
	must(ibv_modify_qp(qp, &attr, to_rtr) == ENODATA &&
		     !ibv_create_ah(a->id->pd, &attr.ah_attr),
	     "an empty entry");
	ibv_destroy_qp(qp);
}

static void bad_arguments(void)
{
	struct ibv_context *context = a->id->verbs;
	struct ibv_gid_entry gid;
	struct ibv_ah_attr address;
	struct ibv_wc wc = { 0 };
	__be16 pkey;

	must(ibv_rereg_mr(a->mr, 0, NULL, NULL, 0, 0) &&
		     ibv_rereg_mr(a->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, NULL, 0, 0) &&
		     ibv_poll_cq(a->cq, -1, &wc) < 0 && ibv_query_pkey(context, 1, 999, &pkey) &&
		     ibv_get_pkey_index(context, 1, htobe16(0x1234)) < 0 &&
		     ibv_query_gid_table(context, &gid, 1, 0) < 0 &&
		     ibv_query_gid_ex(context, 1, 0, &gid, 1) &&
		     ibv_init_ah_from_wc(context, 1, &wc, NULL, &address) &&
		     !ibv_create_cq_ex(context,
				       &(struct ibv_cq_init_attr_ex){
					       .cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN }),
	     "refusals");
}

static void probe(void)
{
	struct ibv_qp_init_attr init = {
		.send_cq = a->cq, .recv_cq = a->cq, .cap.max_send_sge = 1000, .qp_type = IBV_QPT_RC
	};

	must(!ibv_create_qp(a->id->pd, &init) && errno == EINVAL, "EINVAL");
}

static void leak(void)
{
	for (volatile int i = 0; i < 5; i++)
		must(ibv_alloc_pd(a->id->verbs), "PD");
}

/* The child must not answer for what it has inherited. */
static void forks(void)
{
	if (fork() == 0)
		exit(0);
	wait(NULL);
}

static const struct {
	const char *name;
	void (*make)(void);
} mistakes[] = {
#define MISTAKE(name)                                                                              \
	{                                                                                          \
#name, name                                                                        \
	}
	MISTAKE(none),		MISTAKE(killed),      MISTAKE(cq_event),    MISTAKE(cm_event),
	MISTAKE(unanswered),	MISTAKE(unmapped),    MISTAKE(freed),	    MISTAKE(unsignalled),
	MISTAKE(full_queue),	MISTAKE(overflow),    MISTAKE(no_receive),  MISTAKE(short_receive),
	MISTAKE(past_rkey),	MISTAKE(past_lkey),   MISTAKE(no_right),    MISTAKE(busy),
	MISTAKE(bad_mask),	MISTAKE(probe),	      MISTAKE(leak),	    MISTAKE(forks),
	MISTAKE(reused),	MISTAKE(counter),     MISTAKE(one_buffer),  MISTAKE(bad_addresses),
	MISTAKE(polls_in_vain), MISTAKE(freed_small), MISTAKE(reallocated), MISTAKE(freed_nearby),
	MISTAKE(bad_arguments),
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(mistakes); i++) {
		if (strcmp(argv[1], mistakes[i].name) != 0)
			continue;
		loop.b_cqe = mistakes[i].make == overflow ? 2 : 0;
		loop_open(&loop);
		mistakes[i].make();
		loop_close(&loop);
		return 0;
	}
	fputs("usage: mistake NAME\n", stderr);
	return 2;
}
