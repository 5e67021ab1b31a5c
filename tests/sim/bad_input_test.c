/* Malformed and unexpected messages, floods, and many connections at once. */
#include "base/rng.h"
#include "cm/ib/conn.h"
#include "sim/ladder.h"

static void short_and_foreign_mads_are_counted_and_dropped(void **state)
{
	static const size_t header_bytes[] = { 0, 1, 2, 3, 16, 17 };
	struct sim *s = *state;
	const struct cm_mad req = forged_req(B, 7, 7);
	uint8_t bytes[MAD_SIZE];

	listening(s, B);
	cm_mad_encode(&req, bytes);
	for (size_t size = 0; size < MAD_SIZE; size++)
		forge_bytes(s, B, bytes, size);
	for (size_t i = 0; i < ARRAY_SIZE(header_bytes); i++) {
		bytes[header_bytes[i]] ^= 0x40;
		forge_bytes(s, B, bytes, MAD_SIZE);
		bytes[header_bytes[i]] ^= 0x40;
	}
	assert_int_equal(counted(s, B, CM_COUNT_MALFORMED), MAD_SIZE + ARRAY_SIZE(header_bytes));
	quiet(s);
	forge_bytes(s, B, bytes, MAD_SIZE);
	incoming(s, NULL);
}

static void of_messages_for_nobody_only_a_dreq_is_answered(void **state)
{
	struct sim *s = *state;

	for (enum cm_mad_kind kind = 0; kind < CM_MAD_KINDS; kind++)
		if (kind != CM_MAD_REQ && kind != CM_MAD_SIDR_REQ)
			forge(s, B,
			      &(struct cm_mad){
				      .kind = kind, .tid = 5, .local_id = 1, .remote_id = 2 });

	const struct cm_mad drep = wire(s, "A x--DREP--- B");

	assert_int_equal(drep.tid, 5);
	assert_int_equal(drep.local_id, 2);
	assert_int_equal(drep.remote_id, 1);
	assert_int_equal(counted(s, B, CM_COUNT_UNEXPECTED), CM_MAD_KINDS - 2);
}

static void a_dreq_must_come_from_the_peer(void **state)
{
	struct sim *s = *state;
	struct cm_packet packet = { .source = sim_address(A, 0, AF_INET, 0).ip,
				    .destination = sim_address(B, 0, AF_INET, 0).ip };

	listening(s, B);

	struct pair p = established(s);

	sim_destroy(s, p.a);

	const struct cm_mad dreq = wire(s, "A ---DREQ--x B");

	packet.source.raw[sizeof packet.source - 1] ^= 0x80;
	cm_mad_encode(&dreq, packet.mad);
	cm_adapter_receive(s->nodes[B].adapters[0], &packet, MAD_SIZE);
	quiet(s);
	assert_int_equal(counted(s, B, CM_COUNT_UNEXPECTED), 1);
	forge(s, B, &dreq);
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
}

static void a_dreq_must_name_both_ids_and_the_qp(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = established(s);

	sim_destroy(s, p.a);

	const struct cm_mad dreq = wire(s, "A ---DREQ--x B");
	struct cm_mad wrong = dreq;

	wrong.dreq.remote_qpn++;
	forge(s, B, &wrong);
	quiet(s);
	wrong = dreq;
	wrong.local_id++;
	forge(s, B, &wrong);
	wire(s, "A x--DREP--- B");
	assert_string_equal(state_of(s, p.b), "ESTABLISHED");
	forge(s, B, &dreq);
	expect(s, p.b, CM_EVENT_DISCONNECTED, 0);
}

static struct cm_mad expect_refusal(struct sim *s, struct cm_mad *req, const char *arrow)
{
	size_t allocations = s->allocations;

	forge(s, B, req);
	assert_int_equal(s->allocations, allocations);
	*req = forged_req(B, 7, 7);
	return wire(s, arrow);
}

