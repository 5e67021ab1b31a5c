/*
 * The third side's shared memory is scribbled on while it works with far, on QPs of every type.
 * That work may end in any way. But far's work with near must not notice, no byte of far's may
 * change that the third had no key to, and the daemon must go on answering.
 *
 * $ROUNDS sets how many scribblers each case has, one after the other, and $SEED their bytes.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "scribbler.h"
#include "third.h"

enum { RC, UC, UD, XRC_SEND, XRC_RECV, QP_KINDS };
enum { GRANTED_BYTES = 128 * 1024, GRANTED_AT = MEMORY_BYTES - GRANTED_BYTES };
enum { RECEIVES = 32, BURSTS = 4, SMALL = 24, LARGE = 3000 };

/* What one of the two tells the other. */
struct card {
	uint32_t qpns[QP_KINDS], srq_number, rkey;
	uint64_t address;
};

/* What this process has for the work between far and the third, in the side's other PD. */
static struct {
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_xrcd *xrcd;
	struct ibv_srq *srq;
	struct ibv_ah *ah;
	struct ibv_qp *qps[QP_KINDS];
	struct card peer;
} own;

static bool open_xrc(struct side *side, uint32_t *srq_number)
{
	struct ibv_xrcd_init_attr domain = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
					     open("domain", O_RDONLY | O_CREAT, 0600), O_CREAT };
	struct ibv_srq_init_attr_ex queue = {
		.attr = { RECEIVES, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = side->other_pd,
		.xrcd = own.xrcd = ibv_open_xrcd(side->context, &domain),
		.cq = own.cq,
	};

	close(domain.fd);
	return own.xrcd && (own.srq = ibv_create_srq_ex(side->context, &queue)) &&
	       !ibv_get_srq_num(own.srq, srq_number);
}

static int do_create(struct side *side, void *argument)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD,
						  IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV };
	struct card *card = argument;

	card->address = side->address + GRANTED_AT;
	if (!(own.cq = ibv_create_cq(side->context, CQ_DEPTH, NULL, NULL, 0)) ||
	    !(own.mr = ibv_reg_mr(side->other_pd, (void *)card->address, GRANTED_BYTES,
				  ALL_RIGHTS)) ||
	    !open_xrc(side, &card->srq_number))
		return errno;
	card->rkey = own.mr->rkey;
	for (int kind = 0; kind < QP_KINDS; kind++) {
		struct ibv_qp_init_attr_ex init = {
			.send_cq = own.cq,
			.recv_cq = own.cq,
			.cap = { QUEUE_DEPTH, RECEIVES, 1, 1, 0 },
			.qp_type = types[kind],
			.sq_sig_all = true,
			.comp_mask = kind == XRC_RECV ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD,
			.pd = side->other_pd,
			.xrcd = own.xrcd,
		};

		if (!(own.qps[kind] = ibv_create_qp_ex(side->context, &init)))
			return errno;
		card->qpns[kind] = own.qps[kind]->qp_num;
	}
	return 0;
}

static int do_connect(struct side *side, void *peer)
{
	static const int facing[] = { RC, UC, UD, XRC_RECV, XRC_SEND };
	struct ibv_sge sge = { (uintptr_t)own.mr->addr, GRANTED_BYTES, own.mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 }, *refused;
	struct ibv_qp_attr attr = side->attr;
	int error = 0;

	own.peer = *(struct card *)peer;
	attr.rq_psn = attr.sq_psn = 1;
	if (!(own.ah = ibv_create_ah(side->other_pd, &attr.ah_attr)))
		return errno;
	for (int kind = 0; kind < QP_KINDS && !error; kind++)
		error = bring_up(own.qps[kind], attr, own.peer.qpns[facing[kind]]);
	for (int i = 0; i < RECEIVES && !error; i++)
		error = ibv_post_recv(own.qps[RC], &receive, &refused) ||
			ibv_post_recv(own.qps[UC], &receive, &refused) ||
			ibv_post_recv(own.qps[UD], &receive, &refused) ||
			ibv_post_srq_recv(own.srq, &receive, &refused);
	return error;
}

