/*
 * Every cell of the table. A connection on A is driven to each state along the table's own edges,
 * by real calls, messages and timers, and is then given each input in the same way.
 */
#include "sim/service_user.h"

enum { PEER_ID = 0x7777, PEER_QPN = 9, NOT_POSSIBLE = 1 };

struct bench {
	struct sim *s;
	struct service_user user;
	struct ib_cm_service *service;
	struct ref keep; /* so that the connection can be inspected after its destruction */
};

static const struct ib_cm_offer offer = { .qpn = 5 };

static struct cm_mad peer_req(uint32_t comm_id)
{
	struct cm_mad req = forged_req(A, comm_id, PEER_QPN);

	req.req.service_id = SERVICE_ID;
	return req;
}

static struct cm_mad peer_sidr_req(void)
{
	return (struct cm_mad){
		.kind = CM_MAD_SIDR_REQ,
		.local_id = PEER_ID,
		.sidr_req.service_id = SERVICE_ID,
	};
}

static int receive(struct bench *bench, struct cm_mad mad)
{
	uint64_t unexpected = counted(bench->s, A, CM_COUNT_UNEXPECTED);

	forge(bench->s, A, &mad);
	return counted(bench->s, A, CM_COUNT_UNEXPECTED) == unexpected ? 0 : -EINVAL;
}

static int begin(struct bench *bench, enum ib_cm_input input)
{
	switch (input) {
	case IB_CM_ON_CONNECT:
		return user_connect(bench->s, A, &bench->user, IBV_QPT_RC, &offer);
	case IB_CM_ON_RESOLVE:
		return user_connect(bench->s, A, &bench->user, IBV_QPT_UD, &offer);
	case IB_CM_ON_REQ:
		return receive(bench, peer_req(PEER_ID));
	case IB_CM_ON_SIDR_REQ:
		return receive(bench, peer_sidr_req());
	default:
		return NOT_POSSIBLE;
	}
}

static int call(struct ib_cm_conn *conn, enum ib_cm_input input)
{
	const struct cm_path alternate = user_path(A, 2);

	if (conn->object.dying)
		return input == IB_CM_ON_FORGET ? ib_cm_step(conn, input, NULL) : NOT_POSSIBLE;
	switch (input) {
	case IB_CM_ON_DEFER:
		return ib_cm_defer(conn);
	case IB_CM_ON_ACCEPT:
		return ib_cm_accept(conn, &offer);
	case IB_CM_ON_ESTABLISH:
		return ib_cm_establish(conn, IB_CM_NO_DATA);
	case IB_CM_ON_REJECT:
		return ib_cm_reject(conn, CM_REJ_CONSUMER, IB_CM_NO_DATA);
	case IB_CM_ON_NOTIFY:
		return ib_cm_notify(conn, IBV_EVENT_COMM_EST);
	case IB_CM_ON_DISCONNECT:
		return ib_cm_disconnect(conn, IB_CM_NO_DATA);
	case IB_CM_ON_OFFER_PATH:
		return ib_cm_offer_path(conn, &alternate, IB_CM_NO_DATA);
	case IB_CM_ON_ANSWER_PATH:
		return ib_cm_answer_path(conn, CM_APR_OK, IB_CM_NO_DATA);
	case IB_CM_ON_MIGRATE:
		return ib_cm_notify(conn, IBV_EVENT_PATH_MIG);
	case IB_CM_ON_DESTROY:
		ib_cm_destroy(conn);
		return 0;
	case IB_CM_ON_FORGET:
		ib_cm_abandon(conn);
		return 0;
	default:
		return NOT_POSSIBLE;
	}
}

