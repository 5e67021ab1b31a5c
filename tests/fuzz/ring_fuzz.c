/* The slots of a shared-memory ring, for an RC QP. A slot with an odd stamp lets time pass. */
#include <stdlib.h>

#include "fuzz.h"
#include "link/shm_peer.h"
#include "victim.h"

/* The linker's --wrap joins the ring to the wire: the QP takes trains from its own link alone. */
__typeof__(hca_receive) __real_hca_receive, __wrap_hca_receive;

void __wrap_hca_receive(struct hca *hca, struct link *link, const struct train *train,
			const uint8_t *payload)
{
	(void)link;
	__real_hca_receive(hca, &container_of(hca, struct end, hca)->link, train, payload);
}

void fuzz_one(struct reader input)
{
	/* On the heap, since ASan guards no variable that is aligned to a page. */
	struct ring *ring = aligned_alloc(_Alignof(struct ring), sizeof *ring);
	struct wire *wire = wire_create(1, 0);
	struct shm_port port = { .hca = &wire->b.hca };
	struct shm_peer peer = { .in = ring, .port = &port };

	assert(ring);
	memset(ring, 0, offsetof(struct ring, data));
	victim_post(&wire->b);
	while (input.left >= sizeof(struct slot)) {
		struct slot *slot = &ring->slots[peer.taken % RING_SLOTS];
		uint32_t count = peer.taken + 1;

		read_bytes(&input, slot, sizeof *slot);

		bool time_passes = atomic_exchange(&slot->stamp, count) % 2;

		shm_receive(&peer);
		assert(peer.taken == count);
		victim_go_on(&wire->b, time_passes);
	}
	wire_destroy(wire);
	free(ring);
}

static void add_slot(const struct packet *sent)
{
	struct slot slot = { .payload = RING_DATA_SIZE - sent->train.length, .train = sent->train };

	if (sent->train.op == TRAIN_SEND && sent->train.length <= TRAIN_SHORT_PAYLOAD)
		slot.payload = PAYLOAD_IN_SLOT;
	add_bytes(&slot, sizeof slot);
}

void fuzz_seeds(void)
{
	for (unsigned scene = 0; scene < VICTIM_SCENES; scene++) {
		victim_record(scene, add_slot);
		finish_seed();
	}
	victim_record_naks(add_slot);
	finish_seed();
}
