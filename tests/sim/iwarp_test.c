/* The iWARP connection manager, one scenario at a time. */
#include <stdlib.h>

#include "cm/iw/conn.h"
#include "sim/ladder.h"
#include "sim/tcp.h"

#define IWARP(test) cmocka_unit_test_setup_teardown(test, iwarp_setup, ladder_teardown)

static int iwarp_setup(void **state)
{
	*state = sim_create(&(struct sim_config){
		.seed = 1,
		.iwarp = true,
		.keep_events = true,
		.log = getenv("LADDER") ? stdout : NULL,
	});
	return 0;
}

/* Has the oldest socket of that node which can do so take a step. */
static void step(struct sim *s, enum sim_side side, enum tcp_step what)
{
	list_for_each(socket, &s->sockets, struct iw_socket, link) {
		if (socket->side == side && tcp_can(socket, what)) {
			tcp_take(socket, what);
			return;
		}
	}
	fail_msg("no socket of %c %s", sim_name(side), tcp_step_name(what));
}

static void cross(struct sim *s, enum sim_side from)
{
	step(s, from, TCP_WRITE);
	step(s, from == A ? B : A, TCP_READ);
}

static struct mpa_frame last_written(const struct sim *s, enum mpa_kind kind)
{
	struct mpa_frame frame;

	ok(mpa_frame_decode(&frame, kind, s->last_written->bytes, s->last_written->size));
	return frame;
}

static struct sim_id *dialled(struct sim *s, const struct cm_conn_param *param)
{
	struct sim_id *a = resolved(s, A, B, CM_SPACE_TCP);

	assert_int_equal(sim_connect(s, a, param), -EINPROGRESS);
	step(s, A, TCP_HANDSHAKE);
	return a;
}

static struct pair asked(struct sim *s, const struct cm_conn_param *param, struct cm_event *event)
{
	struct pair pair = { dialled(s, param), NULL };

	step(s, B, TCP_ARRIVE);
	cross(s, A);
	pair.b = incoming(s, event);
	return pair;
}

/* Until B's accept has returned. */
static void accept_fully(struct sim *s, struct sim_id *b, const struct cm_conn_param *param)
{
	assert_int_equal(sim_accept(s, b, param), -EINPROGRESS);
	step(s, B, TCP_WRITE);
	step(s, B, TCP_START_QP);
	assert_int_equal(b->returned, 0);
}

static struct pair connected(struct sim *s)
{
	struct pair pair = asked(s, NULL, NULL);

	accept_fully(s, pair.b, NULL);
	expect(s, pair.b, CM_EVENT_ESTABLISHED, 0);
	step(s, A, TCP_READ);
	step(s, A, TCP_START_QP);
	expect(s, pair.a, CM_EVENT_ESTABLISHED, 0);
	return pair;
}

/* A request from a peer that the test plays, read by B. */
static void knock_with(struct sim *s, const struct mpa_frame *request)
{
	const struct cm_address from = sim_address(A, 0, AF_INET, 1234);
	struct iw_socket *socket = tcp_knock(s, B, &from);

	tcp_take(socket, TCP_ARRIVE);
	if (!request)
		return;
	socket->in.size = (uint16_t)mpa_frame_encode(request, socket->in.bytes);
	tcp_take(socket, TCP_READ);
}

/* A's attempt, with a reply from the test in place of B's. */
static struct sim_id *answered_with(struct sim *s, const struct mpa_frame *reply)
{
	struct sim_id *a = dialled(s, NULL);
	struct iw_socket *socket = tcp_socket_of(a);

	tcp_take(socket, TCP_WRITE);
	socket->in.size = (uint16_t)mpa_frame_encode(reply, socket->in.bytes);
	tcp_take(socket, TCP_READ);
	return a;
}