static struct cm_mad peer_message(const struct ib_cm_conn *conn, enum ib_cm_input input)
{
	const struct cm_path alternate = user_path(B, 2);
	const struct cm_mad messages[IB_CM_INPUTS] = {
		[IB_CM_ON_RTU] = { .kind = CM_MAD_RTU },
		[IB_CM_ON_MRA_REQ] = { .kind = CM_MAD_MRA, .mra.subject = CM_ABOUT_REQ },
		[IB_CM_ON_MRA_REP] = { .kind = CM_MAD_MRA, .mra.subject = CM_ABOUT_REP },
		[IB_CM_ON_MRA_LAP] = { .kind = CM_MAD_MRA, .mra.subject = CM_ABOUT_OTHER },
		[IB_CM_ON_REJ] = { .kind = CM_MAD_REJ,
				   .rej = { .subject = CM_ABOUT_OTHER,
					    .reason = CM_REJ_CONSUMER } },
		[IB_CM_ON_REJ_STALE] = { .kind = CM_MAD_REJ,
					 .rej = { .subject = CM_ABOUT_OTHER,
						  .reason = CM_REJ_STALE } },
		[IB_CM_ON_DREQ] = { .kind = CM_MAD_DREQ, .dreq.remote_qpn = conn->qp.local_qpn },
		[IB_CM_ON_DREP] = { .kind = CM_MAD_DREP },
		[IB_CM_ON_LAP] = { .kind = CM_MAD_LAP, .lap.path = ib_cm_path_to_wire(&alternate) },
		[IB_CM_ON_APR] = { .kind = CM_MAD_APR },
		[IB_CM_ON_SIDR_REP] = { .kind = CM_MAD_SIDR_REP },
	};
	struct cm_mad mad = messages[input];

	mad.local_id = conn->remote_id;
	mad.remote_id = conn->local_id;
	return mad;
}

/* A copy is counted as one, whether or not a cell takes it. */
static int receive_copy(struct bench *bench, struct cm_mad mad, enum ib_cm_input input)
{
	bool taken = ib_cm_table[bench->user.conn->state][input].action_name != NULL;

	ok(receive(bench, mad));
	assert_int_equal(counted(bench->s, A, CM_COUNT_DUPLICATE), 1);
	return taken ? 0 : -EINVAL;
}

static int receive_rep(struct bench *bench, enum ib_cm_input input)
{
	const struct ib_cm_conn *conn = bench->user.conn;
	const struct cm_mad rep = {
		.kind = CM_MAD_REP,
		.local_id = PEER_ID,
		.remote_id = conn->local_id,
		.rep.qp = peer_req(PEER_ID).req.qp,
	};
	bool is_copy = conn->active && conn->remote_id && conn->state != IB_CM_IDLE;

	if (is_copy != (input == IB_CM_ON_REP_AGAIN))
		return NOT_POSSIBLE;
	return is_copy ? receive_copy(bench, rep, input) : receive(bench, rep);
}

static int reuse_qp(struct bench *bench)
{
	const struct ib_cm_conn *conn = bench->user.conn;
	enum ib_cm_state before = conn->state;

	if (!cm_entry_is_indexed(&conn->by_remote_qpn))
		return NOT_POSSIBLE;
	ok(receive(bench, peer_req(PEER_ID + 1)));
	wire(bench->s, "A ---REJ 10--x B");
	return conn->state == before ? -EINVAL : 0;
}

static int run_out_of_retries(struct bench *bench)
{
	if (!bench->user.conn->current)
		return NOT_POSSIBLE;
	while (bench->user.conn->current) {
		flush(bench->s);
		sim_expire(bench->s, &bench->user.conn->current->timer);
	}
	return 0;
}

/* Returns 0 if the input was taken, and a negative errno if it was refused. */
static int provoke(struct bench *bench, enum ib_cm_input input)
{
	struct ib_cm_conn *conn = bench->user.conn;

	if (input <= IB_CM_ON_FORGET)
		return call(conn, input);
	switch (input) {
	case IB_CM_ON_REQ:
		return NOT_POSSIBLE;
	case IB_CM_ON_REQ_AGAIN:
		return conn->remote ? receive_copy(bench, peer_req(PEER_ID), input) : NOT_POSSIBLE;
	case IB_CM_ON_SIDR_REQ:
		return cm_entry_is_indexed(&conn->by_sidr_id) ? receive(bench, peer_sidr_req())
							      : NOT_POSSIBLE;
	case IB_CM_ON_REP:
	case IB_CM_ON_REP_AGAIN:
		return receive_rep(bench, input);
	case IB_CM_ON_QP_REUSED:
		return reuse_qp(bench);
	case IB_CM_ON_TIMEOUT:
		return run_out_of_retries(bench);
	case IB_CM_ON_TIMEWAIT_END:
		if (!conn->timewait.running)
			return NOT_POSSIBLE;
		sim_expire(bench->s, &conn->timewait);
		return 0;
	default:
		return receive(bench, peer_message(conn, input));
	}
}

