/* Timers while connecting: what repairs each lost message, and when we give up. */
#include "sim/ladder.h"

static void a_slow_server_still_connects_thanks_to_the_mra(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = requested(s);

	quiet(s);
	sim_advance(s, ACTIVE_RESEND_NS);
	for (int i = 0; i < 3; i++) {
		wire(s, "A ---REQ--> B");
		wire(s, "A <--MRA--- B");
		sim_advance(s, RESEND_AFTER_MRA_NS - 1);
		quiet(s);
		sim_advance(s, 1);
	}
	assert_true(s->now_ns > 2 * ACTIVE_RESEND_NS * TRANSMISSIONS);
	wire(s, "A ---REQ--x B");
	ok(sim_accept(s, p.b, NULL));
	finish_handshake(s, p);
}

static void expect_transmissions(struct sim *s, const char *arrow, uint64_t interval_ns)
{
	for (int i = 0; i < TRANSMISSIONS; i++) {
		wire(s, arrow);
		sim_advance(s, interval_ns - 1);
		quiet(s);
		sim_advance(s, 1);
	}
}

static void an_unanswered_req_ends_in_unreachable(void **state)
{
	struct sim *s = *state;
	struct sim_id *a = connecting(s, A, B);

	expect_transmissions(s, "A ---REQ--x B", ACTIVE_RESEND_NS);
	expect(s, a, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	assert_int_equal(counted(s, A, CM_COUNT_RETRIES), 15);
	assert_int_equal(counted(s, A, CM_COUNT_TIMEOUTS), 1);
}

static void an_unanswered_rep_ends_in_unreachable(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = accepted(s);

	sim_restart(s, A);
	expect_transmissions(s, "A <--REP--- B", PASSIVE_RESEND_NS);
	expect(s, p.b, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

static void an_unanswered_sidr_req_ends_in_unreachable(void **state)
{
	struct sim *s = *state;
	struct sim_id *a = resolved(s, A, B, CM_SPACE_UDP);

	assert_non_null(sim_listen(s, B, CM_SPACE_UDP, 0));
	ok(sim_connect(s, a, NULL));
	expect_transmissions(s, "A ---SIDR_REQ--x B", PASSIVE_RESEND_NS);
	expect(s, a, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	quiet(s);

	a = resolved(s, A, B, CM_SPACE_UDP);
	ok(sim_connect(s, a, NULL));
	wire(s, "A ---SIDR_REQ--> B");
	ok(sim_accept(s, incoming(s, NULL), NULL));
	wire(s, "A <--SIDR_REP--- B");
	expect(s, a, CM_EVENT_ESTABLISHED, 0);
}

/*
 * The longest wait: the network doubles the first transmission, so that the MRA comes at once.
 * Later MRAs add nothing.
 */
static void outwait_mras(struct sim *s, const struct sim_id *id, const char *message,
			 const char *mra)
{
	const uint64_t start_ns = s->now_ns;

	for (int i = 0; i < TRANSMISSIONS; i++) {
		wire(s, message);
		wire(s, mra);
		sim_advance(s, RESEND_AFTER_MRA_NS - 1);
		quiet(s);
		sim_advance(s, 1);
	}
	expect(s, id, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	quiet(s);
	assert_int_equal((s->now_ns - start_ns) / (60 * NS_PER_S), 18);
}

static void a_req_that_gets_only_mras_ends_in_unreachable(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct sim_id *a = connecting(s, A, B);

	wire(s, "A ---REQ-->> B");
	incoming(s, NULL);
	outwait_mras(s, a, "A ---REQ--> B", "A <--MRA--- B");
	established(s);
}

static void a_rep_that_gets_only_mras_ends_in_unreachable(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = accepted(s);

	wire(s, "A <<--REP--- B");
	expect(s, p.a, CM_EVENT_CONNECT_RESPONSE, 0);
	outwait_mras(s, p.b, "A <--REP--- B", "A ---MRA--> B");
	established(s);
}

static void a_lost_rep_is_repeated_by_its_own_timer(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = accepted(s);

	wire(s, "A x--REP--- B");
	sim_advance(s, PASSIVE_RESEND_NS);
	finish_handshake(s, p);
}

static void a_lost_rtu_is_repaired_by_repeating_the_rep(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = confirmed(s);

	wire(s, "A ---RTU--x B");
	sim_advance(s, PASSIVE_RESEND_NS);
	wire(s, "A <--REP--- B");
	wire(s, "A ---RTU--> B");
	expect(s, p.b, CM_EVENT_ESTABLISHED, 0);
}

static void notify_establishes_once_and_stops_the_rep(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = confirmed(s);

	assert_int_equal(cm_id_notify(p.b->cm, IBV_EVENT_QP_FATAL), -EINVAL);
	ok(sim_notify(s, p.b));
	expect(s, p.b, CM_EVENT_ESTABLISHED, 0);
	assert_int_equal(sim_notify(s, p.b), -EISCONN);
	wire(s, "A ---RTU--> B");
	sim_advance(s, TRANSMISSIONS * PASSIVE_RESEND_NS);
	quiet(s);
	assert_int_equal(sim_notify(s, requested(s).b), -EINVAL);
}

static void a_speedup_scales_timers_but_no_field_on_the_wire(void **state)
{
	struct sim *s = *state;

	cm_node_set_speedup(s->nodes[A].cm, 64);
	listening(s, B);

	struct pair p = { .a = connecting(s, A, B) };

	wire(s, "A ---REQ--x B");
	sim_advance(s, ACTIVE_RESEND_NS / 64);

	const struct cm_mad req = wire(s, "A ---REQ--> B");

	assert_int_equal(req.req.remote_cm_timeout, 20);
	assert_int_equal(req.req.primary.ack_timeout, 19);
	p.b = incoming(s, NULL);
	ok(sim_accept(s, p.b, NULL));
	finish_handshake(s, p);
	assert_int_equal(snapshot_of(p.a).rts.timeout, 19 - 6);
	assert_int_equal(snapshot_of(p.b).rts.timeout, 19);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LADDER(a_slow_server_still_connects_thanks_to_the_mra),
		LADDER(an_unanswered_req_ends_in_unreachable),
		LADDER(an_unanswered_rep_ends_in_unreachable),
		LADDER(an_unanswered_sidr_req_ends_in_unreachable),
		LADDER(a_req_that_gets_only_mras_ends_in_unreachable),
		LADDER(a_rep_that_gets_only_mras_ends_in_unreachable),
		LADDER(a_lost_rep_is_repeated_by_its_own_timer),
		LADDER(a_lost_rtu_is_repaired_by_repeating_the_rep),
		LADDER(notify_establishes_once_and_stops_the_rep),
		LADDER(a_speedup_scales_timers_but_no_field_on_the_wire),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