static void private_data_and_depths_cross_exactly(void **state)
{
	struct sim *s = *state;
	struct cm_conn_param asking = { .qp_num = 2,
					.responder_resources = 3,
					.initiator_depth = 9,
					.private_data_len = UINT8_MAX };
	const struct cm_conn_param answer = { .qp_num = 2,
					      .responder_resources = 4,
					      .initiator_depth = 8,
					      .private_data_len = 3,
					      .private_data = "yes" };
	struct cm_event event;

	memset(asking.private_data, 'q', UINT8_MAX);
	listening(s, B);

	struct pair pair = asked(s, &asking, &event);

	assert_int_equal(event.param.private_data_len, UINT8_MAX);
	assert_memory_equal(event.param.private_data, asking.private_data, UINT8_MAX);
	assert_int_equal(event.param.initiator_depth, 3);
	assert_int_equal(event.param.responder_resources, 9);
	assert_false(snapshot_of(pair.b).has_path);
	accept_fully(s, pair.b, &answer);
	/* B's IRD has risen to A's ORD, and its ORD has fallen to A's IRD. */
	event = expect(s, pair.b, CM_EVENT_ESTABLISHED, 0);
	assert_int_equal(event.param.private_data_len, 0);
	assert_int_equal(event.param.initiator_depth, 9);
	assert_int_equal(event.param.responder_resources, 3);
	step(s, A, TCP_READ);
	quiet(s); /* not before the QP is ready */
	step(s, A, TCP_START_QP);
	event = expect(s, pair.a, CM_EVENT_ESTABLISHED, 0);
	assert_int_equal(event.param.private_data_len, 3);
	assert_memory_equal(event.param.private_data, "yes", 3);
	assert_int_equal(event.param.initiator_depth, 3);
	assert_int_equal(event.param.responder_resources, 9);
}

static void each_side_gets_one_disconnected_and_no_timewait(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair pair = connected(s);

	ok(sim_disconnect(s, pair.a));
	ok(sim_disconnect(s, pair.a));
	quiet(s); /* not before the queues are flushed */
	step(s, A, TCP_END_STREAM);
	expect(s, pair.a, CM_EVENT_DISCONNECTED, 0);
	step(s, B, TCP_END_STREAM);
	expect(s, pair.b, CM_EVENT_DISCONNECTED, 0);
	ok(sim_disconnect(s, pair.b));
	assert_false(cm_node_has_connections(s->nodes[A].cm));
	sim_advance(s, 3600 * NS_PER_S);
}

static void a_refused_connect_fails_by_itself_and_may_be_repeated(void **state)
{
	struct sim *s = *state;
	struct sim_id *a = dialled(s, NULL);

	assert_int_equal(a->returned, -ECONNREFUSED);
	quiet(s);
	listening(s, B);
	assert_int_equal(sim_connect(s, a, NULL), -EINPROGRESS);
	step(s, A, TCP_HANDSHAKE);
	assert_int_equal(a->returned, 0);
}

static void a_rejection_outlives_its_id_and_carries_its_data(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair pair = asked(s, NULL, NULL);

	ok(cm_id_reject(pair.b->cm, 0, "go away", 7));
	assert_string_equal(state_of(s, pair.b), "REJECTING");
	sim_destroy(s, pair.b);
	cross(s, B);

	struct cm_event event = expect(s, pair.a, CM_EVENT_REJECTED, -ECONNRESET);

	assert_int_equal(event.param.private_data_len, 7);
	assert_memory_equal(event.param.private_data, "go away", 7);
	assert_true(list_is_empty(&s->sockets));
}

static void a_close_before_the_decision_fails_it_without_an_event(void **state)
{
	struct sim *s = *state;

	listening(s, B);
	for (int accepts = 0; accepts < 2; accepts++) {
		struct pair pair = asked(s, NULL, NULL);

		sim_destroy(s, pair.a);
		step(s, B, TCP_SEE_CLOSE);
		assert_string_equal(state_of(s, pair.b), "ABANDONED");
		assert_int_equal(accepts ? sim_accept(s, pair.b, NULL) : sim_reject(s, pair.b),
				 -ECONNRESET);
		assert_false(cm_node_has_connections(s->nodes[B].cm));
	}
}

static void a_close_during_accept_fails_it_or_follows_established(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair early = asked(s, NULL, NULL);

	assert_int_equal(sim_accept(s, early.b, NULL), -EINPROGRESS);
	assert_string_equal(state_of(s, early.b), "ACCEPTING");
	sim_destroy(s, early.a);
	step(s, B, TCP_SEE_CLOSE);
	assert_int_equal(early.b->returned, -ECONNRESET);

	struct pair late = asked(s, NULL, NULL);

	sim_destroy(s, late.a);
	accept_fully(s, late.b, NULL);
	expect(s, late.b, CM_EVENT_ESTABLISHED, 0);
	step(s, B, TCP_END_STREAM);
	expect(s, late.b, CM_EVENT_DISCONNECTED, 0);
}