struct route {
	enum ib_cm_input inputs[IB_CM_STATES];
	size_t length;
};

/* The shortest way to each state. IDLE's leads out of it and back. */
static void find_routes(struct route routes[IB_CM_STATES])
{
	for (size_t length = 0; length < IB_CM_STATES; length++) {
		for (enum ib_cm_state from = 0; from < IB_CM_STATES; from++) {
			if (routes[from].length != length || (from == IB_CM_IDLE) != (length == 0))
				continue;
			for (enum ib_cm_input input = 0; input < IB_CM_INPUTS; input++) {
				struct route *to = &routes[ib_cm_table[from][input].next];

				if (to == &routes[IB_CM_IDLE] || to->length)
					continue;
				*to = routes[from];
				to->inputs[to->length++] = input;
			}
		}
	}
	routes[IB_CM_IDLE] = (struct route){ { IB_CM_ON_CONNECT, IB_CM_ON_REJ }, 2 };
}

static void expect_sent(struct sim *s, const char *action)
{
	static const char *const sends[][2] = {
		{ "send_req", "REQ" },		 { "send_rep", "REP" },
		{ "send_rtu", "RTU" },		 { "repeat_rtu", "RTU" },
		{ "send_mra", "MRA" },		 { "send_rej", "REJ 28" },
		{ "give_up", "REJ 4" },		 { "send_dreq", "DREQ" },
		{ "send_dreq_once", "DREQ" },	 { "send_drep", "DREP" },
		{ "answer_dreq", "DREP" },	 { "send_lap", "LAP" },
		{ "send_apr", "APR" },		 { "send_sidr_req", "SIDR_REQ" },
		{ "send_sidr_rep", "SIDR_REP" }, { "refuse_sidr", "SIDR_REP" },
	};
	char arrow[32];

	for (size_t i = 0; action && i < ARRAY_SIZE(sends); i++) {
		if (strcmp(action, sends[i][0]) == 0) {
			snprintf(arrow, sizeof arrow, "A ---%s--x B", sends[i][1]);
			wire(s, arrow);
		}
	}
	quiet(s);
}

static void expect_cell(struct bench *bench, enum ib_cm_state state, enum ib_cm_input input,
			int result)
{
	const struct ib_cm_cell *cell = &ib_cm_table[state][input];
	enum ib_cm_state next = cell->action_name ? cell->next : state;
	const struct ib_cm_conn *conn = bench->user.conn;

	if ((result == 0) != (cell->action_name != NULL) || conn->state != next)
		fail_msg("%s on %s: result %d, and then %s", ib_cm_states[state].name,
			 ib_cm_input_names[input], result, ib_cm_states[conn->state].name);
	user_expect(&bench->user, cell->event);
	/* A connection that is over cannot be found, and a DREQ for none gets a DREP. */
	expect_sent(bench->s, state == IB_CM_IDLE && input == IB_CM_ON_DREQ ? "answer_dreq"
									    : cell->action_name);
	assert_int_equal(conn->current != NULL, (ib_cm_states[next].traits & IB_CM_RETRIES) != 0);
	assert_int_equal(conn->timewait.running, next == IB_CM_TIMEWAIT);
}

