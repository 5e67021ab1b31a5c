/* Making a connection: what each side is told, and how it is refused. */
#include "sim/ladder.h"

static struct cm_conn_param with_data(uint32_t qpn, uint8_t size)
{
	struct cm_conn_param param = { .qp_num = qpn, .private_data_len = size };

	memset(param.private_data, 0xa5, sizeof param.private_data);
	return param;
}

static void expect_padded(const struct cm_event *event, size_t sent, size_t field)
{
	assert_int_equal(event->param.private_data_len, field);
	for (size_t i = 0; i < field; i++)
		assert_int_equal(event->param.private_data[i], i < sent ? 0xa5 : 0);
}

static void both_qps_get_matching_attributes(void **state)
{
	struct sim *s = *state;
	struct pair p = { .a = resolved(s, A, B, CM_SPACE_TCP) };
	struct cm_event request;

	listening(s, B);
	ok(sim_connect(s, p.a,
		       &(struct cm_conn_param){ .qp_num = 11,
						.responder_resources = 2,
						.initiator_depth = 3,
						.retry_count = 200,
						.rnr_retry_count = 4,
						.srq = 9,
						.ece_vendor_id = 0x123456,
						.ece_options = 77 }));
	wire(s, "A ---REQ--> B");
	p.b = incoming(s, &request);
	assert_int_equal(request.param.qp_num, 11);
	assert_int_equal(request.param.responder_resources, 3);
	assert_int_equal(request.param.initiator_depth, 2);
	assert_int_equal(request.param.retry_count, 7);
	assert_int_equal(request.param.srq, 1);
	assert_int_equal(request.param.ece_vendor_id, 0x123456);
	assert_int_equal(request.param.ece_options, 77);

	ok(sim_accept(s, p.b,
		      &(struct cm_conn_param){
			      .qp_num = 22, .responder_resources = 1, .rnr_retry_count = 5 }));
	finish_handshake(s, p);

	const struct cm_snapshot a = snapshot_of(p.a), b = snapshot_of(p.b);

	assert_int_equal(a.rtr.dest_qp_num, 22);
	assert_int_equal(b.rtr.dest_qp_num, 11);
	assert_int_equal(a.rts.sq_psn, b.rtr.rq_psn);
	assert_int_equal(b.rts.sq_psn, a.rtr.rq_psn);
	assert_int_not_equal(a.rts.sq_psn, b.rts.sq_psn);
	assert_int_equal(a.rts.max_rd_atomic, 1);
	assert_int_equal(b.rtr.max_dest_rd_atomic, 1);
	assert_int_equal(a.init.qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
	assert_int_equal(b.init.qp_access_flags, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
							 IBV_ACCESS_REMOTE_ATOMIC);
	assert_int_equal(a.rts.rnr_retry, 5);
	assert_int_equal(b.rts.rnr_retry, 4);
	assert_int_equal(b.rts.retry_cnt, 7);
	assert_int_equal(a.rts.timeout, 19);
	assert_int_equal(b.rts.timeout, 19);
	assert_int_equal(b.rtr.path_mtu, IBV_MTU_1024);
	assert_memory_equal(a.rtr.ah_attr.grh.dgid, &b.path.sgid, sizeof(struct gid));
	assert_memory_equal(b.rtr.ah_attr.grh.dgid, &a.path.sgid, sizeof(struct gid));
	assert_int_equal(b.rtr.ah_attr.grh.sgid_index, 1);
	assert_memory_equal(&a.source, &b.destination, sizeof a.source);
	assert_memory_equal(&b.source, &a.destination, sizeof b.source);
}

static void a_reply_gets_no_more_resources_than_the_adapter_has(void **state)
{
	struct sim *s = *state;
	struct pair p = { .a = resolved(s, A, B, CM_SPACE_TCP) };
	struct cm_event request;

	listening(s, B);
	ok(sim_connect(s, p.a, &(struct cm_conn_param){ .qp_num = 11, .responder_resources = 2 }));
	wire(s, "A ---REQ--> B");
	p.b = incoming(s, &request);
	ok(sim_accept(s, p.b, &(struct cm_conn_param){ .qp_num = 22, .initiator_depth = 128 }));
	finish_handshake(s, p);
	assert_int_equal(snapshot_of(p.a).rtr.max_dest_rd_atomic, device_limits_max.max_qp_rd_atom);
}

static void uc_qps_get_no_reliability_attributes(void **state)
{
	struct sim *s = *state;
	struct pair p = { .a = resolved(s, A, B, CM_SPACE_IB) };

	assert_non_null(sim_listen(s, B, CM_SPACE_IB, 0));
	ok(sim_connect(s, p.a, NULL));
	assert_int_equal(wire(s, "A ---REQ--> B").req.transport, CM_TRANSPORT_UC);
	p.b = incoming(s, NULL);
	ok(sim_accept(s, p.b, NULL));
	finish_handshake(s, p);
	assert_int_equal(snapshot_of(p.a).rts.qp_attr_mask, IBV_QP_STATE | IBV_QP_SQ_PSN);
	assert_false(snapshot_of(p.b).rtr.qp_attr_mask & IBV_QP_MIN_RNR_TIMER);
}

static void a_node_connects_to_itself(void **state)
{
	struct sim *s = *state;

	listening(s, A);

	struct sim_id *client = connecting(s, A, A);

	wire(s, "A ---REQ--> A");

	struct sim_id *server = incoming(s, NULL);

	ok(sim_accept(s, server, NULL));
	wire(s, "A ---REP--> A");
	expect(s, client, CM_EVENT_CONNECT_RESPONSE, 0);
	ok(sim_establish(s, client));
	wire(s, "A ---RTU--> A");
	expect(s, server, CM_EVENT_ESTABLISHED, 0);
}

/* That is how an id without a QP works: its program readies a QP of its own first. */
static void the_rtu_waits_for_the_program(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = answered(s);

	quiet(s);
	assert_int_not_equal(snapshot_of(p.a).rts.qp_attr_mask, 0);
	sim_advance(s, PASSIVE_RESEND_NS);
	wire(s, "A <--REP--- B");
	assert_int_equal(wire(s, "A ---MRA--> B").mra.subject, CM_ABOUT_REP);
	sim_advance(s, RESEND_AFTER_MRA_NS - 1);
	quiet(s);
	ok(sim_establish(s, p.a));
	wire(s, "A ---RTU--> B");
	expect(s, p.b, CM_EVENT_ESTABLISHED, 0);
}

static void private_data_arrives_as_the_whole_padded_field(void **state)
{
	struct sim *s = *state;
	struct pair p = { .a = resolved(s, A, B, CM_SPACE_TCP) };
	struct cm_conn_param param = with_data(5, 3);
	struct cm_event event;

	listening(s, B);
	ok(sim_connect(s, p.a, &param));
	wire(s, "A ---REQ--> B");
	p.b = incoming(s, &event);
	expect_padded(&event, 3, 56);

	param = with_data(5, 196);
	ok(sim_accept(s, p.b, &param));
	wire(s, "A <--REP--- B");
	event = expect(s, p.a, CM_EVENT_CONNECT_RESPONSE, 0);
	expect_padded(&event, 196, 196);

	ok(cm_id_reject(p.a->cm, 0, param.private_data, 100));
	wire(s, "A ---REJ 28--> B");
	event = expect(s, p.b, CM_EVENT_REJECTED, 28);
	expect_padded(&event, 100, 148);
}

static void more_private_data_than_fits_is_invalid(void **state)
{
	struct sim *s = *state;
	struct sim_id *a = resolved(s, A, B, CM_SPACE_TCP);
	struct cm_conn_param param;

	listening(s, B);
	for (unsigned size = 57; size <= UINT8_MAX; size++) {
		param = with_data(5, (uint8_t)size);
		assert_int_equal(sim_connect(s, a, &param), -EINVAL);
	}
	quiet(s);
	param = with_data(5, 56);
	ok(sim_connect(s, a, &param));
	wire(s, "A ---REQ--> B");

	struct sim_id *b = incoming(s, NULL);

	assert_int_equal(cm_id_reject(b->cm, 0, param.private_data, 149), -EINVAL);
	assert_int_equal(cm_id_reject(b->cm, CM_REJ_STALE, NULL, 0), -EINVAL);
	quiet(s);
	/* As on Linux, an accept that fails refuses the peer. */
	param = with_data(5, 197);
	assert_int_equal(sim_accept(s, b, &param), -EINVAL);
	wire(s, "A <--REJ 28--- B");
	expect(s, a, CM_EVENT_REJECTED, 28);
}

static void nobody_listens_differs_from_the_server_refused(void **state)
{
	struct sim *s = *state;
	struct sim_id *early = connecting(s, A, B);

	wire(s, "A ---REQ--> B");
	assert_int_equal(wire(s, "A <--REJ 8--- B").local_id, 0);
	expect(s, early, CM_EVENT_REJECTED, 8);

	listening(s, B);

	struct pair p = requested(s);

	ok(sim_reject(s, p.b));
	wire(s, "A <--REJ 28--- B");
	expect(s, p.a, CM_EVENT_REJECTED, 28);
}

static void a_server_that_has_accepted_is_rejected_when_its_client_gives_up(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = accepted(s);

	sim_destroy(s, p.a);
	wire(s, "A ---REJ 4--> B");
	expect(s, p.b, CM_EVENT_REJECTED, 4);
	wire(s, "A <--REP--- B");
	sim_advance(s, TRANSMISSIONS * PASSIVE_RESEND_NS);
}

static void a_server_that_has_not_accepted_hears_nothing_and_cannot(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct pair p = requested(s);

	sim_destroy(s, p.a);
	wire(s, "A ---REJ 4--> B");
	quiet(s);
	assert_int_equal(sim_accept(s, p.b, NULL), -EINVAL);
}

static void sidr_tells_where_to_send_datagrams(void **state)
{
	struct sim *s = *state;
	struct sim_id *a = resolved(s, A, B, CM_SPACE_UDP);
	struct cm_conn_param param = with_data(5, 181);
	struct cm_event event;

	assert_non_null(sim_listen(s, B, CM_SPACE_UDP, 0));
	assert_int_equal(sim_connect(s, a, &param), -EINVAL);
	param = with_data(5, 180);
	ok(sim_connect(s, a, &param));
	wire(s, "A ---SIDR_REQ--x B");
	sim_advance(s, PASSIVE_RESEND_NS);
	wire(s, "A ---SIDR_REQ-->> B");
	wire(s, "A ---SIDR_REQ--> B");

	struct sim_id *b = incoming(s, &event);

	expect_padded(&event, 180, 180);
	assert_int_equal(snapshot_of(b).init.qkey, CM_UDP_QKEY);
	param = with_data(33, 1);
	ok(sim_accept(s, b, &param));
	wire(s, "A <--SIDR_REP--- B");
	event = expect(s, a, CM_EVENT_ESTABLISHED, 0);
	expect_padded(&event, 1, 136);
	assert_int_equal(event.param.qp_num, 33);
	assert_int_equal(event.qkey, CM_UDP_QKEY);
	assert_memory_equal(event.ah_attr.grh.dgid, sim_device(B, 0)->gids[1].gid.raw,
			    sizeof(struct gid));
}

static void expect_sidr_refusal(struct sim *s, struct sim_id *a, int status)
{
	wire(s, "A <--SIDR_REP--- B");
	expect(s, a, CM_EVENT_UNREACHABLE, status);
}

static struct sim_id *asking(struct sim *s)
{
	struct sim_id *a = resolved(s, A, B, CM_SPACE_UDP);

	ok(sim_connect(s, a, NULL));
	wire(s, "A ---SIDR_REQ--> B");
	return a;
}

static void sidr_refusals_carry_their_status(void **state)
{
	struct sim *s = *state;

	expect_sidr_refusal(s, asking(s), CM_SIDR_UNSUPPORTED);
	assert_non_null(sim_listen(s, B, CM_SPACE_UDP, 1));

	struct sim_id *a = asking(s), *b = incoming(s, NULL);

	expect_sidr_refusal(s, asking(s), CM_SIDR_REJECT); /* the backlog is full */
	sim_destroy(s, b);
	expect_sidr_refusal(s, a, CM_SIDR_REJECT);
	a = asking(s);
	ok(sim_reject(s, incoming(s, NULL)));
	expect_sidr_refusal(s, a, CM_SIDR_REJECT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LADDER(both_qps_get_matching_attributes),
		LADDER(a_reply_gets_no_more_resources_than_the_adapter_has),
		LADDER(uc_qps_get_no_reliability_attributes),
		LADDER(a_node_connects_to_itself),
		LADDER(the_rtu_waits_for_the_program),
		LADDER(private_data_arrives_as_the_whole_padded_field),
		LADDER(more_private_data_than_fits_is_invalid),
		LADDER(nobody_listens_differs_from_the_server_refused),
		LADDER(a_server_that_has_accepted_is_rejected_when_its_client_gives_up),
		LADDER(a_server_that_has_not_accepted_hears_nothing_and_cannot),
		LADDER(sidr_tells_where_to_send_datagrams),
		LADDER(sidr_refusals_carry_their_status),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