static void an_accept_that_cannot_work_refuses_the_peer(void **state)
{
	const struct cm_conn_param unusable[] = { { .qp_num = 0 },
						  { .qp_num = 2, .responder_resources = 255 },
						  { .qp_num = 2, .initiator_depth = 255 } };
	struct sim *s = *state;

	listening(s, B);
	for (size_t i = 0; i < ARRAY_SIZE(unusable); i++) {
		struct pair pair = asked(s, NULL, NULL);

		assert_int_equal(sim_accept(s, pair.b, &unusable[i]), -EINVAL);
		cross(s, B);
		expect(s, pair.a, CM_EVENT_REJECTED, -ECONNRESET);
		assert_int_equal(sim_connect(s, resolved(s, A, B, CM_SPACE_TCP), &unusable[i]),
				 -EINVAL);
	}
}

static void established_waits_for_each_kind_of_rtr(void **state)
{
	struct sim *s = *state;

	listening(s, B);
	for (unsigned rtr = MPA_RTR_SEND; rtr <= MPA_RTR_READ; rtr <<= 1) {
		s->wishes =
			(struct mpa_wishes){ .rtrs = (uint8_t)rtr, .crc = true, .markers = true };

		struct pair pair = asked(s, NULL, NULL);
		const struct mpa_terms *terms = &tcp_socket_of(pair.b)->terms;

		accept_fully(s, pair.b, NULL);
		assert_int_equal(terms->rtr, rtr);
		assert_true(terms->crc && terms->send_markers && !terms->receive_markers);
		quiet(s);
		step(s, A, TCP_READ);
		step(s, A, TCP_START_QP);
		expect(s, pair.a, CM_EVENT_ESTABLISHED, 0);
		step(s, B, TCP_SEE_RTR);
		expect(s, pair.b, CM_EVENT_ESTABLISHED, 0);
	}
}

static void an_rtr_that_never_comes_still_brings_both_events(void **state)
{
	const struct mpa_frame request = {
		.revision = 2, .enhanced = true, .peer_to_peer = true, .rtrs = MPA_ANY_RTR
	};
	struct sim *s = *state;

	listening(s, B);
	for (int closes = 0; closes < 2; closes++) {
		knock_with(s, &request);

		struct sim_id *b = incoming(s, NULL);

		accept_fully(s, b, NULL);
		assert_int_equal(last_written(s, MPA_REP).rtrs, MPA_RTR_WRITE);
		sim_advance(s, IW_CM_REPLY_TIMEOUT_NS - 1);
		quiet(s);
		if (closes)
			step(s, B, TCP_CLOSE);
		else
			sim_advance(s, 1);
		step(s, B, TCP_END_STREAM);
		expect(s, b, CM_EVENT_ESTABLISHED, 0);
		expect(s, b, CM_EVENT_DISCONNECTED, 0);
	}
}

static void the_responder_answers_in_the_requests_terms(void **state)
{
	enum { UNSAID = MPA_DEPTH_UNSAID, OWN_IRD = 4, OWN_ORD = 5, MOST = 16 };
	static const struct {
		struct mpa_frame request;
		uint16_t replied_ird, replied_ord, ird, ord;
	} cases[] = {
		{ { .revision = 1, .crc = true }, 0, 0, OWN_IRD, OWN_ORD },
		{ { .revision = 2 }, 0, 0, OWN_IRD, OWN_ORD },
		{ { .revision = 2, .enhanced = true, .ird = 0, .ord = 0 }, OWN_IRD, 0, OWN_IRD, 0 },
		{ { .revision = 2, .enhanced = true, .ird = 999, .ord = 999 },
		  MOST,
		  OWN_ORD,
		  MOST,
		  OWN_ORD },
		{ { .revision = 2, .enhanced = true, .ird = UNSAID, .ord = 7 },
		  7,
		  UNSAID,
		  7,
		  OWN_ORD },
		{ { .revision = 2, .enhanced = true, .ird = 2, .ord = UNSAID },
		  UNSAID,
		  2,
		  OWN_IRD,
		  2 },
	};
	struct sim *s = *state;

	listening(s, B);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		knock_with(s, &cases[i].request);

		struct sim_id *b = incoming(s, NULL);

		accept_fully(s, b,
			     &(struct cm_conn_param){ .qp_num = 2,
						      .responder_resources = OWN_IRD,
						      .initiator_depth = OWN_ORD });
		expect(s, b, CM_EVENT_ESTABLISHED, 0);

		const struct mpa_frame reply = last_written(s, MPA_REP);

		assert_int_equal(reply.revision, cases[i].request.revision);
		assert_int_equal(reply.enhanced, cases[i].request.enhanced);
		assert_int_equal(reply.crc, cases[i].request.crc);
		assert_int_equal(reply.ird, cases[i].replied_ird);
		assert_int_equal(reply.ord, cases[i].replied_ord);
		assert_int_equal(tcp_socket_of(b)->terms.ird, cases[i].ird);
		assert_int_equal(tcp_socket_of(b)->terms.ord, cases[i].ord);
	}
}

