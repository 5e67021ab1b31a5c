/* We answer Linux's captured messages with the very bytes that Linux answered them with. */
#include "sim/ladder.h"
#include "unit/wire/linux_mads.h"

/* In the captures the server is 192.0.2.11 and the client 192.0.2.12: our second adapters. */
static void arrives(struct sim *s, enum sim_side side, const struct cm_mad *mad)
{
	struct cm_packet packet = {
		.source = sim_address(side == A ? B : A, 1, AF_INET, 0).ip,
		.destination = sim_address(side, 1, AF_INET, 0).ip,
	};

	cm_mad_encode(mad, packet.mad);
	cm_adapter_receive(s->nodes[side].adapters[1], &packet, MAD_SIZE);
}

static struct cm_mad captured(const uint8_t bytes[MAD_SIZE])
{
	struct cm_mad mad;

	ok(cm_mad_decode(&mad, bytes, MAD_SIZE));
	return mad;
}

static void expect_bytes(const struct cm_mad *mad, const uint8_t expected[MAD_SIZE])
{
	uint8_t bytes[MAD_SIZE];

	cm_mad_encode(mad, bytes);
	assert_memory_equal(bytes, expected, MAD_SIZE);
}

static const struct cm_conn_param rping = {
	.qp_num = 0x79,
	.responder_resources = 1,
	.initiator_depth = 1,
	.retry_count = 7,
	.rnr_retry_count = 7,
};

static void as_the_server_of_rping(void **state)
{
	struct sim *s = *state;
	struct cm_mad theirs = captured(linux_req), ours;

	sim_add_adapter(s, A);
	listening(s, A);
	arrives(s, A, &theirs);

	struct sim_id *id = incoming(s, NULL);

	assert_int_equal(snapshot_of(id).rts.sq_psn, 0xdf8ebc);
	ok(sim_accept(s, id, &rping));
	ours = wire(s, "A ---REP--x B");

	const uint32_t our_id = ours.local_id;

	/* Only what is random or the adapter's own may differ. */
	theirs = captured(linux_rep);
	ours.local_id = theirs.local_id;
	ours.rep.qp.starting_psn = theirs.rep.qp.starting_psn;
	ours.rep.qp.ca_guid = theirs.rep.qp.ca_guid;
	expect_bytes(&ours, linux_rep);

	theirs = captured(linux_dreq);
	theirs.remote_id = our_id;
	arrives(s, A, &theirs);
	expect(s, id, CM_EVENT_DISCONNECTED, 0);
	ok(sim_disconnect(s, id));
	ours = wire(s, "A ---DREP--x B");
	ours.local_id = captured(linux_drep).local_id;
	expect_bytes(&ours, linux_drep);
}

static void as_the_client_of_rping(void **state)
{
	struct sim *s = *state;
	struct sim_id *id = sim_id_create(s, B, CM_SPACE_TCP);
	const struct cm_address from = sim_address(B, 1, AF_INET, 0xc534);
	const struct cm_address to = sim_address(A, 1, AF_INET, SIM_PORT);
	const struct cm_mad theirs = captured(linux_req);

	sim_add_adapter(s, A);
	sim_add_adapter(s, B);
	ok(cm_id_resolve_addr(id->cm, &from, &to));
	ok(cm_id_resolve_route(id->cm, 2000));
	flush(s);
	ok(sim_connect(s, id, &rping));

	struct cm_mad ours = wire(s, "A x--REQ--- B");

	ours.tid = theirs.tid;
	ours.local_id = theirs.local_id;
	ours.req.qp.starting_psn = theirs.req.qp.starting_psn;
	ours.req.qp.ca_guid = theirs.req.qp.ca_guid;
	ours.req.primary.flow_label = theirs.req.primary.flow_label;
	ours.req.primary.rate = theirs.req.primary.rate;
	expect_bytes(&ours, linux_req);
}

static void with_nobody_listening(void **state)
{
	struct sim *s = *state;
	struct cm_mad req = captured(linux_req);

	sim_add_adapter(s, A);
	req.tid = captured(linux_rej).tid;
	req.local_id = captured(linux_rej).remote_id;
	arrives(s, A, &req);

	const struct cm_mad rej = wire(s, "A ---REJ 8--x B");

	expect_bytes(&rej, linux_rej);
}

static void as_the_server_of_udaddy(void **state)
{
	struct sim *s = *state;
	const struct cm_mad req = captured(linux_sidr_req);

	sim_add_adapter(s, A);
	assert_non_null(sim_listen(s, A, CM_SPACE_UDP, 0));
	arrives(s, A, &req);
	ok(sim_accept(s, incoming(s, NULL), &(struct cm_conn_param){ .qp_num = 0x7b }));

	const struct cm_mad rep = wire(s, "A ---SIDR_REP--x B");

	expect_bytes(&rep, linux_sidr_rep);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LADDER(as_the_server_of_rping),
		LADDER(as_the_client_of_rping),
		LADDER(with_nobody_listening),
		LADDER(as_the_server_of_udaddy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
