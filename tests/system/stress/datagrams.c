#include "datagrams.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "script.h"

enum { DEPTH = 32, BUFFERS = 2 * DEPTH, LARGEST = 1024, QKEY = 0x5eed, PORT = 1 };

/* The first DEPTH are for sends. */
struct buffer {
	_Atomic uint64_t work_id; /* of the request that has it, or 0 */
	atomic_bool taken;
	uint64_t uses;
	struct ibv_ah *ah;
	struct ibv_grh grh;
	/* A seed, which decides the length and the bytes that follow it. */
	uint8_t message[LARGEST];
};

struct datagrams {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t gid_index;
	struct buffer buffers[BUFFERS];
};

static uint32_t write_message(uint8_t *message, uint64_t seed)
{
	const uint32_t length = seed % (LARGEST - sizeof seed + 1);

	memcpy(message, &seed, sizeof seed);
	fill_bytes(message + sizeof seed, length, seed);
	return sizeof seed + length;
}

static uint64_t next_work_id(struct datagrams *datagrams, struct buffer *buffer)
{
	const uint64_t work_id = ++buffer->uses * BUFFERS + (buffer - datagrams->buffers);

	buffer->work_id = work_id;
	return work_id;
}

static void post_receive(struct datagrams *datagrams, struct buffer *buffer)
{
	struct ibv_sge entry = { (uintptr_t)&buffer->grh, sizeof buffer->grh + LARGEST,
				 datagrams->mr->lkey };
	struct ibv_recv_wr *bad, wr = { next_work_id(datagrams, buffer), NULL, &entry, 1 };

	must(!ibv_post_recv(datagrams->qp, &wr, &bad));
}

static void post_send(struct datagrams *datagrams, struct rng *rng)
{
	const struct board_worker *peer = &board->workers[rng_below(rng, board->plan.workers)];
	struct buffer *buffer = &datagrams->buffers[rng_below(rng, DEPTH)];
	const uint32_t qpn = peer->qpn, rough = board->rough;
	const uint64_t gid[] = { peer->gid[0], peer->gid[1] };
	struct ibv_ah_attr path = { .grh = { .sgid_index = datagrams->gid_index, .hop_limit = 1 },
				    .dlid = peer->lid,
				    .is_global = true,
				    .port_num = PORT };

	if (!qpn || atomic_exchange(&buffer->taken, true))
		return;
	memcpy(&path.grh.dgid, gid, sizeof gid);
	buffer->ah = ibv_create_ah(datagrams->qp->pd, &path);
	if (!buffer->ah) {
		must(spell_has_touched(&board->rough, rough));
		buffer->taken = false;
		return;
	}

	struct ibv_sge entry = { (uintptr_t)buffer->message,
				 write_message(buffer->message, rng_next(rng)),
				 datagrams->mr->lkey };
	struct ibv_send_wr *bad, wr = { .wr_id = next_work_id(datagrams, buffer),
					.sg_list = &entry,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.wr.ud = { buffer->ah, qpn, QKEY } };

	must(!ibv_post_send(datagrams->qp, &wr, &bad));
}

static void check_arrival(const struct buffer *buffer, const struct ibv_wc *wc)
{
	uint8_t expected[LARGEST];
	uint64_t seed;

	memcpy(&seed, buffer->message, sizeof seed);

	const uint32_t length = write_message(expected, seed);

	must(wc->opcode == IBV_WC_RECV && wc->byte_len == sizeof buffer->grh + length);
	expect_bytes(buffer->message, expected, length, seed, "a datagram");
	board_count(TOTAL_DATAGRAMS, 1);
}