static void the_initiator_terminates_on_terms_that_it_cannot_meet(void **state)
{
	static const struct {
		uint64_t offered;
		struct mpa_frame reply;
		enum mpa_refusal refusal;
	} cases[] = {
		{ 0, { .ord = 17 }, MPA_IRD_TOO_SMALL },
		{ 0, { .peer_to_peer = true, .rtrs = MPA_RTR_WRITE }, MPA_NO_MATCHING_RTR },
		{ MPA_RTR_SEND,
		  { .peer_to_peer = true, .rtrs = MPA_RTR_WRITE },
		  MPA_NO_MATCHING_RTR },
		{ MPA_ANY_RTR, { .peer_to_peer = false }, MPA_NO_MATCHING_RTR },
		{ 0, { .ird = MPA_DEPTH_UNSAID, .ord = MPA_DEPTH_UNSAID }, MPA_AGREED },
	};
	struct sim *s = *state;

	listening(s, B);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct mpa_frame reply = cases[i].reply;

		reply.kind = MPA_REP;
		reply.revision = 2;
		reply.enhanced = true;
		s->wishes.rtrs = (uint8_t)cases[i].offered;

		struct sim_id *a = answered_with(s, &reply);
		const struct mpa_terms terms = tcp_socket_of(a)->terms;

		assert_int_equal(terms.refusal, cases[i].refusal);
		step(s, A, TCP_START_QP);
		if (terms.refusal) {
			expect(s, a, CM_EVENT_CONNECT_ERROR, -EINVAL);
		} else {
			expect(s, a, CM_EVENT_ESTABLISHED, 0);
			assert_true(terms.ird == 1 && terms.ord == 1); /* as it asked */
		}
	}
}

static void a_reply_of_the_wrong_revision_ends_the_attempt(void **state)
{
	const struct mpa_frame plain = { .kind = MPA_REP, .revision = 1 };
	const struct mpa_frame enhanced = { .kind = MPA_REP, .revision = 2, .enhanced = true };
	struct sim *s = *state;

	listening(s, B);
	expect(s, answered_with(s, &plain), CM_EVENT_REJECTED, -ECONNRESET);
	s->wishes.revision_1 = true;
	expect(s, answered_with(s, &enhanced), CM_EVENT_CONNECT_ERROR, -EINVAL);
	assert_int_equal(last_written(s, MPA_REQ).revision, 1);
	assert_string_equal(state_of(s, answered_with(s, &plain)), "STARTING");
}

