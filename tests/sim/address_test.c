/* Port spaces, bind rules, options, several adapters, multicast, and what status reports say. */
#include <arpa/inet.h>

#include "sim/ladder.h"

static struct cm_address at(const char *text, uint16_t port)
{
	struct cm_address address = { .port = port, .family = AF_INET };
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) == 1) {
		address.ip = gid_from_ipv4(&v4);
	} else {
		assert_int_equal(inet_pton(AF_INET6, text, &address.ip), 1);
		address.family = AF_INET6;
	}
	return address;
}

static int bind_to(struct sim_id *id, const char *text, uint16_t port)
{
	const struct cm_address address = at(text, port);

	return cm_id_bind(id->cm, &address);
}

static struct sim_id *fresh(struct sim *s)
{
	return sim_id_create(s, B, CM_SPACE_TCP);
}

static struct sim_id *with_option(struct sim *s, enum cm_option option, int value)
{
	struct sim_id *id = fresh(s);

	ok(cm_id_set_option(id->cm, option, value));
	return id;
}

static void start_listening(struct sim_id *id, const char *text)
{
	ok(bind_to(id, text, SIM_PORT));
	ok(cm_id_listen(id->cm, 0));
	id->phase = SIM_LISTENING;
}

static struct sim_id *connect_to(struct sim *s, const char *text)
{
	struct sim_id *id = sim_id_create(s, A, CM_SPACE_TCP);
	const struct cm_address address = at(text, SIM_PORT);

	ok(cm_id_resolve_addr(id->cm, NULL, &address));
	ok(cm_id_resolve_route(id->cm, 2000));
	flush(s);
	ok(sim_connect(s, id, NULL));
	wire(s, "A ---REQ--> B");
	return id;
}

static void two_ids_share_a_port_as_linux_allows(void **state)
{
	static const struct {
		const char *first, *second;
		int result;
	} cases[] = {
		{ "192.0.2.2", "192.0.2.2", -EADDRINUSE },
		{ "192.0.2.2", "0.0.0.0", -EADDRNOTAVAIL },
		{ "0.0.0.0", "192.0.2.2", -EADDRNOTAVAIL },
		{ "0.0.0.0", "0.0.0.0", -EADDRNOTAVAIL },
		{ "0.0.0.0", "::", -EADDRNOTAVAIL },
		{ "192.0.2.2", "192.0.2.12", 0 },
		{ "192.0.2.2", "2001:db8::2", 0 },
	};
	struct sim *s = *state;

	sim_add_adapter(s, B);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct sim_id *first = fresh(s), *second = fresh(s);

		ok(bind_to(first, cases[i].first, SIM_PORT));
		assert_int_equal(bind_to(second, cases[i].second, SIM_PORT), cases[i].result);
		sim_destroy(s, first);
		if (cases[i].result)
			ok(bind_to(second, cases[i].second, SIM_PORT));
		sim_destroy(s, second);
	}
}

static void port_spaces_and_afonly_keep_ids_apart(void **state)
{
	struct sim *s = *state;
	struct cm_id *id;

	ok(bind_to(fresh(s), "0.0.0.0", SIM_PORT));
	ok(bind_to(sim_id_create(s, B, CM_SPACE_UDP), "0.0.0.0", SIM_PORT));
	ok(bind_to(with_option(s, CM_OPTION_AFONLY, 1), "::", SIM_PORT));
	assert_int_equal(cm_id_create(s->nodes[B].cm, &(struct cm_id_params){ .space = 1 }, &id),
			 -EINVAL);
}

static void reuseaddr_shares_a_port_but_never_with_a_listener(void **state)
{
	struct sim *s = *state;
	struct sim_id *first = with_option(s, CM_OPTION_REUSEADDR, 1);
	struct sim_id *second = with_option(s, CM_OPTION_REUSEADDR, 1);

	ok(bind_to(first, "192.0.2.2", SIM_PORT));
	assert_int_equal(bind_to(fresh(s), "192.0.2.2", SIM_PORT), -EADDRINUSE);
	ok(bind_to(second, "192.0.2.2", SIM_PORT));
	assert_int_equal(cm_id_set_option(first->cm, CM_OPTION_REUSEADDR, 0), -EINVAL);
	assert_int_equal(cm_id_listen(first->cm, 1), -EADDRINUSE);
	sim_destroy(s, second);
	ok(cm_id_listen(first->cm, 1));
	assert_int_equal(bind_to(with_option(s, CM_OPTION_REUSEADDR, 1), "192.0.2.2", SIM_PORT),
			 -EADDRINUSE);
	assert_int_equal(cm_id_set_option(first->cm, CM_OPTION_REUSEADDR, 1), -EINVAL);
	assert_int_equal(cm_id_set_option(first->cm, CM_OPTION_AFONLY, 1), -EINVAL);
}

