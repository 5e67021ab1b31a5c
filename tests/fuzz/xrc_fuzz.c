/*
 * An XRC receive QP with two SRQs, in a real domain. It gets any trains, and real requests from a
 * send QP, while another process scribbles on its shared record and its own takes things away.
 */
#include <fcntl.h>
#include <stdlib.h>

#include "machine/program.h"
#include "testing.h"
#include "transport/xrc.h"

enum { SRQS = 2, RECEIVES = 3, PART = 1024, LENGTH = 1100, MOST_STEPS = 100 };

enum kind {
	TRAIN,	  /* and its payload */
	POST,	  /* an opcode, an SRQ and a length */
	SCRIBBLE, /* an offset and bytes */
	RECONNECT,
	DESTROY_SRQ,
	REOPEN,
	KINDS
};

static struct {
	struct xrcd *xrcd;
	struct srq *srqs[SRQS];
	uint32_t srq_numbers[SRQS], qpn;
	struct xrc_opening opening;
	struct qp *sender, *receiver;
} scene;

static void create_srq(unsigned which)
{
	struct ibv_srq_attr attr = { .max_wr = RECEIVES, .max_sge = 1 };
	struct ibv_sge sge = { PROGRAM_MEMORY - 2 * PART, 2 * PART, program.mr->key };
	const struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct srq **srq = &scene.srqs[which];

	assert_int_equal(srq_create(program.pd, &attr, &program.listener, srq), 0);
	assert_int_equal(xrc_srq_join(*srq, scene.xrcd, program.cq), 0);
	scene.srq_numbers[which] = (*srq)->number;
	for (int i = 0; i < RECEIVES; i++)
		assert_int_equal(recv_queue_post(&(*srq)->queue, &wr), 0);
}

static void destroy_srq(unsigned which)
{
	if (scene.srqs[which])
		assert_int_equal(srq_destroy(scene.srqs[which]), 0);
	scene.srqs[which] = NULL;
}

static int connect_qps(void)
{
	const struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };

	return qp_modify(scene.sender, &reset, IBV_QP_STATE)
		       ?: xrc_qp_modify(scene.receiver, &reset, IBV_QP_STATE)
		       ?: program_ready_qp(scene.receiver, scene.sender->qpn)
		       ?: program_ready_qp(scene.sender, scene.qpn);
}

static void create_receiver(void)
{
	scene.opening = (struct xrc_opening){ .listener = &program.listener };
	assert_int_equal(xrc_qp_create(scene.xrcd, &scene.opening, &scene.receiver), 0);
	scene.qpn = scene.receiver->qpn;
}

static void open_scene(void)
{
	machine_start(DEVICE_ROCE);
	program_open_adapter();
	adapter_enter(program.adapter);

	struct qp_init init = { .type = IBV_QPT_XRC_SEND,
				.send_cq = program.cq,
				.cap = { .max_send_wr = PROGRAM_QUEUE, .max_send_sge = 1 },
				.signals_all = true,
				.listener = &program.listener };

	assert_int_equal(
		xrcd_open(&program.adapter->hca, -1, O_CREAT, &program.listener, &scene.xrcd), 0);
	for (unsigned which = 0; which < SRQS; which++)
		create_srq(which);
	create_receiver();
	assert_int_equal(qp_create(program.pd, &init, &scene.sender), 0);
	assert_int_equal(connect_qps(), 0);
	adapter_leave(program.adapter);
}

static void close_scene(void)
{
	adapter_enter(program.adapter);
	assert_int_equal(qp_destroy(scene.sender), 0);
	xrc_qp_close(scene.receiver, &scene.opening);
	for (unsigned which = 0; which < SRQS; which++)
		destroy_srq(which);
	assert_int_equal(xrcd_close(scene.xrcd), 0);
	adapter_leave(program.adapter);
	program_exit();
	machine_stop();
}

static void receive_train(struct reader bytes)
{
	struct hca *hca = &program.adapter->hca;
	struct link_set links;
	struct train train = { 0 };

	read_bytes(&bytes, &train, MIN_OF(sizeof train, bytes.left));
	train.length = (uint32_t)bytes.left;

	uint8_t *payload = exact_copy(bytes.next, bytes.left);

	assert_int_equal(hca->host->find_links(hca, &hca->info.gids[0].gid, scene.qpn, &links), 0);
	hca_receive(hca, links.links[0], &train, payload);
	free(payload);
}