static void try_cell(enum ib_cm_state state, enum ib_cm_input input, const struct route *route)
{
	struct bench bench = { 0 };
	void *world;

	ladder_setup(&world);
	bench.s = world;
	bench.s->nodes[A].adapters[0]->has_alternate_paths = true;
	bench.service = user_listen(bench.s, A, &bench.user);

	bool is_first = state == IB_CM_IDLE && begin(&bench, input) == 0;

	if (!is_first)
		ok(begin(&bench, route->inputs[0]));
	object_hold(&bench.keep, &bench.user.conn->object, NULL, "test");
	if (is_first)
		expect_cell(&bench, state, input, 0);
	for (size_t i = 1; !is_first && i <= route->length; i++) {
		bench.user.event = IB_CM_EVENT_NONE;
		flush(bench.s);
		if (i < route->length)
			ok(provoke(&bench, route->inputs[i]));
	}
	if (!is_first) {
		assert_int_equal(bench.user.conn->state, state);
		expect_cell(&bench, state, input, provoke(&bench, input));
	}

	if (!bench.user.conn->object.dying)
		ib_cm_destroy(bench.user.conn);
	object_release(&bench.keep);
	ib_cm_unlisten(bench.service);
	sim_wind_down(bench.s);
	ladder_teardown(&world);
}

static void every_cell_does_what_it_says_and_an_empty_one_nothing(void **unused)
{
	struct route routes[IB_CM_STATES] = { 0 };

	(void)unused;
	find_routes(routes);
	for (enum ib_cm_state state = 0; state < IB_CM_STATES; state++) {
		assert_true(routes[state].length > 0);
		for (enum ib_cm_input input = 0; input < IB_CM_INPUTS; input++)
			try_cell(state, input, &routes[state]);
	}
}

/* Linux's next state for each message, written down apart from our table. "-" stays put. */
static void the_table_agrees_with_linux(void **unused)
{
	static const enum ib_cm_input columns[] = {
		IB_CM_ON_REP,	    IB_CM_ON_RTU,  IB_CM_ON_MRA_REQ, IB_CM_ON_MRA_REP, IB_CM_ON_REJ,
		IB_CM_ON_REJ_STALE, IB_CM_ON_DREQ, IB_CM_ON_DREP,    IB_CM_ON_TIMEOUT,
	};
	static const char *const rows[IB_CM_STATES] = {
		[IB_CM_IDLE] = "- - - - - - - - -",
		[IB_CM_REQ_SENT] = "REP_RCVD - MRA_REQ_RCVD - IDLE TIMEWAIT - - IDLE",
		[IB_CM_MRA_REQ_RCVD] = "REP_RCVD - - - IDLE TIMEWAIT - - IDLE",
		[IB_CM_REQ_RCVD] = "- - - - IDLE TIMEWAIT - - -",
		[IB_CM_MRA_REQ_SENT] = "- - - - IDLE TIMEWAIT - - -",
		[IB_CM_REP_SENT] = "- ESTABLISHED - MRA_REP_RCVD IDLE TIMEWAIT DREQ_RCVD - IDLE",
		[IB_CM_MRA_REP_RCVD] = "- ESTABLISHED - - IDLE TIMEWAIT DREQ_RCVD - IDLE",
		[IB_CM_REP_RCVD] = "- - - - TIMEWAIT TIMEWAIT - - -",
		[IB_CM_MRA_REP_SENT] = "- - - - TIMEWAIT TIMEWAIT - - -",
		[IB_CM_ESTABLISHED] = "- - - - TIMEWAIT TIMEWAIT DREQ_RCVD - -",
		[IB_CM_DREQ_SENT] = "- - - - TIMEWAIT TIMEWAIT DREQ_RCVD TIMEWAIT TIMEWAIT",
		[IB_CM_DREQ_RCVD] = "- - - - - - - TIMEWAIT -",
		[IB_CM_TIMEWAIT] = "- - - - - - - - -",
	};

	(void)unused;
	for (enum ib_cm_state state = 0; state < IB_CM_STATES; state++) {
		char row[128];
		size_t used = 0;

		for (size_t i = 0; rows[state] && i < ARRAY_SIZE(columns); i++) {
			const struct ib_cm_cell *cell = &ib_cm_table[state][columns[i]];
			bool moves = cell->action_name && cell->next != state;

			used += (size_t)snprintf(row + used, sizeof row - used, "%s%s",
						 i ? " " : "",
						 moves ? ib_cm_states[cell->next].name : "-");
		}
		if (rows[state])
			assert_string_equal(row, rows[state]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_cell_does_what_it_says_and_an_empty_one_nothing),
		cmocka_unit_test(the_table_agrees_with_linux),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
