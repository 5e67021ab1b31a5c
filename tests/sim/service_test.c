/* The IB CM on its own, reached by service id, and its alternate paths. */
#include "sim/service_user.h"

#define TEXT(text) ((struct ib_cm_data){ text, sizeof(text) })

static struct service_user a, b;

static void connect_users(struct sim *s, bool alternate_paths)
{
	a = b = (struct service_user){ 0 };
	s->nodes[A].adapters[0]->has_alternate_paths = alternate_paths;
	s->nodes[B].adapters[0]->has_alternate_paths = alternate_paths;

	struct ib_cm_service *service = user_listen(s, B, &b);

	ok(user_connect(s, A, &a, IBV_QPT_RC,
			&(struct ib_cm_offer){ .qpn = 5, .data = TEXT("req") }));
	wire(s, "A ---REQ--> B");
	user_expect(&b, IB_CM_EVENT_REQUEST);
	assert_string_equal(b.mad.private_data, "req");
	ib_cm_unlisten(service);
	ok(ib_cm_accept(b.conn, &(struct ib_cm_offer){ .qpn = 6 }));
	wire(s, "A <<--REP--- B");
	user_expect(&a, IB_CM_EVENT_REPLY);
	ok(ib_cm_establish(a.conn, TEXT("rtu")));
	wire(s, "A ---RTU--x B");
	wire(s, "A <--REP--- B");
	wire(s, "A ---RTU--> B");
	user_expect(&b, IB_CM_EVENT_ESTABLISHED);
	assert_string_equal(b.mad.private_data, "rtu");
}

static void destroy_users(struct sim *s)
{
	quiet(s);
	user_expect(&a, IB_CM_EVENT_NONE);
	user_expect(&b, IB_CM_EVENT_NONE);
	ib_cm_destroy(a.conn);
	ib_cm_destroy(b.conn);
	flush(s);
}

static void a_repeated_drep_carries_the_same_private_data(void **state)
{
	struct sim *s = *state;

	connect_users(s, false);
	ok(ib_cm_disconnect(b.conn, TEXT("dreq")));
	wire(s, "A <<--DREQ--- B");
	user_expect(&a, IB_CM_EVENT_DISCONNECTED);
	assert_string_equal(a.mad.private_data, "dreq");
	ok(ib_cm_disconnect(a.conn, TEXT("drep")));
	wire(s, "A ---DREP--x B");
	wire(s, "A <--DREQ--- B");
	wire(s, "A ---DREP--> B");
	user_expect(&b, IB_CM_EVENT_DISCONNECTED);
	assert_string_equal(b.mad.private_data, "drep");
	destroy_users(s);
}

static void ports_and_service_ids_are_one_name_space(void **state)
{
	struct sim *s = *state;
	struct ib_cm_service *service;

	listening(s, B);
	assert_int_equal(ib_cm_listen(s->nodes[B].cm, cm_ip_service_id(CM_SPACE_TCP, SIM_PORT),
				      NULL, NULL, &service),
			 -EADDRINUSE);
}

static void expect_path(const struct service_user *user, enum sim_side side, uint8_t gid_index)
{
	const struct cm_path expected = user_path(side, gid_index);

	assert_true(gid_equal(&ib_cm_path(user->conn)->dgid, &expected.dgid));
	assert_int_equal(ib_cm_path(user->conn)->sgid_index, gid_index);
}

