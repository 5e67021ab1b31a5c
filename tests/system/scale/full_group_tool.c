/*
 * full_group COUNT: that many adapters of this node's processes attach a QP to one multicast group.
 * One more must be refused until a member leaves, and every member must get a datagram.
 */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ends.h"

enum { QKEY = 0x1234, GRH_BYTES = 40, MULTICAST_QPN = 0xffffff, MOST_ADAPTERS = 8 };

static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };

/* A UD QP that is ready for one empty datagram. */
static struct ibv_qp *open_qp(struct ibv_device *device)
{
	static char header[GRH_BYTES];
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .qkey = QKEY, .port_num = 1 };
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_qp *qp;

	must(context = ibv_open_device(device));
	must(pd = ibv_alloc_pd(context));
	must(mr = ibv_reg_mr(pd, header, sizeof header, IBV_ACCESS_LOCAL_WRITE));
	must(init.send_cq = init.recv_cq = ibv_create_cq(context, 2, NULL, NULL, 0));
	must(qp = ibv_create_qp(pd, &init));
	must(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_QKEY | IBV_QP_PORT | IBV_QP_PKEY_INDEX));
	attr.qp_state = IBV_QPS_RTR;
	must(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	must(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));

	struct ibv_sge sge = { (uintptr_t)header, sizeof header, mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	must(!ibv_post_recv(qp, &wr, &bad));
	return qp;
}

static void send_to_group(struct ibv_qp *qp)
{
	struct ibv_ah_attr path = { .grh = { .dgid = group, .hop_limit = 1 },
				    .is_global = true,
				    .port_num = 1 };
	struct ibv_send_wr *bad,
		wr = { .opcode = IBV_WR_SEND,
		       .wr.ud = { ibv_create_ah(qp->pd, &path), MULTICAST_QPN, QKEY } };

	must(wr.wr.ud.ah);
	must(!ibv_post_send(qp, &wr, &bad));
}

static void expect_datagram(struct ibv_qp *qp)
{
	const time_t deadline = time(NULL) + PATIENCE_MS / 1000;
	struct ibv_wc wc;

	while (ibv_poll_cq(qp->recv_cq, 1, &wc) == 0) {
		must(time(NULL) < deadline);
		usleep(1000);
	}
	must(wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_RECV);
}

/* Joins on up to `most` adapters, says on how many, and checks them once `sent` has closed. */
static void be_members(long most, int answer, int sent)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_qp *qps[MOST_ADAPTERS];
	int count = 0, none;

	must(devices);
	for (; count < most && devices[count]; count++)
		must(!ibv_attach_mcast(qps[count] = open_qp(devices[count]), &group, 0));
	must(write(answer, &count, sizeof count) == sizeof count);
	must(read(sent, &none, 1) == 0);
	while (count)
		expect_datagram(qps[--count]);
}

static int add_members(long most, const int sent[2])
{
	int answer[2];
	pid_t child;
	int count;

	must(!pipe(answer));
	must((child = fork()) >= 0);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(sent[1]);
		be_members(most, answer[1], sent[0]);
		_exit(EXIT_SUCCESS);
	}
	close(answer[1]);
	must(read(answer[0], &count, sizeof count) == sizeof count);
	close(answer[0]);
	return count;
}

int main(int argc, char **argv)
{
	const long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	int sent[2], status;

	if (count < 1)
		errx(2, "usage: full_group COUNT");
	must(!pipe(sent));
	for (long left = count - 1; left;)
		left -= add_members(left, sent);

	struct ibv_device **devices = ibv_get_device_list(NULL);

	must(devices && devices[0] && devices[1]);

	struct ibv_qp *last = open_qp(devices[0]), *extra = open_qp(devices[1]);

	must(!ibv_attach_mcast(last, &group, 0));
	must(ibv_attach_mcast(extra, &group, 0) == ENOMEM);
	must(!ibv_detach_mcast(last, &group, 0));
	must(!ibv_attach_mcast(extra, &group, 0));
	must(ibv_attach_mcast(last, &group, 0) == ENOMEM);
	send_to_group(last);
	close(sent[1]);
	expect_datagram(extra);
	while (wait(&status) > 0)
		must(status == 0);
	return 0;
}