static void an_unusable_req_is_refused_with_its_reason_and_leaves_nothing(void **state)
{
	struct sim *s = *state;
	struct cm_mad req = forged_req(B, 7, 7);

	listening(s, B);
	req.req.service_id++;
	expect_refusal(s, &req, "A x--REJ 8--- B");
	req.req.primary.remote_gid.raw[0]++;
	assert_int_equal(expect_refusal(s, &req, "A x--REJ 12--- B").rej.info.size,
			 sizeof(struct gid));
	req.req.alternate.local_lid = 1;
	expect_refusal(s, &req, "A x--REJ 18--- B");
	req.req.mtu_code = MTU_CODE_4096 + 1;
	expect_refusal(s, &req, "A x--REJ 26--- B");
	req.req.mtu_code = IBV_MTU_2048; /* more than the port's */
	expect_refusal(s, &req, "A x--REJ 26--- B");
	req.req.transport = CM_TRANSPORT_UC;
	expect_refusal(s, &req, "A x--REJ 28--- B");
	req.private_data[0] = 1; /* the IP header's version */
	expect_refusal(s, &req, "A x--REJ 28--- B");

	/* Only the host can tell that the address is not the node's. */
	req.private_data[CM_IP_HEADER_SIZE - 1] = 99;
	forge(s, B, &req);
	wire(s, "A x--REJ 28--- B");
}

static void a_flood_of_reqs_meets_the_backlog_not_the_allocator(void **state)
{
	enum { BACKLOG = 8, FLOOD = 100000 };
	struct sim *s = *state;
	struct cm_mad req;
	size_t allocations = 0;

	assert_non_null(sim_listen(s, B, CM_SPACE_TCP, BACKLOG));
	for (uint32_t i = 1; i <= BACKLOG + FLOOD; i++) {
		req = forged_req(B, i, i);
		forge(s, B, &req);
		if (i == BACKLOG)
			allocations = s->allocations;
	}
	assert_int_equal(s->allocations, allocations);
	assert_int_equal(counted(s, B, CM_COUNT_BACKLOG_FULL), FLOOD);

	/* Fetching frees a slot, with no need to accept, and a retry takes it. */
	cm_id_fetched(incoming(s, NULL)->cm);
	assert_int_equal(flush(s), BACKLOG - 1);
	forge(s, B, &req);
	incoming(s, NULL);
}

static void a_backlog_out_of_range_is_the_largest(void **state)
{
	static const int backlogs[] = { -1, 0, CM_BACKLOG_MAX + 1 };
	struct sim *s = *state;

	for (size_t i = 0; i < ARRAY_SIZE(backlogs); i++) {
		struct sim_id *listener = sim_listen(s, B, CM_SPACE_TCP, backlogs[i]);
		struct cm_id_status status;

		cm_id_status(listener->cm, &status);
		assert_int_equal(status.backlog, 1024);
		sim_destroy(s, listener);
	}
}

static void only_so_many_past_requests_are_remembered(void **state)
{
	struct sim *s = *state;
	size_t blocks = 0;

	listening(s, B);
	for (uint32_t i = 1; i <= 2 * IB_CM_PAST_REQUESTS_MAX; i++) {
		const struct cm_mad req = forged_req(B, i, i);

		forge(s, B, &req);
		sim_destroy(s, incoming(s, NULL));
		wire(s, "A x--REJ 28--- B");
		if (i == IB_CM_PAST_REQUESTS_MAX)
			blocks = s->blocks;
	}
	assert_int_equal(s->blocks, blocks);
}

static unsigned longest_chain(const struct cm_index *index)
{
	unsigned longest = 0;

	for (unsigned i = 0; index->head && i < index->head->hh.tbl->num_buckets; i++)
		longest = MAX_OF(longest, index->head->hh.tbl->buckets[i].count);
	return longest;
}