static void an_alternate_path_is_offered_taken_and_migrated_to(void **state)
{
	struct sim *s = *state;
	const struct cm_path alternate = user_path(A, 2);
	struct ib_uverbs_qp_attr attr;

	connect_users(s, true);
	ok(ib_cm_offer_path(a.conn, &alternate, IB_CM_NO_DATA));
	assert_int_equal(ib_cm_offer_path(a.conn, &alternate, IB_CM_NO_DATA), -EINVAL);
	wire(s, "A ---LAP--> B");
	user_expect(&b, IB_CM_EVENT_PATH_OFFERED);
	ok(ib_cm_defer(b.conn));
	sim_advance(s, ACTIVE_RESEND_NS);
	wire(s, "A ---LAP--> B");
	assert_int_equal(wire(s, "A <--MRA--- B").mra.subject, CM_ABOUT_OTHER);
	sim_advance(s, RESEND_AFTER_MRA_NS - 1);
	ok(ib_cm_answer_path(b.conn, CM_APR_OK, IB_CM_NO_DATA));
	wire(s, "A <--APR--- B");
	user_expect(&a, IB_CM_EVENT_PATH_ANSWERED);

	ib_cm_qp_attr(a.conn, IBV_QPS_RTS, &attr);
	assert_int_equal(attr.qp_attr_mask, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
	assert_memory_equal(attr.alt_ah_attr.grh.dgid, &alternate.dgid, sizeof alternate.dgid);
	expect_path(&a, A, 1);
	ok(ib_cm_notify(a.conn, IBV_EVENT_PATH_MIG));
	ok(ib_cm_notify(b.conn, IBV_EVENT_PATH_MIG));
	expect_path(&a, A, 2);
	expect_path(&b, B, 2);
	destroy_users(s);
}

static void a_refused_path_is_not_migrated_to(void **state)
{
	struct sim *s = *state;
	const struct cm_path alternate = user_path(A, 2);

	connect_users(s, true);
	ok(ib_cm_offer_path(a.conn, &alternate, IB_CM_NO_DATA));
	wire(s, "A ---LAP--> B");
	user_expect(&b, IB_CM_EVENT_PATH_OFFERED);
	ok(ib_cm_answer_path(b.conn, CM_APR_REJECT, IB_CM_NO_DATA));
	wire(s, "A <--APR--- B");
	user_expect(&a, IB_CM_EVENT_PATH_ANSWERED);
	assert_int_equal(a.mad.apr.status, CM_APR_REJECT);
	ok(ib_cm_notify(a.conn, IBV_EVENT_PATH_MIG));
	expect_path(&a, A, 1);
	destroy_users(s);
}

static void roce_drops_a_lap_and_the_connection_survives(void **state)
{
	struct sim *s = *state;
	const struct cm_path alternate = user_path(A, 2);

	connect_users(s, false);
	assert_int_equal(ib_cm_offer_path(a.conn, &alternate, IB_CM_NO_DATA), -EOPNOTSUPP);
	s->nodes[A].adapters[0]->has_alternate_paths = true;
	ok(ib_cm_offer_path(a.conn, &alternate, IB_CM_NO_DATA));
	for (int i = 0; i < TRANSMISSIONS; i++) {
		wire(s, "A ---LAP--> B");
		sim_advance(s, ACTIVE_RESEND_NS);
	}
	user_expect(&a, IB_CM_EVENT_LAP_UNANSWERED);
	assert_int_equal(counted(s, B, CM_COUNT_UNEXPECTED), TRANSMISSIONS);
	assert_int_equal(ib_cm_notify(a.conn, IBV_EVENT_COMM_EST), -EISCONN);
	destroy_users(s);
}

static void a_req_can_bring_its_alternate_path(void **state)
{
	struct sim *s = *state;
	struct cm_path alternate = user_path(A, 2);
	struct ib_uverbs_qp_attr attr;

	a = b = (struct service_user){ 0 };
	s->nodes[B].adapters[0]->has_alternate_paths = true;

	struct ib_cm_service *service = user_listen(s, B, &b);

	a.alternate = &alternate;
	alternate.packet_life_time = CM_TIMEOUT_CODE_MAX + 1;
	assert_int_equal(user_connect(s, A, &a, IBV_QPT_RC, &(struct ib_cm_offer){ 0 }), -EINVAL);
	alternate.packet_life_time = 20;
	assert_int_equal(user_connect(s, A, &a, IBV_QPT_XRC_SEND, &(struct ib_cm_offer){ 0 }),
			 -EINVAL);
	ok(user_connect(s, A, &a, IBV_QPT_RC, &(struct ib_cm_offer){ .qpn = 5 }));
	wire(s, "A ---REQ--> B");
	user_expect(&b, IB_CM_EVENT_REQUEST);
	ib_cm_qp_attr(b.conn, IBV_QPS_RTR, &attr);
	assert_true(attr.qp_attr_mask & IBV_QP_ALT_PATH);
	assert_int_equal(attr.alt_timeout, 21);
	assert_memory_equal(attr.alt_ah_attr.grh.dgid, &alternate.sgid, sizeof alternate.sgid);
	ib_cm_unlisten(service);
	destroy_users(s);
}

static void an_id_leaves_a_lap_unanswered_and_still_disconnects(void **state)
{
	struct sim *s = *state;
	const struct cm_path alternate = user_path(A, 2);

	s->nodes[B].adapters[0]->has_alternate_paths = true;
	listening(s, B);

	struct pair p = established(s);

	sim_destroy(s, p.a);

	const struct cm_mad dreq = wire(s, "A ---DREQ--x B");

	forge(s, B,
	      &(struct cm_mad){ .kind = CM_MAD_LAP,
				.local_id = dreq.local_id,
				.remote_id = dreq.remote_id,
				.lap.path = ib_cm_path_to_wire(&alternate) });
	assert_string_equal(state_of(s, p.b), "LAP_RCVD");
	quiet(s);
	forge(s, B, &dreq);
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LADDER(a_repeated_drep_carries_the_same_private_data),
		LADDER(ports_and_service_ids_are_one_name_space),
		LADDER(an_alternate_path_is_offered_taken_and_migrated_to),
		LADDER(a_refused_path_is_not_migrated_to),
		LADDER(roce_drops_a_lap_and_the_connection_survives),
		LADDER(a_req_can_bring_its_alternate_path),
		LADDER(an_id_leaves_a_lap_unanswered_and_still_disconnects),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