static int post_one(int kind, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct work work = { .wr = { .num_sge = 1, .opcode = opcode },
			     .sge = { { (uintptr_t)own.mr->addr, length, own.mr->lkey } } };
	struct ibv_send_wr *refused;

	work.wr.sg_list = work.sge;
	work.wr.qp_type.xrc.remote_srqn = own.peer.srq_number;
	aim(&work, own.peer.address, own.peer.rkey);
	if (kind == UD) {
		work.wr.wr.ud.ah = own.ah;
		work.wr.wr.ud.remote_qpn = own.peer.qpns[UD];
		work.wr.wr.ud.remote_qkey = QKEY;
	}
	return ibv_post_send(own.qps[kind], &work.wr, &refused);
}

enum { BURST_REQUESTS = 15, BURST_RECEIVES = 7 };

/* Gives how many requests were taken. */
static int do_burst(struct side *side, void *unused)
{
	int taken = !post_one(UD, IBV_WR_SEND, PATH_MTU_BYTES);

	(void)side;
	(void)unused;
	for (int kind = RC; kind <= XRC_SEND; kind += kind == UC ? 2 : 1) {
		taken += !post_one(kind, IBV_WR_RDMA_WRITE, LARGE);
		taken += !post_one(kind, IBV_WR_SEND, SMALL);
		taken += !post_one(kind, IBV_WR_RDMA_WRITE_WITH_IMM, LARGE);
		if (kind != UC) {
			taken += !post_one(kind, IBV_WR_RDMA_READ, LARGE);
			taken += !post_one(kind, IBV_WR_ATOMIC_FETCH_AND_ADD, sizeof(uint64_t));
		}
	}
	return taken + !post_one(RC, IBV_WR_RDMA_WRITE, GRANTED_BYTES / 4);
}

static int do_await_bursts(struct side *side, void *unused)
{
	struct ibv_wc wc = { .status = IBV_WC_SUCCESS };

	(void)side;
	(void)unused;
	for (int i = 0; i < BURST_REQUESTS + BURST_RECEIVES && wc.status == IBV_WC_SUCCESS; i++)
		if (!poll_within(own.cq, patience_ms(), &wc))
			return -ETIMEDOUT;
	return (int)wc.status;
}

/* Events about these objects go with them. */
static int do_destroy(struct side *side, void *unused)
{
	int error = 0;

	(void)side;
	(void)unused;
	for (int kind = 0; kind < QP_KINDS && !error; kind++)
		error = ibv_destroy_qp(own.qps[kind]);
	return error || ibv_destroy_ah(own.ah) || ibv_destroy_srq(own.srq) ||
	       ibv_close_xrcd(own.xrcd) || ibv_dereg_mr(own.mr) || ibv_destroy_cq(own.cq);
}

static void acquaint_far_and_third(void)
{
	struct card of_far, of_third;

	start_third();
	assert_ok(side_call(far, do_create, &of_far, sizeof of_far));
	assert_ok(side_call(third, do_create, &of_third, sizeof of_third));
	assert_ok(side_call(far, do_connect, &of_third, sizeof of_third));
	assert_ok(side_call(third, do_connect, &of_far, sizeof of_far));
	assert_int_equal(side_call(far, do_burst, NULL, 0), BURST_REQUESTS);
	assert_int_equal(side_call(third, do_burst, NULL, 0), BURST_REQUESTS);
	assert_ok(side_call(far, do_await_bursts, NULL, 0));
	assert_ok(side_call(third, do_await_bursts, NULL, 0));
}

static int do_sleep_for_a_receive(struct side *side, void *unused)
{
	struct ibv_cq *cq;
	void *context;

	(void)unused;
	if (ibv_get_cq_event(side->channel, &cq, &context))
		return errno;
	ibv_ack_cq_events(cq, 1);
	return 0;
}

