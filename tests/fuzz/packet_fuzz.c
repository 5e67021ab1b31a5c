/* Transport packets from another host, for an RC QP. A step of an odd kind lets time pass. */
#include <stdlib.h>

#include "fuzz.h"
#include "link/roce_train.h"
#include "victim.h"

void fuzz_one(struct reader input)
{
	struct wire *wire = wire_create(1, 0);
	struct roce_packet packet;
	struct fuzz_step step;

	victim_post(&wire->b);
	while (read_step(&input, &step)) {
		uint8_t *bytes = exact_copy(step.bytes, step.size);

		if (roce_packet_decode(&packet, bytes, step.size) == 0) {
			struct train train = train_of_packet(&packet);

			hca_receive(&wire->b.hca, &wire->b.link, &train, packet.payload);
		}
		free(bytes);
		victim_go_on(&wire->b, step.kind % 2);
	}
	wire_destroy(wire);
}

static void add_train(const struct packet *sent)
{
	uint32_t count = train_packet_count(&sent->train);
	uint8_t bytes[2 * ROCE_MAX_PAYLOAD];

	for (uint32_t i = 0; i < count; i++) {
		struct roce_packet packet = packet_of_train(&sent->train, i, count);

		packet.payload = sent->payload;
		packet.payload_size = train_part(&sent->train, i, 1).length;
		add_step(0, bytes, (size_t)roce_packet_encode(&packet, bytes, sizeof bytes));
	}
}

void fuzz_seeds(void)
{
	for (unsigned scene = 0; scene < VICTIM_SCENES; scene++) {
		victim_record(scene, add_train);
		finish_seed();
	}
	victim_record_naks(add_train);
	finish_seed();
}