/* There are more than there are ephemeral ports, so some of those are shared. */
static void lookups_stay_short_among_many_connections(void **state)
{
	enum { CONNECTIONS = 30000, SERVERS = 2, CHAIN_MAX = 32 };
	struct sim *s = *state;

	for (int i = 0; i < SERVERS; i++) {
		struct sim_id *listener = sim_id_create(s, B, CM_SPACE_TCP);
		const struct cm_address address = sim_address(B, 0, AF_INET, SIM_PORT + i);

		ok(cm_id_bind(listener->cm, &address));
		ok(cm_id_listen(listener->cm, 1));
		listener->phase = SIM_LISTENING;
	}
	for (uint32_t i = 0; i < CONNECTIONS; i++) {
		const struct cm_address to = sim_address(B, 0, AF_INET, SIM_PORT + i % SERVERS);
		const struct cm_conn_param param = { .qp_num = SIM_TRACKED_QPNS + i };
		struct pair p = { .a = sim_id_create(s, A, CM_SPACE_TCP) };

		ok(cm_id_resolve_addr(p.a->cm, NULL, &to));
		ok(cm_id_resolve_route(p.a->cm, 2000));
		flush(s);
		ok(sim_connect(s, p.a, &param));
		wire(s, "A ---REQ--> B");
		p.b = incoming(s, NULL);
		ok(sim_accept(s, p.b, &param));
		finish_handshake(s, p);
	}
	assert_int_equal(s->timers.count, 0);
	for (enum sim_side side = A; side < SIM_NODES; side++)
		for (size_t i = 0; i < CM_INDEXES; i++)
			assert_in_range(longest_chain(&s->nodes[side].cm->by[i]), 0, CHAIN_MAX);
}

static void damage(struct rng *rng, struct sim_packet *packet)
{
	for (uint32_t flips = rng_below(rng, 3); flips > 0; flips--) {
		uint32_t at = rng_below(rng, 2) ? rng_below(rng, 36) : rng_below(rng, MAD_SIZE);

		packet->packet.mad[at] ^= (uint8_t)(1U << rng_below(rng, 8));
	}
}

static void act_on_events(struct sim *s)
{
	for (struct sim_event *kept; (kept = list_first(&s->events, struct sim_event, link));) {
		struct sim_id *id = kept->id;
		enum cm_event_type type = expect(s, id, kept->event.type, kept->event.status).type;

		if (type == CM_EVENT_CONNECT_REQUEST)
			sim_accept(s, id, NULL);
		else if (type == CM_EVENT_CONNECT_RESPONSE)
			sim_establish(s, id);
		else
			sim_disconnect(s, id);
	}
}

/* Whatever comes of them, events stay in a legal order and nothing is left behind. */
static void damaged_messages_break_no_invariant(void **state)
{
	enum { ROUNDS = 1000 };
	struct sim *s = *state;
	struct sim_id *listener = listening(s, B);
	struct rng rng = { 1 };

	for (int round = 0; round < ROUNDS; round++) {
		struct sim_packet *packet;

		connecting(s, A, B);
		while ((packet = list_first(&s->packets, struct sim_packet, link))) {
			struct sim_packet damaged = *packet;

			damage(&rng, &damaged);
			forge_bytes(s, packet->to, damaged.packet.mad, MAD_SIZE);
			act_on_events(s);
			sim_deliver(s, packet, false);
			act_on_events(s);
		}
		list_for_each(id, &s->ids, struct sim_id, link)
			if (id->cm && id != listener)
				sim_destroy(s, id);
		/* A damaged REQ may ask for timers of hours. */
		sim_advance(s, 48 * 3600 * NS_PER_S);
		flush(s);
	}
	assert_true(counted(s, B, CM_COUNT_MALFORMED) > 0);
	assert_true(counted(s, B, CM_COUNT_STALE) > 0);
	assert_true(counted(s, A, CM_COUNT_UNEXPECTED) > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LADDER(short_and_foreign_mads_are_counted_and_dropped),
		LADDER(of_messages_for_nobody_only_a_dreq_is_answered),
		LADDER(a_dreq_must_come_from_the_peer),
		LADDER(a_dreq_must_name_both_ids_and_the_qp),
		LADDER(an_unusable_req_is_refused_with_its_reason_and_leaves_nothing),
		LADDER(a_flood_of_reqs_meets_the_backlog_not_the_allocator),
		LADDER(a_backlog_out_of_range_is_the_largest),
		LADDER(only_so_many_past_requests_are_remembered),
		LADDER(lookups_stay_short_among_many_connections),
		LADDER(damaged_messages_break_no_invariant),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
