/* QP numbers that the host holds, as it does during timewait. */
#include <errno.h>

#include "wire.h"

static uint32_t released; /* the one number that is not held, or 0 */

static bool holds_the_rest(struct hca *hca, uint32_t qpn)
{
	(void)hca;
	return qpn != released;
}

static void no_qp_is_made_while_every_free_number_is_held(void **state)
{
	struct wire *wire = wire_create(1, 0);
	struct end *a = &wire->a;
	const struct hca_host *usual = a->hca.host;
	struct hca_host holding = *usual;
	struct qp_init init = {
		.type = IBV_QPT_RC, .send_cq = a->cq, .recv_cq = a->cq, .listener = &a->listener
	};
	struct qp *qp, *another;

	(void)state;
	holding.qpn_is_held = holds_the_rest;
	a->hca.host = &holding;
	assert_int_equal(qp_create(a->pd, &init, &qp), -ENOMEM);
	assert_int_equal(a->hca.count.qp, 1);

	/* The search starts just past the last number, so each of these is near its far end. */
	for (uint32_t back = 1; back <= 64; back++) {
		released = a->hca.slot << QPN_INDEX_BITS | qpn_index(a->qp->qpn - back);
		assert_int_equal(qp_create(a->pd, &init, &qp), 0);
		assert_int_equal(qp->qpn, released);
		assert_int_equal(qp_create(a->pd, &init, &another), -ENOMEM);
		assert_int_equal(qp_destroy(qp), 0);
	}

	post_recv(&wire->b, 0, 8);
	post_send(a, IBV_WR_SEND, 0, 0, 8);
	wire_run(wire);
	expect_completion(&wire->b, IBV_WC_SUCCESS);
	a->hca.host = usual;
	wire_destroy(wire);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_qp_is_made_while_every_free_number_is_held),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