static void bad_binds_say_why(void **state)
{
	struct sim *s = *state;
	struct sim_id *id = fresh(s);
	const struct cm_id_params root = { .space = CM_SPACE_TCP, .privileged = true };
	struct cm_address address = at("fe80::2", SIM_PORT);
	struct cm_id *privileged;

	assert_int_equal(bind_to(id, "0.0.0.0", 1023), -EACCES);
	assert_int_equal(bind_to(id, "192.0.2.1", SIM_PORT), -EADDRNOTAVAIL);
	assert_int_equal(cm_id_bind(id->cm, &(struct cm_address){ 0 }), -EAFNOSUPPORT);
	assert_int_equal(cm_id_bind(id->cm, &address), -EINVAL);
	address.scope_id = 7;
	ok(cm_id_bind(id->cm, &address));
	assert_int_equal(bind_to(id, "0.0.0.0", 0), -EINVAL);

	ok(cm_id_create(s->nodes[B].cm, &root, &privileged));
	ok(bind_to(sim_adopt(s, B, privileged, false), "0.0.0.0", 1023));
}

static void port_0_takes_every_ephemeral_port_and_then_fails(void **state)
{
	struct sim *s = *state;
	struct sim_id *id;
	unsigned count = 0;
	int error;

	while (!(error = bind_to(id = fresh(s), "0.0.0.0", 0))) {
		assert_in_range(snapshot_of(id).source.port, 32768, 60999);
		count++;
	}
	assert_int_equal(error, -EADDRNOTAVAIL);
	assert_int_equal(count, 60999 - 32768 + 1);
}

static void listening_unbound_takes_the_ipv4_wildcard(void **state)
{
	struct sim *s = *state;
	struct sim_id *id = fresh(s);

	ok(cm_id_listen(id->cm, 1));

	const struct cm_snapshot snapshot = snapshot_of(id);

	assert_int_equal(snapshot.source.family, AF_INET);
	assert_true(cm_address_is_any(&snapshot.source));
	assert_int_equal(snapshot.guid, 0);
	assert_int_equal(snapshot.init.qp_attr_mask, 0);
	assert_true(cm_node_listens_on(s->nodes[B].cm, snapshot.source.port));
	assert_int_equal(cm_id_listen(id->cm, 1), -EINVAL);
	sim_destroy(s, id);
	assert_false(cm_node_listens_on(s->nodes[B].cm, snapshot.source.port));
}

static void a_listened_port_with_the_wrong_address_is_a_refusal(void **state)
{
	struct sim *s = *state;

	listening(s, B);

	struct sim_id *a = connect_to(s, "2001:db8::2");

	wire(s, "A <--REJ 28--- B");
	expect(s, a, CM_EVENT_REJECTED, 28);
}

static void the_ipv6_wildcard_hears_both_families(void **state)
{
	struct sim *s = *state;

	start_listening(fresh(s), "::");
	connect_to(s, "2001:db8::2");
	assert_int_equal(snapshot_of(incoming(s, NULL)).destination.family, AF_INET6);
	connect_to(s, "192.0.2.2");
	assert_int_equal(snapshot_of(incoming(s, NULL)).destination.family, AF_INET);
}

static void a_link_local_request_gets_the_scope_of_its_interface(void **state)
{
	struct sim *s = *state;

	start_listening(fresh(s), "::");
	connect_to(s, "fe80::2");
	assert_int_equal(snapshot_of(incoming(s, NULL)).destination.scope_id,
			 sim_device(B, 0)->gids[0].ifindex);
}

