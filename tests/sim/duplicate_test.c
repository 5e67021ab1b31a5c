/* Telling a duplicate from a stale connection. */
#include "sim/ladder.h"

static void many_copies_of_a_req_give_one_request_and_no_rej(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = { .a = connecting(s, A, B) };

	wire(s, "A ---REQ-->> B");
	p.b = incoming(s, NULL);
	wire(s, "A ---REQ-->> B");
	wire(s, "A x--MRA--- B");
	ok(sim_accept(s, p.b, NULL));
	wire(s, "A ---REQ-->> B");
	finish_handshake(s, p);
	wire(s, "A ---REQ-->> B");
	ok(sim_disconnect(s, p.a));
	wire(s, "A ---DREQ--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	wire(s, "A ---REQ-->> B");
	sim_destroy(s, p.b);
	wire(s, "A <--DREP--- B");
	expect(s, p.a, CM_EVENT_DISCONNECTED, 0);
	wire(s, "A ---REQ-->> B");
	sim_advance(s, TIMEWAIT_NS);
	expect(s, p.a, CM_EVENT_TIMEWAIT_EXIT, 0);
	wire(s, "A ---REQ--> B");
	assert_int_equal(counted(s, B, CM_COUNT_DUPLICATE), 6);
	assert_int_equal(cm_node_counters(s->nodes[B].cm)->sent[CM_MAD_REJ], 0);
}

static void a_copy_that_comes_while_the_first_is_being_set_up_is_a_duplicate(void **state)
{
	struct sim *s = *state;

	listening(s, B);
	s->late_routes = true;

	struct pair p = { .a = connecting(s, A, B) };

	wire(s, "A ---REQ-->> B");
	wire(s, "A ---REQ--> B");
	wire(s, "A <--MRA--- B");
	quiet(s);
	sim_pay_all(s);
	p.b = incoming(s, NULL);
	quiet(s);
	ok(sim_accept(s, p.b, NULL));
	finish_handshake(s, p);
}

static void a_retry_is_not_refused_though_the_backlog_is_full_or_the_listener_gone(void **state)
{
	struct sim *s = *state;
	struct sim_id *listener = sim_listen(s, B, CM_SPACE_TCP, 1);
	struct pair p = { .a = connecting(s, A, B) };

	wire(s, "A ---REQ-->> B");
	p.b = incoming(s, NULL);
	wire(s, "A ---REQ-->> B");
	wire(s, "A <--MRA--- B");
	cm_id_fetched(p.b->cm);
	sim_destroy(s, listener);
	wire(s, "A ---REQ--> B");
	wire(s, "A <--MRA--- B");
}

static void a_retry_after_a_lost_rej_gets_that_rej_and_is_no_new_request(void **state)
{
	struct sim *s = *state;

	/* B's timers are no guide to how long A goes on. */
	cm_node_set_speedup(s->nodes[B].cm, 1000);
	listening(s, B);

	struct pair p = requested(s);

	ok(cm_id_reject(p.b->cm, CM_REJ_VENDOR_OPTION, "busy", sizeof "busy"));
	sim_destroy(s, p.b);
	for (int i = 1; i < TRANSMISSIONS; i++) {
		wire(s, "A x--REJ 35--- B");
		sim_advance(s, ACTIVE_RESEND_NS);
		wire(s, "A ---REQ--> B");
	}
	wire(s, "A <--REJ 35--- B");
	assert_string_equal(expect(s, p.a, CM_EVENT_REJECTED, 35).param.private_data, "busy");
}

static void a_req_that_outlasts_every_rep_is_no_new_request(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = accepted(s);

	sim_advance(s, TRANSMISSIONS * PASSIVE_RESEND_NS);
	expect(s, p.b, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	flush(s);
	sim_advance(s, ACTIVE_RESEND_NS);
	wire(s, "A ---REQ--> B");
}

static void copies_of_a_rep_give_one_response(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = accepted(s);

	wire(s, "A <<--REP--- B");
	expect(s, p.a, CM_EVENT_CONNECT_RESPONSE, 0);
	ok(sim_establish(s, p.a));
	wire(s, "A <--REP--- B");
	wire(s, "A ---RTU--> B");
	wire(s, "A ---RTU--> B");
	expect(s, p.b, CM_EVENT_ESTABLISHED, 0);
}

/* B still has `old`, whose peer QP A is about to use again. */
static void expect_stale_req_then_success(struct sim *s, struct pair old)
{
	struct sim_id *again = connecting(s, A, B);

	assert_int_equal(again->qpn, old.a->qpn);
	wire(s, "A ---REQ--> B");
	wire(s, "A <--REJ 10--- B");
	expect(s, again, CM_EVENT_REJECTED, 10);
	wire(s, "A <--DREQ--- B");
	wire(s, "A ---DREP--> B");
	expect(s, old.b, CM_EVENT_DISCONNECTED, 0);
	assert_int_equal(counted(s, B, CM_COUNT_STALE), 1);

	sim_destroy(s, again);
	sim_advance(s, TIMEWAIT_NS);
	expect(s, old.b, CM_EVENT_TIMEWAIT_EXIT, 0);
	assert_int_equal(established(s).a->qpn, old.a->qpn);
}

static void a_restarted_client_is_stale_once(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair old = established(s);

	sim_restart(s, A);
	expect_stale_req_then_success(s, old);
}

static void a_client_whose_dreq_was_lost_is_stale_once(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair old = established(s);

	sim_destroy(s, old.a);
	wire(s, "A ---DREQ--x B");
	sim_advance(s, TIMEWAIT_NS);
	expect_stale_req_then_success(s, old);
}

static void a_restarted_server_is_stale_once(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair old = established(s);

	sim_restart(s, B);
	listening(s, B);

	struct pair p = accepted(s);

	assert_int_equal(p.b->qpn, old.b->qpn);
	wire(s, "A <--REP--- B");
	assert_int_equal(wire(s, "A ---REJ 10--> B").rej.subject, CM_ABOUT_REP);
	expect(s, p.b, CM_EVENT_REJECTED, 10);
	wire(s, "A ---DREQ--> B");
	wire(s, "A <--DREP--- B");
	expect(s, old.a, CM_EVENT_DISCONNECTED, 0);
	sim_destroy(s, old.a);
	sim_destroy(s, p.b);

	/* The client has heard nothing, and its retry is the next attempt. */
	assert_string_equal(state_of(s, p.a), "REQ_SENT");
	sim_advance(s, ACTIVE_RESEND_NS);
	wire(s, "A ---REQ--> B");
	p.b = incoming(s, NULL);
	ok(sim_accept(s, p.b, NULL));
	assert_int_equal(p.b->qpn, old.b->qpn);
	finish_handshake(s, p);
}

static void an_old_connection_that_is_not_established_gets_no_dreq(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair old = requested(s);

	sim_restart(s, A);

	struct sim_id *again = connecting(s, A, B);

	wire(s, "A ---REQ--> B");
	wire(s, "A <--REJ 10--- B");
	expect(s, again, CM_EVENT_REJECTED, 10);
	assert_string_equal(state_of(s, old.b), "MRA_REQ_SENT");
}

static void the_same_ids_from_another_adapter_are_neither(void **state)
{
	struct sim *s = *state;
	struct cm_mad req = forged_req(B, 7, 7);

	listening(s, B);
	forge(s, B, &req);
	incoming(s, NULL);
	req.req.qp.ca_guid++;
	forge(s, B, &req);
	incoming(s, NULL);
}

static void a_restarted_node_is_not_taken_for_its_former_self(void **state)
{
	struct sim *s = *state;
	uint32_t first_ids[50];

	listening(s, B);
	for (size_t i = 0; i < ARRAY_SIZE(first_ids); i++) {
		connecting(s, A, B);
		first_ids[i] = wire(s, "A ---REQ--> B").local_id;
		sim_destroy(s, incoming(s, NULL));
		wire(s, "A x--REJ 28--- B");
		for (size_t j = 0; j < i; j++)
			assert_int_not_equal(first_ids[i], first_ids[j]);
		sim_restart(s, A);
	}
}

static void a_qp_number_is_held_until_its_timewait_is_over(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = established(s);

	sim_destroy(s, p.a);
	wire(s, "A ---DREQ--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	sim_destroy(s, p.b);
	wire(s, "A <--DREP--- B");
	sim_advance(s, TIMEWAIT_NS - 1);
	assert_int_not_equal(sim_free_qpn(s, A), p.a->qpn);
	assert_int_not_equal(sim_free_qpn(s, B), p.b->qpn);
	sim_advance(s, 1);
	assert_int_equal(sim_free_qpn(s, A), p.a->qpn);
	assert_int_equal(sim_free_qpn(s, B), p.b->qpn);
}

static void a_qp_number_that_two_connections_name_is_held_for_both(void **state)
{
	struct sim *s = *state;
	struct sim_id *ids[] = { resolved(s, A, B, CM_SPACE_TCP), resolved(s, A, B, CM_SPACE_TCP) };

	ok(sim_connect(s, ids[0], &(struct cm_conn_param){ .qp_num = 9 }));
	ok(sim_connect(s, ids[1], &(struct cm_conn_param){ .qp_num = 9 }));
	sim_destroy(s, ids[0]);
	assert_int_equal(s->nodes[A].held_qpns, 1 << 9);
	sim_destroy(s, ids[1]);
	assert_int_equal(s->nodes[A].held_qpns, 0);
	flush(s);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LADDER(many_copies_of_a_req_give_one_request_and_no_rej),
		LADDER(a_copy_that_comes_while_the_first_is_being_set_up_is_a_duplicate),
		LADDER(a_retry_is_not_refused_though_the_backlog_is_full_or_the_listener_gone),
		LADDER(a_retry_after_a_lost_rej_gets_that_rej_and_is_no_new_request),
		LADDER(a_req_that_outlasts_every_rep_is_no_new_request),
		LADDER(copies_of_a_rep_give_one_response),
		LADDER(a_restarted_client_is_stale_once),
		LADDER(a_client_whose_dreq_was_lost_is_stale_once),
		LADDER(a_restarted_server_is_stale_once),
		LADDER(an_old_connection_that_is_not_established_gets_no_dreq),
		LADDER(the_same_ids_from_another_adapter_are_neither),
		LADDER(a_restarted_node_is_not_taken_for_its_former_self),
		LADDER(a_qp_number_is_held_until_its_timewait_is_over),
		LADDER(a_qp_number_that_two_connections_name_is_held_for_both),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
