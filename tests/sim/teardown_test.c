/* Ending a connection: by DREQ, and by destroy or the death of its process in every state. */
#include "sim/ladder.h"

static struct pair connected(struct sim *s)
{
	listening(s, B);
	return established(s);
}

static void the_drep_waits_for_the_program_and_timewait_follows(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	ok(sim_disconnect(s, p.a));

	const struct cm_mad dreq = wire(s, "A ---DREQ--> B");

	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	quiet(s);
	ok(sim_disconnect(s, p.b));
	assert_int_equal(wire(s, "A <--DREP--- B").tid, dreq.tid);
	expect(s, p.a, CM_EVENT_DISCONNECTED, 0);
	ok(sim_disconnect(s, p.a));
	sim_advance(s, TIMEWAIT_NS - 1);
	quiet(s);
	sim_advance(s, 1);
	expect(s, p.a, CM_EVENT_TIMEWAIT_EXIT, 0);
	expect(s, p.b, CM_EVENT_TIMEWAIT_EXIT, 0);
}

static void every_dreq_lost_gives_16_transmissions_then_etimedout(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	ok(sim_disconnect(s, p.b));
	for (int i = 0; i < TRANSMISSIONS; i++) {
		wire(s, "A x--DREQ--- B");
		quiet(s);
		sim_advance(s, PASSIVE_RESEND_NS);
	}
	expect(s, p.b, CM_EVENT_DISCONNECTED, -ETIMEDOUT);
	sim_advance(s, TIMEWAIT_NS);
	expect(s, p.b, CM_EVENT_TIMEWAIT_EXIT, 0);
}

