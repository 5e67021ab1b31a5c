/*
 * burst COUNT SIZE: sends itself that many datagrams, for which it posts no receive. It then sends
 * a last one to another of its QPs, and exits with 0 once that has arrived.
 */
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { QKEY = 7, GRH_BYTES = 40, LARGEST = 4096 };

static uint8_t memory[GRH_BYTES + LARGEST];
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_ah *ah;

static void must(bool succeeded, const char *what)
{
	if (succeeded)
		return;
	fprintf(stderr, "burst: %s failed\n", what);
	exit(2);
}

static struct ibv_qp *open_qp(void)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_UD,
					 .sq_sig_all = 1 };
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &init) : NULL;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = QKEY };

	must(qp && !ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
	     "INIT");
	attr.qp_state = IBV_QPS_RTR;
	must(!ibv_modify_qp(qp, &attr, IBV_QP_STATE), "RTR");
	attr.qp_state = IBV_QPS_RTS;
	must(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN), "RTS");
	return qp;
}

static void await_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int taken;

	while (!(taken = ibv_poll_cq(cq, 1, &wc)))
		continue;
	must(taken == 1 && wc.status == IBV_WC_SUCCESS, "a request");
}

static void send_to(struct ibv_qp *from, const struct ibv_qp *to, uint32_t size)
{
	struct ibv_sge sge = { (uintptr_t)memory, size, mr->lkey };
	struct ibv_send_wr *bad, request = { .sg_list = &sge,
					     .num_sge = 1,
					     .opcode = IBV_WR_SEND,
					     .wr.ud = { ah, to->qp_num, QKEY } };

	must(!ibv_post_send(from, &request, &bad), "a post");
	await_completion(from->send_cq);
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct ibv_ah_attr address = { .is_global = 1,
				       .port_num = 1,
				       .grh = { .sgid_index = 1, .hop_limit = 1 } };

	must(argc == 3, "reading COUNT and SIZE");
	must(context && !ibv_query_gid(context, 1, 1, &address.grh.dgid), "opening");
	pd = ibv_alloc_pd(context);
	must(pd, "the PD");
	mr = ibv_reg_mr(pd, memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE);
	ah = ibv_create_ah(pd, &address);
	must(mr && ah, "the region or the address");

	struct ibv_qp *sender = open_qp(), *receiver = open_qp();
	struct ibv_sge sge = { (uintptr_t)memory, sizeof memory, mr->lkey };
	struct ibv_recv_wr *bad, request = { .sg_list = &sge, .num_sge = 1 };
	uint32_t size = (uint32_t)strtoul(argv[2], NULL, 10);

	for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
		send_to(sender, sender, size);
	must(!ibv_post_recv(receiver, &request, &bad), "the receive");
	send_to(sender, receiver, size);
	await_completion(receiver->recv_cq);
	ibv_free_device_list(devices);
	return 0;
}
