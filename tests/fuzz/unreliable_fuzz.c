/* Trains for a UC and a UD QP that have receives posted. A step is a train and its payload. */
#include <stdlib.h>

#include "fuzz.h"
#include "unit/transport/wire.h"

enum { RECEIVES = 3, LENGTH = 600, PART = 256, AT = MEMORY_SIZE - LENGTH, QKEY = 7 };

struct scene {
	struct wire *wire;
	struct qp *uc, *ud;
};

static struct qp *open_qp(struct end *end, enum ibv_qp_type type, uint32_t to_init, uint32_t to_rtr)
{
	struct qp_init init = { .type = type,
				.send_cq = end->cq,
				.recv_cq = end->cq,
				.cap = { 1, RECEIVES, 1, 1, 0 },
				.listener = &end->listener };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = DEVICE_PORT,
				    .qkey = QKEY,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .ah_attr = { .is_global = 1,
						 .port_num = DEVICE_PORT,
						 .grh.dgid.raw = { 0xfe, 0x80 } },
				    .path_mtu = IBV_MTU_256,
				    .dest_qp_num = end->wire->a.qp->qpn };
	struct ibv_sge sge = { AT, LENGTH, end->mr->key };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct qp *qp;

	assert_int_equal(qp_create(end->pd, &init, &qp), 0);
	to_init |= IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	assert_int_equal(qp_modify(qp, &attr, to_init), 0);
	attr.qp_state = IBV_QPS_RTR;
	assert_int_equal(qp_modify(qp, &attr, IBV_QP_STATE | to_rtr), 0);
	for (int i = 0; i < RECEIVES; i++)
		assert_int_equal(qp_post_recv(qp, &wr), 0);
	return qp;
}

static struct scene open_scene(void)
{
	struct scene scene = { .wire = wire_create(1, 0) };

	scene.uc = open_qp(&scene.wire->b, IBV_QPT_UC, IBV_QP_ACCESS_FLAGS,
			   IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN);
	scene.ud = open_qp(&scene.wire->b, IBV_QPT_UD, IBV_QP_QKEY, 0);
	return scene;
}

static void close_scene(struct scene scene)
{
	assert_int_equal(qp_destroy(scene.uc), 0);
	assert_int_equal(qp_destroy(scene.ud), 0);
	wire_destroy(scene.wire);
}

void fuzz_one(struct reader input)
{
	struct scene scene = open_scene();
	struct end *b = &scene.wire->b;
	struct fuzz_step step;

	while (read_step(&input, &step)) {
		struct reader reader = reader_over(step.bytes, step.size);
		struct train train;

		read_bytes(&reader, &train, sizeof train);
		train.length = (uint32_t)reader.left;

		uint8_t *payload = exact_copy(reader.next, reader.left);

		hca_receive(&b->hca, &b->link, &train, payload);
		free(payload);
	}
	assert(b->cq->count <= 2 * RECEIVES);
	close_scene(scene);
}

/* It arrives at once too, so that fuzz_seeds() can tell that the seeds are sound. */
static void add_train(struct end *end, const struct qp *qp, struct train train)
{
	struct packet packet = { .train = train };

	packet.train.service = (uint8_t)qp->type;
	packet.train.dest_qpn = qp->qpn;
	packet.train.mtu = IBV_MTU_256;
	packet.train.length = PART;
	add_step(0, &packet, sizeof train + PART);
	wire_deliver(end, &packet);
}

void fuzz_seeds(void)
{
	struct scene scene = open_scene();
	struct end *b = &scene.wire->b;

	add_train(b, scene.ud, (struct train){ .flags = TRAIN_ONLY, .datagram.qkey = QKEY });
	finish_seed();
	add_train(b, scene.uc, (struct train){ .flags = TRAIN_FIRST });
	add_train(b, scene.uc, (struct train){ .flags = TRAIN_LAST, .psn = 1 });
	finish_seed();
	add_train(b, scene.uc,
		  (struct train){ .op = TRAIN_WRITE,
				  .flags = TRAIN_ONLY | TRAIN_IMMEDIATE,
				  .psn = 2,
				  .remote.range = { MEMORY_SIZE - PART, b->mr->key, PART } });
	finish_seed();
	for (int i = 0; i < 3; i++)
		expect_completion(b, IBV_WC_SUCCESS);
	close_scene(scene);
}
