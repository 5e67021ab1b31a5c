/* Answers that the host gives late: send completions and routes. Neither may hurt. */
#include "cm/ib_cm.h"
#include "sim/ladder.h"

static void complete(struct sim *s, enum sim_side side, enum cm_mad_kind kind)
{
	list_for_each(debt, &s->debts, struct sim_debt, link) {
		if (debt->side == side && debt->send && debt->kind == kind) {
			sim_pay(s, debt);
			return;
		}
	}
	fail_msg("%c is owed no completion for a %s", sim_name(side), cm_mad_name(kind));
}

static void a_cancelled_rep_does_not_pass_for_a_failed_dreq(void **state)
{
	struct sim *s = *state;

	listening(s, B);
	s->late_completions = true;

	struct pair p = established(s);

	ok(sim_disconnect(s, p.b));
	complete(s, B, CM_MAD_REP);
	assert_int_equal(counted(s, B, CM_COUNT_LATE_COMPLETIONS), 1);
	assert_string_equal(state_of(s, p.b), "DREQ_SENT");
	wire(s, "A x--DREQ--- B");
	quiet(s);

	sim_advance(s, PASSIVE_RESEND_NS);
	wire(s, "A <--DREQ--- B");
	expect(s, p.a, CM_EVENT_DISCONNECTED, 0);
	ok(sim_disconnect(s, p.a));
	wire(s, "A ---DREP--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	quiet(s);

	/* Both DREQs have yet to complete. That keeps the connection, but not the id. */
	sim_destroy(s, p.b);
	assert_string_equal(dying(s), "connection, held by send queue, timewait; ");
	sim_pay_all(s);
	assert_string_equal(dying(s), "connection, held by timewait; ");
}

static void a_cancelled_req_does_not_either(void **state)
{
	struct sim *s = *state;

	listening(s, B);
	s->late_completions = true;

	struct pair p = established(s);

	ok(sim_disconnect(s, p.a));
	complete(s, A, CM_MAD_REQ);
	wire(s, "A ---DREQ--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	sim_destroy(s, p.b);
	wire(s, "A <--DREP--- B");
	expect(s, p.a, CM_EVENT_DISCONNECTED, 0);
}

static void retries_do_not_wait_for_completions_but_the_timeout_does(void **state)
{
	struct sim *s = *state;

	s->late_completions = true;

	struct sim_id *a = connecting(s, A, B);

	sim_advance(s, TRANSMISSIONS * ACTIVE_RESEND_NS);
	assert_int_equal(flush(s), TRANSMISSIONS);
	for (int i = 0; i < TRANSMISSIONS; i++) {
		quiet(s);
		complete(s, A, CM_MAD_REQ);
	}
	expect(s, a, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

static void an_answer_that_beats_the_report_of_a_timeout_wins(void **state)
{
	struct sim *s = *state;

	listening(s, B);
	s->late_completions = true;

	struct pair p = confirmed(s);

	sim_advance(s, TRANSMISSIONS * PASSIVE_RESEND_NS);
	wire(s, "A ---RTU--> B");
	expect(s, p.b, CM_EVENT_ESTABLISHED, 0);
	ok(sim_disconnect(s, p.b));
	flush(s);
	sim_pay_all(s);
	assert_string_equal(state_of(s, p.b), "DREQ_SENT");
}

static void a_completion_may_come_after_timewait_and_destroy(void **state)
{
	struct sim *s = *state;

	listening(s, B);
	s->late_completions = true;
	sim_destroy(s, established(s).a);
	wire(s, "A ---DREQ--x B");
	sim_advance(s, TIMEWAIT_NS);
	assert_string_equal(dying(s), "connection, held by send queue; ");
	complete(s, A, CM_MAD_REQ);
	assert_string_equal(dying(s), "");
}

static void a_request_cannot_join_a_listener_whose_destruction_has_begun(void **state)
{
	struct sim *s = *state;
	struct sim_id *listener = listening(s, B), *a = connecting(s, A, B);

	s->late_routes = true;
	wire(s, "A ---REQ--> B");
	sim_destroy(s, listener);
	assert_string_equal(dying(s), "id, held by arrival of id; ");
	/* The port is free at once, and its next listener does not inherit the request. */
	listening(s, B);
	sim_pay_all(s);
	assert_string_equal(dying(s), "");
	wire(s, "A <--REJ 28--- B");
	expect(s, a, CM_EVENT_REJECTED, 28);
}

static void an_id_destroyed_during_its_route_lookup_gets_no_event(void **state)
{
	struct sim *s = *state;
	struct sim_id *a = sim_id_create(s, A, CM_SPACE_TCP);

	s->late_own_routes = true;
	assert_int_equal(sim_resolve(a, B), -EINVAL);
	sim_destroy(s, a);
	assert_string_equal(dying(s), "id, held by route lookup; ");
	sim_pay_all(s);
	assert_string_equal(dying(s), "");
}

static void nothing_can_be_added_to_a_dying_node(void **state)
{
	const struct cm_id_params params = { .space = CM_SPACE_TCP };
	struct sim *s = *state;
	struct sim_debt *debt;
	struct ib_cm_service *service;
	struct cm_adapter *adapter;
	struct cm_id *id;

	/* A completion that is still owed keeps the old node from being freed. */
	s->late_completions = true;
	connecting(s, A, B);
	wire(s, "A ---REQ--x B");
	debt = list_first(&s->debts, struct sim_debt, link);
	list_remove(&debt->link);

	struct cm_node *node = s->nodes[A].cm;

	sim_restart(s, A);
	assert_string_equal(dying(s), "connection manager, held by attachment of CM adapter; "
				      "connection, held by send queue; "
				      "CM adapter, held by attachment of connection; ");
	assert_int_equal(cm_id_create(node, &params, &id), -EIDRM);
	assert_int_equal(cm_adapter_create(node, sim_device(A, 1), &adapter), -EIDRM);
	assert_int_equal(ib_cm_listen(node, 1, NULL, NULL, &service), -EIDRM);
	sim_pay(s, debt);
	assert_string_equal(dying(s), "");
}

static void a_listen_that_finds_no_memory_leaves_nothing(void **state)
{
	struct sim *s = *state;
	size_t blocks = s->blocks;
	unsigned nth = 0;

	for (s->fail_allocation = ++nth; !sim_listen(s, B, CM_SPACE_TCP, 0);
	     s->fail_allocation = ++nth)
		assert_int_equal(s->blocks, blocks);
	s->fail_allocation = 0;
	assert_true(nth > 3);
	established(s);
}

static void a_node_may_be_destroyed_with_everything_under_way(void **state)
{
	struct sim *s = *state;

	listening(s, B);
	s->late_completions = true;
	established(s);
	sim_destroy(s, established(s).b);
	wire(s, "A x--DREQ--- B");
	requested(s);
	s->late_routes = true;
	connecting(s, A, B);
	wire(s, "A ---REQ--> B");
	sim_restart(s, B);
	quiet(s);
	assert_string_equal(dying(s), "");
}

static void a_request_that_the_host_cannot_take_gets_another_chance(void **state)
{
	struct sim *s = *state;
	struct pair p = { .a = connecting(s, A, B) };

	listening(s, B);
	s->refuse_requests = true;
	wire(s, "A ---REQ--> B");
	quiet(s);
	s->refuse_requests = false;
	sim_advance(s, ACTIVE_RESEND_NS);
	wire(s, "A ---REQ--> B");
	p.b = incoming(s, NULL);
	ok(sim_accept(s, p.b, NULL));
	finish_handshake(s, p);
}

/* Delivers the message with each of its allocations failing in turn, until none is left to fail. */
static void starve(struct sim *s, enum sim_side to, const char *arrow)
{
	unsigned nth = 0;

	do {
		assert_true(list_is_empty(&s->events));
		s->fail_allocation = ++nth;
		wire(s, arrow);
	} while (!s->fail_allocation);
	s->fail_allocation = 0;
	assert_true(nth > 1);
	assert_int_equal(counted(s, to, CM_COUNT_NO_MEMORY), nth - 1);
}

static void a_message_that_finds_no_memory_is_as_good_as_lost(void **state)
{
	struct sim *s = *state;
	struct pair p = { .a = connecting(s, A, B) };

	listening(s, B);
	starve(s, B, "A ---REQ-->> B");
	p.b = incoming(s, NULL);
	ok(sim_accept(s, p.b, NULL));
	starve(s, A, "A <<--REP--- B");
	expect(s, p.a, CM_EVENT_CONNECT_RESPONSE, 0);
	assert_int_equal(flush(s), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LADDER(a_cancelled_rep_does_not_pass_for_a_failed_dreq),
		LADDER(a_cancelled_req_does_not_either),
		LADDER(retries_do_not_wait_for_completions_but_the_timeout_does),
		LADDER(an_answer_that_beats_the_report_of_a_timeout_wins),
		LADDER(a_completion_may_come_after_timewait_and_destroy),
		LADDER(a_request_cannot_join_a_listener_whose_destruction_has_begun),
		LADDER(an_id_destroyed_during_its_route_lookup_gets_no_event),
		LADDER(nothing_can_be_added_to_a_dying_node),
		LADDER(a_listen_that_finds_no_memory_leaves_nothing),
		LADDER(a_node_may_be_destroyed_with_everything_under_way),
		LADDER(a_request_that_the_host_cannot_take_gets_another_chance),
		LADDER(a_message_that_finds_no_memory_is_as_good_as_lost),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