static void silence_is_borne_for_the_stated_times(void **state)
{
	struct sim *s = *state;

	listening(s, B);
	cm_node_set_speedup(s->nodes[B].cm, 10);
	knock_with(s, NULL);
	sim_advance(s, 500 * NS_PER_MS - 1);
	assert_false(list_is_empty(&s->sockets));
	sim_advance(s, 1);
	assert_true(list_is_empty(&s->sockets));

	struct pair pair = asked(s, NULL, NULL);

	sim_advance(s, 10 * NS_PER_S - 1);
	quiet(s);
	sim_advance(s, 1);
	expect(s, pair.a, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	assert_string_equal(state_of(s, pair.b), "REQ_RCVD"); /* a program may take its time */
}

static void a_handshake_that_takes_ten_seconds_fails_the_connect(void **state)
{
	struct sim *s = *state;
	struct sim_id *a = resolved(s, A, B, CM_SPACE_TCP);

	listening(s, B);
	assert_int_equal(sim_connect(s, a, NULL), -EINPROGRESS);
	sim_advance(s, 10 * NS_PER_S - 1);
	assert_string_equal(state_of(s, a), "CONNECTING");
	sim_advance(s, 1);
	assert_int_equal(a->returned, -ETIMEDOUT);
	assert_int_equal(counted(s, A, CM_COUNT_TIMEOUTS), 1);
	assert_true(list_is_empty(&s->sockets));
	quiet(s);
	connected(s);
}

static void a_flood_of_silent_connections_keeps_nobody_out(void **state)
{
	struct sim *s = *state;
	struct sim_id *listener = listening(s, B);

	for (int i = 0; i < 3 * IW_CM_MAX_SILENT; i++)
		knock_with(s, NULL);
	assert_int_equal(counted(s, B, CM_COUNT_CROWDED_OUT), 2 * IW_CM_MAX_SILENT);

	struct pair pair = connected(s);

	sim_destroy(s, listener);
	sim_destroy(s, pair.a);
	sim_destroy(s, pair.b);
	assert_true(list_is_empty(&s->sockets));
}

static void what_no_program_can_take_is_refused(void **state)
{
	static const uint8_t long_data[UINT8_MAX + 1];
	struct mpa_frame request = { .revision = 1 };
	struct sim *s = *state;

	sim_listen(s, B, CM_SPACE_TCP, 1);
	knock_with(s, &request);
	incoming(s, NULL);
	knock_with(s, &request);
	step(s, B, TCP_WRITE);
	assert_true(last_written(s, MPA_REP).reject);
	assert_int_equal(counted(s, B, CM_COUNT_BACKLOG_FULL), 1);
	request.private_data = long_data;
	request.private_size = sizeof long_data;
	knock_with(s, &request);
	assert_int_equal(counted(s, B, CM_COUNT_MALFORMED), 1);
}

static bool has_cell(enum iw_cm_state state, enum iw_cm_input input)
{
	return iw_cm_table[state][input].action_name;
}

static bool ends_in(enum iw_cm_state state, enum iw_cm_input input)
{
	return has_cell(state, input) && !iw_cm_states[iw_cm_table[state][input].next].has_socket;
}

static void every_state_of_the_table_has_its_ways_out(void **state)
{
	(void)state;
	for (enum iw_cm_state s = 0; s < IW_CM_STATES; s++) {
		bool may_have_id = s != IW_CM_IDLE && s != IW_CM_AWAIT_REQ;

		assert_true(ends_in(s, IW_CM_ON_FORGET));
		assert_int_equal(has_cell(s, IW_CM_ON_DESTROY), may_have_id);
		assert_int_equal(has_cell(s, IW_CM_ON_DISCONNECT), may_have_id);
		assert_int_equal(has_cell(s, IW_CM_ON_TIMEOUT), iw_cm_states[s].timeout_ns != 0);
		assert_int_equal(ends_in(s, IW_CM_ON_ENDED) ||
					 (ends_in(s, IW_CM_ON_CLOSE) && ends_in(s, IW_CM_ON_RESET)),
				 iw_cm_states[s].has_socket);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IWARP(private_data_and_depths_cross_exactly),
		IWARP(each_side_gets_one_disconnected_and_no_timewait),
		IWARP(a_refused_connect_fails_by_itself_and_may_be_repeated),
		IWARP(a_rejection_outlives_its_id_and_carries_its_data),
		IWARP(a_close_before_the_decision_fails_it_without_an_event),
		IWARP(a_close_during_accept_fails_it_or_follows_established),
		IWARP(an_accept_that_cannot_work_refuses_the_peer),
		IWARP(established_waits_for_each_kind_of_rtr),
		IWARP(an_rtr_that_never_comes_still_brings_both_events),
		IWARP(the_responder_answers_in_the_requests_terms),
		IWARP(the_initiator_terminates_on_terms_that_it_cannot_meet),
		IWARP(a_reply_of_the_wrong_revision_ends_the_attempt),
		IWARP(silence_is_borne_for_the_stated_times),
		IWARP(a_handshake_that_takes_ten_seconds_fails_the_connect),
		IWARP(a_flood_of_silent_connections_keeps_nobody_out),
		IWARP(what_no_program_can_take_is_refused),
		cmocka_unit_test(every_state_of_the_table_has_its_ways_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