static void a_lost_drep_is_repeated_in_timewait_and_after_it(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	ok(sim_disconnect(s, p.a));
	wire(s, "A ---DREQ-->> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	ok(sim_disconnect(s, p.b));
	wire(s, "A x--DREP--- B");
	wire(s, "A ---DREQ--> B");
	wire(s, "A x--DREP--- B");
	sim_advance(s, ACTIVE_RESEND_NS);
	expect(s, p.b, CM_EVENT_TIMEWAIT_EXIT, 0);
	wire(s, "A ---DREQ--> B");
	wire(s, "A <--DREP--- B");
	expect(s, p.a, CM_EVENT_DISCONNECTED, 0);
}

static void crossing_dreqs_give_each_side_one_disconnected(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	ok(sim_disconnect(s, p.a));
	ok(sim_disconnect(s, p.b));
	wire(s, "A ---DREQ--> B");
	wire(s, "A <--DREQ--- B");
	expect(s, p.a, CM_EVENT_DISCONNECTED, 0);
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	sim_advance(s, TRANSMISSIONS * ACTIVE_RESEND_NS);
	quiet(s);
	sim_destroy(s, p.a);
	wire(s, "A ---DREP--> B");
	assert_string_equal(state_of(s, p.b), "TIMEWAIT");
}

static void a_dreq_after_a_lost_rtu_cancels_the_rep(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = confirmed(s);

	wire(s, "A ---RTU--x B");
	ok(sim_disconnect(s, p.a));
	wire(s, "A ---DREQ--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	sim_advance(s, PASSIVE_RESEND_NS);
	quiet(s);
	sim_destroy(s, p.b);
	assert_string_equal(dying(s), "connection, held by timewait; ");
	wire(s, "A <--DREP--- B");
	expect(s, p.a, CM_EVENT_DISCONNECTED, 0);
}

static void disconnect_before_the_rtu_succeeds_and_sends_nothing(void **state)
{
	struct sim *s = *state;

	assert_int_equal(cm_id_disconnect(listening(s, B)->cm), -EINVAL);

	struct pair p = accepted(s);

	ok(sim_disconnect(s, p.b));
	finish_handshake(s, p);
}

static void destroying_a_connected_id_sends_one_dreq_and_returns(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	sim_destroy(s, p.a);
	assert_string_equal(dying(s), "connection, held by timewait; ");
	wire(s, "A ---DREQ--x B");
	sim_advance(s, TRANSMISSIONS * ACTIVE_RESEND_NS);
	assert_string_equal(dying(s), "");
}

/* rping's client does just this. */
static void a_dreq_that_was_asked_for_outlives_its_id(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	ok(sim_disconnect(s, p.a));
	sim_destroy(s, p.a);
	assert_string_equal(dying(s), "connection, held by send queue; ");
	wire(s, "A ---DREQ--x B");
	sim_advance(s, ACTIVE_RESEND_NS);
	wire(s, "A ---DREQ--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	ok(sim_disconnect(s, p.b));
	wire(s, "A <--DREP--- B");
	assert_string_equal(dying(s), "connection, held by timewait; ");
}

static void a_destroyed_id_answers_a_crossing_dreq(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	ok(sim_disconnect(s, p.a));
	ok(sim_disconnect(s, p.b));
	sim_destroy(s, p.a);
	wire(s, "A ---DREQ--x B");
	wire(s, "A <--DREQ--- B");
	wire(s, "A ---DREP--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
}

static void destroying_a_request_refuses_it(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = requested(s);

	sim_destroy(s, p.b);
	assert_string_equal(dying(s), "");
	wire(s, "A <--REJ 28--- B");
	expect(s, p.a, CM_EVENT_REJECTED, 28);
}

static void destroying_an_answered_client_refuses_the_rep(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = answered(s);

	sim_destroy(s, p.a);
	assert_int_equal(wire(s, "A ---REJ 28--> B").rej.subject, CM_ABOUT_REP);
	expect(s, p.b, CM_EVENT_REJECTED, 28);
}

static void destroying_an_accepted_server_rejects_even_an_established_client(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = confirmed(s);

	sim_destroy(s, p.b);
	assert_string_equal(dying(s), "connection, held by timewait; ");
	wire(s, "A ---RTU--> B");
	wire(s, "A <--REJ 28--- B");
	expect(s, p.a, CM_EVENT_REJECTED, 28);
	/* TIMEWAIT_EXIT follows only DISCONNECTED. */
	sim_advance(s, TIMEWAIT_NS);
}

static void a_response_overtaken_by_a_rej_cannot_be_taken(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = answered(s);

	sim_destroy(s, p.b);
	wire(s, "A <--REJ 28--- B");
	assert_int_equal(sim_establish(s, p.a), -EINVAL);
	expect(s, p.a, CM_EVENT_REJECTED, 28);
}

static void destroying_a_listener_refuses_only_what_was_not_fetched(void **state)
{
	struct sim *s = *state;
	struct sim_id *listener = listening(s, B);
	struct pair fetched = requested(s), unread = requested(s);

	cm_id_fetched(fetched.b->cm);
	sim_destroy(s, listener);
	assert_null(unread.b->cm);
	assert_string_equal(dying(s), "");
	wire(s, "A <--REJ 28--- B");
	expect(s, unread.a, CM_EVENT_REJECTED, 28);
	ok(sim_accept(s, fetched.b, NULL));
	finish_handshake(s, fetched);

	struct sim_id *late = connecting(s, A, B);

	wire(s, "A ---REQ--> B");
	wire(s, "A <--REJ 8--- B");
	expect(s, late, CM_EVENT_REJECTED, 8);
}

static void no_event_follows_destroy(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	ok(sim_disconnect(s, p.a));
	wire(s, "A ---DREQ--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	sim_destroy(s, p.b);
	sim_destroy(s, p.a);
	wire(s, "A <--DREP--- B");
	sim_advance(s, TIMEWAIT_NS);
	assert_string_equal(dying(s), "");
}

static void a_disconnect_that_finds_no_memory_can_be_repeated(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	s->fail_allocation = 1;
	assert_int_equal(sim_disconnect(s, p.a), -ENOMEM);
	quiet(s);
	ok(sim_disconnect(s, p.a));
	wire(s, "A ---DREQ--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
}

static void a_farewell_needs_no_memory(void **state)
{
	struct sim *s = *state;
	struct pair p = connected(s);

	s->fail_allocation = 1;
	sim_destroy(s, p.a);
	wire(s, "A ---DREQ--> B");
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
	sim_destroy(s, p.b);
	wire(s, "A <--DREP--- B");
	assert_int_equal(s->fail_allocation, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LADDER(the_drep_waits_for_the_program_and_timewait_follows),
		LADDER(every_dreq_lost_gives_16_transmissions_then_etimedout),
		LADDER(a_lost_drep_is_repeated_in_timewait_and_after_it),
		LADDER(crossing_dreqs_give_each_side_one_disconnected),
		LADDER(a_dreq_after_a_lost_rtu_cancels_the_rep),
		LADDER(disconnect_before_the_rtu_succeeds_and_sends_nothing),
		LADDER(destroying_a_connected_id_sends_one_dreq_and_returns),
		LADDER(a_dreq_that_was_asked_for_outlives_its_id),
		LADDER(a_destroyed_id_answers_a_crossing_dreq),
		LADDER(destroying_a_request_refuses_it),
		LADDER(destroying_an_answered_client_refuses_the_rep),
		LADDER(destroying_an_accepted_server_rejects_even_an_established_client),
		LADDER(a_response_overtaken_by_a_rej_cannot_be_taken),
		LADDER(destroying_a_listener_refuses_only_what_was_not_fetched),
		LADDER(no_event_follows_destroy),
		LADDER(a_disconnect_that_finds_no_memory_can_be_repeated),
		LADDER(a_farewell_needs_no_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
