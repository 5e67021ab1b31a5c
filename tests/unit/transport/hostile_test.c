/* Trains that no correct peer sends. */
#include "wire.h"

enum { OPEN_AT = 64 * 1024, OPEN_SIZE = 16 * 1024, UNTOUCHED = 0xa5 };

/* Mostly plausible, so that it gets past the first checks. */
static struct train random_train(struct wire *wire, const struct mr *open)
{
	struct rng *rng = &wire->rng;
	const struct qp *qp = wire->b.qp;
	struct train train = { .op = (uint8_t)rng_below(rng, TRAIN_OP_COUNT + 1),
			       .flags = (uint8_t)rng_next(rng),
			       .service = IBV_QPT_RC,
			       .mtu = (uint8_t)(rng_below(rng, 4) ? IBV_MTU_1024 : rng_next(rng)),
			       .dest_qpn = qp->qpn,
			       .length = rng_below(rng, 5) * 1024,
			       .ack_psn = rng_below(rng, 40),
			       .immediate = open->key };

	train.psn =
		train_is_request(&train) ? qp->responder.expected_psn : qp->requester.unacked_psn;
	train.psn = psn_add(train.psn, rng_below(rng, 4) ? 0 : rng_below(rng, 9) - 4);
	train.remote.range = (struct remote_range){
		OPEN_AT - 4096 + rng_below(rng, OPEN_SIZE + 8192), open->key,
		rng_below(rng, 2) ? train.length : (uint32_t)rng_next(rng) >> rng_below(rng, 32)
	};
	return train;
}

static void random_trains_touch_only_what_was_offered(void **state)
{
	uint64_t taken = 0;

	(void)state;
	for (uint64_t seed = 0; seed < 1500; seed++) {
		struct wire *wire = wire_create(seed, 0);
		struct end *b = &wire->b;
		struct region region = { (uintptr_t)b->memory + OPEN_AT, OPEN_SIZE, OPEN_AT,
					 IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE };
		struct packet packet = { 0 };
		struct mr *open;

		memset(b->memory + OPEN_AT - 8192, UNTOUCHED, OPEN_SIZE + 2 * 8192);
		assert_int_equal(mr_create(b->pd, &region, &open), 0);
		post_recv(b, OPEN_AT + OPEN_SIZE - 3000, 3000);
		post_send(b, IBV_WR_RDMA_READ, OPEN_AT + OPEN_SIZE - 5000, 0, 5000);
		post_send(b, IBV_WR_SEND, OPEN_AT, 0, 5000);
		for (int i = 0; i < 50; i++) {
			packet.train = random_train(wire, open);
			wire_deliver(b, &packet);
			b->in_flight = 0;
		}
		for (int i = 1; i <= 8192; i++)
			assert_true(b->memory[OPEN_AT - i] == UNTOUCHED &&
				    b->memory[OPEN_AT + OPEN_SIZE - 1 + i] == UNTOUCHED);
		assert_true(b->cq->count <= 3);
		taken += hca_counters(&b->hca)->received_bytes;
		assert_int_equal(mr_destroy(open), 0);
		wire_destroy(wire);
	}
	assert_int_not_equal(taken, 0);
}

static void strays_are_counted_and_change_nothing(void **state)
{
	struct wire *wire = wire_create(1, 0);
	const struct transport_counters *counters = hca_counters(&wire->b.hca);

	(void)state;
	post_recv(&wire->b, 0, 8);
	post_send(&wire->a, IBV_WR_SEND, 0, 0, 8);

	struct packet good = wire_take(&wire->a), bad = good;

	bad.train.dest_qpn ^= 1 << QPN_INDEX_BITS;
	wire_deliver(&wire->b, &bad);
	bad = good;
	bad.train.service = IBV_QPT_UC;
	wire_deliver(&wire->b, &bad);
	assert_int_equal(counters->dropped_unknown_qp, 2);
	bad = good;
	bad.train.op = TRAIN_OP_COUNT;
	wire_deliver(&wire->b, &bad);
	assert_int_equal(counters->dropped_malformed, 1);
	hca_receive(&wire->b.hca, &wire->a.link, &good.train, good.payload);
	assert_int_equal(counters->dropped_wrong_source, 1);
	assert_int_equal(wire->b.cq->count, 0);

	wire_deliver(&wire->b, &good);
	expect_completion(&wire->b, IBV_WC_SUCCESS);
	wire_destroy(wire);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_trains_touch_only_what_was_offered),
		cmocka_unit_test(strays_are_counted_and_change_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