static void the_address_picks_the_adapter_and_a_wildcard_hears_all(void **state)
{
	struct sim *s = *state;
	struct sim_id *listener = fresh(s);

	sim_add_adapter(s, B);
	start_listening(listener, "192.0.2.2");

	struct sim_id *a = connect_to(s, "192.0.2.12");

	wire(s, "A <--REJ 8--- B");
	expect(s, a, CM_EVENT_REJECTED, 8);
	sim_destroy(s, listener);

	listening(s, B);
	connect_to(s, "192.0.2.12");
	assert_int_equal(snapshot_of(incoming(s, NULL)).guid, sim_device(B, 1)->guid);
	connect_to(s, "192.0.2.2");
	assert_int_equal(snapshot_of(incoming(s, NULL)).guid, sim_device(B, 0)->guid);
}

static void calls_out_of_order_are_invalid_and_a_failed_lookup_can_be_repeated(void **state)
{
	struct sim *s = *state;
	struct sim_id *id = sim_id_create(s, A, CM_SPACE_TCP);
	const struct cm_address nowhere = at("192.0.2.99", 1), v6 = at("2001:db8::2", 1);

	assert_int_equal(cm_id_resolve_route(id->cm, 2000), -EINVAL);
	assert_int_equal(sim_connect(s, id, NULL), -EINVAL);
	assert_int_equal(cm_id_accept(id->cm, NULL), -EINVAL);
	assert_int_equal(sim_reject(s, id), -EINVAL);
	assert_int_equal(sim_notify(s, id), -EINVAL);
	ok(cm_id_resolve_addr(id->cm, NULL, &nowhere));
	expect(s, id, CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
	assert_int_equal(cm_id_resolve_addr(id->cm, NULL, &v6), -EINVAL);
	ok(sim_resolve(id, B));
	assert_int_equal(flush(s), 2);
	assert_int_equal(sim_resolve(id, B), -EINVAL);
	assert_int_equal(cm_id_listen(id->cm, 1), -EINVAL);
}

static void tos_and_ack_timeout_reach_the_peer(void **state)
{
	struct sim *s = *state;
	struct pair p = { .a = sim_id_create(s, A, CM_SPACE_TCP) };

	listening(s, B);
	ok(cm_id_set_option(p.a->cm, CM_OPTION_TOS, 0x60));
	ok(cm_id_set_option(p.a->cm, CM_OPTION_ACK_TIMEOUT, 22));
	assert_int_equal(cm_id_set_option(p.a->cm, (enum cm_option)9, 0), -ENOSYS);
	assert_int_equal(
		cm_id_set_option(sim_id_create(s, A, CM_SPACE_UDP)->cm, CM_OPTION_ACK_TIMEOUT, 1),
		-EINVAL);
	ok(sim_resolve(p.a, B));
	flush(s);
	ok(sim_connect(s, p.a, NULL));
	wire(s, "A ---REQ--> B");
	p.b = incoming(s, NULL);
	assert_int_equal(snapshot_of(p.b).rtr.ah_attr.grh.traffic_class, 0x60);
	assert_int_equal(snapshot_of(p.b).rts.timeout, 22);
	ok(cm_id_set_option(p.b->cm, CM_OPTION_ACK_TIMEOUT, 8));
	assert_int_equal(snapshot_of(p.b).rts.timeout, 8);
}

static void a_program_may_bring_its_own_path(void **state)
{
	struct sim *s = *state;
	struct cm_path path = snapshot_of(resolved(s, A, B, CM_SPACE_TCP)).path;
	struct sim_id *id = sim_id_create(s, A, CM_SPACE_TCP);
	const struct cm_address to = at("192.0.2.2", SIM_PORT);

	ok(cm_id_resolve_addr(id->cm, NULL, &to));
	expect(s, id, CM_EVENT_ADDR_RESOLVED, 0);
	path.mtu_code = 0;
	assert_int_equal(cm_id_set_path(id->cm, &path), -EINVAL);
	path.mtu_code = IBV_MTU_256;
	ok(cm_id_set_path(id->cm, &path));
	expect(s, id, CM_EVENT_ROUTE_RESOLVED, 0);
	ok(sim_connect(s, id, NULL));
	assert_int_equal(wire(s, "A ---REQ--x B").req.mtu_code, IBV_MTU_256);
}

static void a_bound_datagram_id_joins_and_leaves_groups(void **state)
{
	struct sim *s = *state;
	struct sim_id *id = sim_id_create(s, B, CM_SPACE_UDP), *stream = fresh(s);
	const struct cm_address group = at("239.1.1.1", 0), unicast = at("192.0.2.1", 0);

	assert_int_equal(cm_id_join(id->cm, &group, 1, false), -EINVAL);
	ok(bind_to(id, "192.0.2.2", 0));
	ok(bind_to(stream, "192.0.2.2", 0));
	assert_int_equal(cm_id_join(stream->cm, &group, 1, false), -EINVAL);
	assert_int_equal(cm_id_join(id->cm, &unicast, 1, false), -EINVAL);
	for (uint32_t handle = 1; handle <= 2; handle++) {
		ok(cm_id_join(id->cm, &group, handle, false));

		const struct cm_event event = expect(s, id, CM_EVENT_MULTICAST_JOIN, 0);

		assert_int_equal(event.membership, handle);
		assert_int_equal(event.param.qp_num, QPN_MULTICAST);
		assert_int_equal(event.qkey, CM_UDP_QKEY);
		assert_int_equal(event.ah_attr.grh.sgid_index, 1);
		assert_memory_equal(event.ah_attr.grh.dgid, &group.ip, sizeof group.ip);
	}
	ok(cm_id_leave(id->cm, 1));
	assert_int_equal(cm_id_leave(id->cm, 1), -ENOENT);
}

static void keep_connection(void *kept, const struct cm_connection_status *status)
{
	*(struct cm_connection_status *)kept = *status;
}

static void keep_listener(void *kept, const struct cm_id_status *status)
{
	if (status->listening)
		*(struct cm_id_status *)kept = *status;
}

static void status_and_packets_name_their_owner_even_after_destroy(void **state)
{
	struct sim *s = *state;
	struct sim_id *listener = listening(s, B);
	struct pair p = requested(s);
	struct cm_connection_status connection = { 0 };
	struct cm_id_status id = { 0 };
	const struct cm_mad req = forged_req(B, 7, 7);

	cm_node_each_id(s->nodes[B].cm, keep_listener, &id);
	assert_int_equal(id.source.port, SIM_PORT);
	assert_int_equal(id.waiting, 1);
	assert_int_equal(cm_adapter_recipient(s->nodes[B].adapters[0], &req), listener->number);
	ok(sim_accept(s, p.b, NULL));
	finish_handshake(s, p);

	sim_destroy(s, p.b);
	assert_int_equal(list_first(&s->packets, struct sim_packet, link)->owner, listener->number);

	const struct cm_mad dreq = wire(s, "A x--DREQ--- B");

	assert_int_equal(cm_adapter_recipient(s->nodes[A].adapters[0], &dreq), p.a->number);
	sim_advance(s, 1);
	cm_node_each_connection(s->nodes[B].cm, keep_connection, &connection);
	assert_string_equal(connection.state, "TIMEWAIT");
	assert_int_equal(connection.timewait_left_ns, TIMEWAIT_NS - 1);
	assert_int_equal(connection.local_qpn, p.b->qpn);
	assert_int_equal(connection.owner, listener->number);
	assert_true(connection.destroyed);
	assert_null(connection.id);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LADDER(two_ids_share_a_port_as_linux_allows),
		LADDER(port_spaces_and_afonly_keep_ids_apart),
		LADDER(reuseaddr_shares_a_port_but_never_with_a_listener),
		LADDER(bad_binds_say_why),
		LADDER(port_0_takes_every_ephemeral_port_and_then_fails),
		LADDER(listening_unbound_takes_the_ipv4_wildcard),
		LADDER(a_listened_port_with_the_wrong_address_is_a_refusal),
		LADDER(the_ipv6_wildcard_hears_both_families),
		LADDER(a_link_local_request_gets_the_scope_of_its_interface),
		LADDER(the_address_picks_the_adapter_and_a_wildcard_hears_all),
		LADDER(calls_out_of_order_are_invalid_and_a_failed_lookup_can_be_repeated),
		LADDER(tos_and_ack_timeout_reach_the_peer),
		LADDER(a_program_may_bring_its_own_path),
		LADDER(a_bound_datagram_id_joins_and_leaves_groups),
		LADDER(status_and_packets_name_their_owner_even_after_destroy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
