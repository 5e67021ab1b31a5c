#include "victim.h"

#include <assert.h>

/* Two packets. The buffers end where the memory does. */
enum { LENGTH = 1100, AT = MEMORY_SIZE - LENGTH, RECEIVES = 3, MOST_REQUESTS = 4 };

void victim_post(struct end *victim)
{
	for (int i = 0; i < RECEIVES; i++)
		post_recv(victim, AT, LENGTH);
	post_send(victim, IBV_WR_RDMA_READ, AT, 0, LENGTH);
	post_send(victim, IBV_WR_SEND, AT, 0, LENGTH);
	post_send(victim, IBV_WR_RDMA_WRITE, AT, 0, LENGTH);
	if (victim->hca.info.kind != DEVICE_IWARP)
		post_send(victim, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0, sizeof(uint64_t));
}

void victim_post_peer(struct end *peer, unsigned scene)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		uint32_t length;
	} scenes[VICTIM_SCENES] = {
		{ IBV_WR_SEND, 16 },
		{ IBV_WR_SEND, LENGTH },
		{ IBV_WR_RDMA_WRITE, LENGTH },
		{ IBV_WR_RDMA_READ, LENGTH },
		{ IBV_WR_RDMA_WRITE_WITH_IMM, 16 },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, sizeof(uint64_t) },
	};

	post_recv(peer, 0, LENGTH);
	post_send(peer, scenes[scene].opcode, 0, MEMORY_SIZE - scenes[scene].length,
		  scenes[scene].length);
}

void victim_check(const struct end *victim)
{
	assert(victim->cq->count <= RECEIVES + MOST_REQUESTS);
}

void victim_record(unsigned scene, void (*show)(const struct packet *packet))
{
	struct wire *wire = wire_create(1, 0);

	victim_post(&wire->b);
	victim_post_peer(&wire->a, scene);
	while (wire->a.in_flight || wire->b.in_flight) {
		while (wire->b.in_flight)
			wire_pass(&wire->b);
		hca_send_owed_acks(&wire->a.hca);
		while (wire->a.in_flight) {
			struct packet packet = wire_pass(&wire->a);

			show(&packet);
		}
	}
	assert(wire->b.cq->count >= MOST_REQUESTS);
	wire_destroy(wire);
}

void victim_record_naks(void (*show)(const struct packet *packet))
{
	static const uint8_t syndromes[] = { SYNDROME_NAK_SEQUENCE, SYNDROME_RNR + 1,
					     SYNDROME_NAK_ACCESS };
	struct wire *wire = wire_create(1, 0);
	struct packet nak = { .train = qp_train(wire->a.qp, TRAIN_ACK, 0) };

	nak.train.flags = TRAIN_ONLY;
	for (size_t i = 0; i < ARRAY_SIZE(syndromes); i++) {
		nak.train.syndrome = syndromes[i];
		show(&nak);
	}
	wire_destroy(wire);
}

void victim_go_on(struct end *victim, bool time_passes)
{
	hca_send_owed_acks(&victim->hca);
	victim->in_flight = 0;
	link_resume(&victim->link);
	if (time_passes)
		wire_next_timer(victim->wire);
	victim_check(victim);
}