static int post(struct reader bytes)
{
	struct send_wqe like = { .opcode = read_u8(&bytes) % (IBV_WR_ATOMIC_FETCH_AND_ADD + 1),
				 .remote.rkey = program.mr->key };

	like.srq_number = scene.srq_numbers[read_u8(&bytes) % SRQS];
	return program_send(scene.sender, &like, read_be16(&bytes));
}

static void scribble(struct reader bytes)
{
	struct xrc_record *record = &scene.xrcd->domain->table->records[qpn_index(scene.qpn)];
	size_t offset = read_u8(&bytes) % sizeof *record;

	read_bytes(&bytes, (char *)record + offset, MIN_OF(bytes.left, sizeof *record - offset));
}

static int take_step(enum kind kind, struct reader bytes)
{
	int error = 0;

	adapter_enter(program.adapter);
	if (kind == TRAIN) {
		receive_train(bytes);
	} else if (kind == POST) {
		error = post(bytes);
	} else if (kind == SCRIBBLE) {
		scribble(bytes);
	} else if (kind == DESTROY_SRQ) {
		destroy_srq(read_u8(&bytes) % SRQS);
	} else {
		if (kind == REOPEN) {
			xrc_qp_close(scene.receiver, &scene.opening);
			create_receiver();
		}
		error = connect_qps();
	}
	adapter_leave(program.adapter);
	program_settle();
	return error;
}

void fuzz_one(struct reader input)
{
	struct fuzz_step step;

	open_scene();
	for (int i = 0; i < MOST_STEPS && read_step(&input, &step); i++)
		take_step(step.kind % KINDS, reader_over(step.bytes, step.size));
	close_scene();
}

/* It is taken at once too, so that a seed is known to be sound. */
static void add(enum kind kind, const void *bytes, size_t size)
{
	add_step(kind, bytes, size);
	assert_int_equal(take_step(kind, reader_over(bytes, size)), 0);
}

static void add_train(enum train_op op, uint8_t flags, uint32_t length)
{
	uint8_t bytes[sizeof(struct train) + PART] = { 0 };
	const struct train train = {
		.op = op,
		.flags = flags,
		.service = IBV_QPT_XRC_RECV,
		.mtu = IBV_MTU_1024,
		.dest_qpn = scene.qpn,
		.psn = scene.receiver->responder.expected_psn,
		.srq_number = scene.srq_numbers[0],
		.remote.range = { PROGRAM_MEMORY - 8, program.mr->key, 8 },
	};

	memcpy(bytes, &train, sizeof train);
	add(TRAIN, bytes, sizeof train + length);
	assert_int_equal(scene.receiver->responder.expected_psn, train.psn + 1);
}

static void add_record(void)
{
	uint8_t bytes[1 + sizeof(struct xrc_record)] = { 0 };

	memcpy(bytes + 1, &scene.xrcd->domain->table->records[qpn_index(scene.qpn)],
	       sizeof bytes - 1);
	bytes[1] += 2; /* the version, so that it is read again */
	add(SCRIBBLE, bytes, sizeof bytes);
}

void fuzz_seeds(void)
{
	for (enum train_op op = TRAIN_SEND; op <= TRAIN_FETCH_ADD; op++) {
		open_scene();
		add_train(op, TRAIN_ONLY, op <= TRAIN_WRITE ? 8 : 0);
		add_record();
		add_train(TRAIN_SEND, TRAIN_FIRST, PART);
		add(DESTROY_SRQ, &(uint8_t){ 1 }, 1);
		add_train(TRAIN_SEND, TRAIN_LAST, 8);
		close_scene();
		finish_seed();
	}
	open_scene();
	for (int opcode = 0; opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD; opcode++) {
		uint16_t length = opcode < IBV_WR_ATOMIC_CMP_AND_SWP ? LENGTH : sizeof(uint64_t);

		add(POST, (uint8_t[]){ opcode, opcode, length >> 8, length & 0xff }, 4);
		if (opcode == IBV_WR_SEND)
			add(REOPEN, NULL, 0);
	}
	assert_true(qp_can_send(scene.sender));
	close_scene();
	finish_seed();
}