static void complete(struct datagrams *datagrams, const struct ibv_wc *wc, bool closing)
{
	struct buffer *buffer = &datagrams->buffers[wc->wr_id % BUFFERS];

	if (atomic_exchange(&buffer->work_id, 0) != wc->wr_id)
		fail("doubled completion: datagram %" PRIx64 " is not posted", wc->wr_id);
	board_count(TOTAL_COMPLETIONS, 1);
	if (wc->wr_id % BUFFERS < DEPTH) {
		/* Only `fail completion` fails a send. */
		if (wc->status != IBV_WC_SUCCESS && !closing) {
			must(board->rough);
			must(!ibv_modify_qp(datagrams->qp,
					    &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
					    IBV_QP_STATE));
		}
		must(!ibv_destroy_ah(buffer->ah));
		buffer->taken = false;
		return;
	}
	must(wc->status == IBV_WC_SUCCESS || (closing && wc->status == IBV_WC_WR_FLUSH_ERR));
	if (wc->status == IBV_WC_SUCCESS)
		check_arrival(buffer, wc);
	if (!closing)
		post_receive(datagrams, buffer);
}

static void take_completions(struct datagrams *datagrams, bool closing)
{
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(datagrams->cq, 1, &wc)) == 1)
		complete(datagrams, &wc, closing);
	must(count == 0);
}

void datagrams_exchange(struct datagrams *datagrams, struct rng *rng)
{
	for (uint32_t count = rng_below(rng, 4); count; count--)
		post_send(datagrams, rng);
	take_completions(datagrams, false);
}

static void show_address(struct datagrams *datagrams, const struct rdma_cm_id *bound,
			 struct board_worker *shown)
{
	const union ibv_gid *own = &bound->route.addr.addr.ibaddr.sgid;
	struct ibv_port_attr port;
	union ibv_gid gid;

	for (;; datagrams->gid_index++) {
		must(!ibv_query_gid(bound->verbs, PORT, datagrams->gid_index, &gid));
		if (memcmp(gid.raw, own->raw, sizeof gid.raw) == 0)
			break;
	}
	must(!ibv_query_port(bound->verbs, PORT, &port));
	shown->gid[0] = gid.global.subnet_prefix;
	shown->gid[1] = gid.global.interface_id;
	shown->lid = port.lid;
	shown->qpn = datagrams->qp->qp_num;
}

struct datagrams *datagrams_open(struct ibv_pd *pd, const struct rdma_cm_id *bound, uint32_t worker)
{
	struct datagrams *datagrams = calloc(1, sizeof *datagrams);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .qkey = QKEY, .port_num = PORT };
	struct ibv_qp_init_attr init = { .cap = { DEPTH, DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_UD,
					 .sq_sig_all = true };

	must(datagrams);
	must(datagrams->mr = ibv_reg_mr(pd, datagrams->buffers, sizeof datagrams->buffers,
					IBV_ACCESS_LOCAL_WRITE));
	must(datagrams->cq = ibv_create_cq(pd->context, BUFFERS, NULL, NULL, 0));
	init.send_cq = init.recv_cq = datagrams->cq;
	must(datagrams->qp = ibv_create_qp(pd, &init));
	must(!ibv_modify_qp(datagrams->qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	must(!ibv_modify_qp(datagrams->qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	must(!ibv_modify_qp(datagrams->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
	for (uint32_t i = DEPTH; i < BUFFERS; i++)
		post_receive(datagrams, &datagrams->buffers[i]);
	show_address(datagrams, bound, &board->workers[worker]);
	return datagrams;
}

void datagrams_close(struct datagrams *datagrams)
{
	must(!ibv_modify_qp(datagrams->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			    IBV_QP_STATE));
	take_completions(datagrams, true);
	for (uint32_t i = 0; i < BUFFERS; i++)
		if (datagrams->buffers[i].work_id)
			fail("lost completion: datagram %" PRIx64, datagrams->buffers[i].work_id);
	must(!ibv_destroy_qp(datagrams->qp));
	must(!ibv_destroy_cq(datagrams->cq));
	must(!ibv_dereg_mr(datagrams->mr));
	free(datagrams);
}