static int do_arm(struct side *side, void *unused)
{
	(void)unused;
	return ibv_req_notify_cq(side->recv_cq, false);
}

/* Near and far use only the memory below GRANTED_AT, so only that is compared. */
static void expect_sound_transfer(struct side *side, enum ibv_wr_opcode opcode, size_t length)
{
	struct side *sink = opcode == IBV_WR_RDMA_READ ? side : peer_of(side);
	struct work work = work_of(side, opcode, 0, length);
	uint64_t id = opcode == IBV_WR_SEND ? post_receive(sink, 0, length) : 0;
	bool wakes_far = id && sink == far;

	refill(sink, 0, length);
	refill(peer_of(sink), 0, length);
	if (wakes_far) {
		assert_ok(side_call(far, do_arm, NULL, 0));
		side_start(far, do_sleep_for_a_receive, NULL, 0);
	}
	perform(side, &work);
	if (wakes_far)
		assert_ok(side_finish(far));
	if (id)
		expect_received(sink, id, length);
	note_copy(sink, 0, peer_of(sink), 0, length);
	assert_ok(memcmp(sink->memory, sink->expected, length));
}

static void expect_far_and_near_unharmed(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		side_call(far, do_burst, NULL, 0);
		expect_sound_transfer(near, opcodes[i], i % 2 ? SMALL : GRANTED_BYTES);
		expect_sound_transfer(far, opcodes[i], i % 2 ? GRANTED_BYTES : SMALL);
	}
}

static uint64_t setting(const char *name, uint64_t usual)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 0) : usual;
}

/* Far is stopped at first, so that it finds the third's requests damaged. */
static void survive(struct scribbling how, pid_t daemon)
{
	acquaint_far_and_third();
	scribbler_start(third, how);
	signal_far(SIGSTOP);
	for (int i = 0; i < BURSTS; i++)
		side_call(third, do_burst, NULL, 0);
	if (how.parts & SEGMENT) {
		assert_ok(kill(third->pid, SIGSTOP));
		assert_int_equal(waitpid(third->pid, NULL, WUNTRACED), third->pid);
	}
	scribbler_go();
	signal_far(SIGCONT);
	expect_far_and_near_unharmed();
	if (daemon)
		assert_int_equal(daemon_pid(), daemon);

	assert_ok(side_call(far, do_destroy, NULL, 0));
	if (!(how.parts & SEGMENT))
		assert_ok(side_call(third, do_destroy, NULL, 0));
	scribbler_kill();
	forget_third();
	unlink("domain");
	note_any_change(far, GRANTED_AT, GRANTED_BYTES);
	transfer(near, IBV_WR_SEND, 0, SMALL);
}

/* The daemon reads the scribbled memory for the status, which takes longer than a round. */
static void survive_rounds(unsigned parts, bool every_byte, uint64_t usual_rounds)
{
	enum { ROUNDS_PER_STATUS = 8, DENSEST = 4, DENSITIES = 7 };
	const pid_t daemon = daemon_pid();
	const uint64_t rounds = every_byte ? 1 : setting("ROUNDS", usual_rounds);

	connect_pair(IBV_QPT_RC);
	for (uint64_t round = 0; round < rounds; round++)
		survive((struct scribbling){ parts, every_byte ? 0 : DENSEST << round % DENSITIES,
					     setting("SEED", 1) << 32 | round },
			round % ROUNDS_PER_STATUS ? 0 : daemon);
	assert_int_equal(daemon_pid(), daemon);
}

TEST(some_bytes_of_what_peers_write)
{
	survive_rounds(RINGS | BELLS | XRC_TABLES, false, 7);
}

TEST(some_bytes_of_everything)
{
	survive_rounds(EVERY_PART, false, 7);
}

TEST(every_byte_of_everything)
{
	survive_rounds(EVERY_PART, true, 1);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(some_bytes_of_what_peers_write),
		PAIR_TEST(some_bytes_of_everything),
		PAIR_TEST(every_byte_of_everything),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | DIRECT_OR_RING, argc,
			      argv);
}
