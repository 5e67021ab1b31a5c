/* Connections and datagram lookups on a sound network. */
#include "kit.h"

#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REQ_DATA = 56, REP_DATA = 196, REJ_DATA = 148, SIDR_REQ_DATA = 180, SIDR_REP_DATA = 136 };

static void expect_gid_in_table(struct rdma_cm_id *id, const struct ibv_qp_attr *attr)
{
	union ibv_gid gid;

	expect_ok(ibv_query_gid(id->verbs, id->port_num, attr->ah_attr.grh.sgid_index, &gid));
	assert_memory_equal(&gid, &id->route.addr.addr.ibaddr.sgid, sizeof gid);
}

static void pass_a_message(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
	char buffer[8] = "", text[] = "hello";
	struct ibv_mr *mr = rdma_reg_msgs(to, buffer, sizeof buffer);
	struct ibv_wc wc;

	assert_non_null(mr);
	expect_ok(rdma_post_recv(to, NULL, buffer, sizeof buffer, mr));
	expect_ok(rdma_post_send(from, NULL, text, sizeof text, NULL, IBV_SEND_INLINE));
	assert_int_equal(rdma_get_recv_comp(to, &wc), 1);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_string_equal(buffer, text);
	expect_ok(rdma_dereg_mr(mr));
}

static void both_ends_agree(const char *ip)
{
	struct pair pair = pair_connected(ip);
	struct ibv_qp_attr client, server;
	struct ibv_qp_init_attr unused;

	expect_address(rdma_get_peer_addr(pair.client), ip);
	expect_address(rdma_get_local_addr(pair.server), ip);
	assert_int_equal(rdma_get_dst_port(pair.server), rdma_get_src_port(pair.client));
	assert_int_equal(port_of(pair.server), port_of(pair.listener));
	assert_int_equal(pair.server->route.num_paths, 1);
	assert_int_equal(ibv_query_qp(pair.client->qp, &client, INT32_MAX, &unused), 0);
	assert_int_equal(ibv_query_qp(pair.server->qp, &server, INT32_MAX, &unused), 0);
	assert_int_equal(client.dest_qp_num, pair.server->qp->qp_num);
	assert_int_equal(client.sq_psn, server.rq_psn);
	assert_int_equal(client.path_mtu, pair.client->route.path_rec->mtu);
	expect_gid_in_table(pair.client, &client);
	expect_gid_in_table(pair.server, &server);
	pass_a_message(pair.client, pair.server);
	pass_a_message(pair.server, pair.client);
	hang_up(pair.client, pair.server);
	pair_close(&pair);
}

static void connects_over_ipv4_and_ipv6(void **state)
{
	(void)state;
	both_ends_agree(LOOPBACK);
	both_ends_agree("127.0.0.77");
	both_ends_agree("::1");
}

static struct rdma_conn_param *with_data(uint8_t size)
{
	static char data[UINT8_MAX];
	struct rdma_conn_param *param = fresh_param();

	memset(data, 'x', sizeof data);
	param->private_data = data;
	param->private_data_len = size;
	return param;
}

static void expect_data(const struct event *event, size_t sent, size_t field)
{
	assert_int_equal(event->is.param.conn.private_data_len, field);
	for (size_t i = 0; i < field; i++)
		assert_int_equal(event->data[i], i < sent ? 'x' : 0);
}

static void private_data_arrives_as_the_whole_field(void **state)
{
	struct pair pair = pair_open(LOOPBACK);
	struct rdma_conn_param *param;
	const struct event *event;

	(void)state;
	expect_errno(rdma_connect(pair.client, with_data(REQ_DATA + 1)), EINVAL);
	param = with_data(5);
	param->initiator_depth = 2;
	param->responder_resources = 3;
	param->retry_count = 200;
	expect_ok(rdma_connect(pair.client, param));
	event = expect_event(pair.server_channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	expect_data(event, 5, REQ_DATA);
	assert_ptr_equal(event->is.listen_id, pair.listener);
	assert_int_equal(event->is.param.conn.qp_num, pair.client->qp->qp_num);
	assert_int_equal(event->is.param.conn.responder_resources, 2);
	assert_int_equal(event->is.param.conn.initiator_depth, 3);
	assert_int_equal(event->is.param.conn.retry_count, 7);
	pair.server = event->is.id;
	expect_ok(rdma_accept(pair.server, with_data(REP_DATA)));
	expect_data(expect_event(pair.client_channel, RDMA_CM_EVENT_ESTABLISHED, 0), REP_DATA,
		    REP_DATA);
	expect_data(expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0), 0, 0);
	pair_close(&pair);

	pair = pair_open(LOOPBACK);
	pair_request(&pair);
	expect_errno(rdma_accept(pair.server, with_data(REP_DATA + 1)), EINVAL);
	pair_close(&pair);
}

static void nobody_listening_differs_from_a_refusal(void **state)
{
	struct pair pair = pair_open(LOOPBACK);
	const void *data = with_data(0)->private_data;

	(void)state;
	pair_request(&pair);
	expect_errno(rdma_reject(pair.server, data, REJ_DATA + 1), EINVAL);
	expect_ok(rdma_reject(pair.server, data, 7));
	expect_data(expect_event(pair.client_channel, RDMA_CM_EVENT_REJECTED, REJ_CONSUMER), 7,
		    REJ_DATA);
	pair_close(&pair);

	pair = pair_open(LOOPBACK);
	destroy(&pair.listener);
	expect_ok(rdma_connect(pair.client, NULL));
	expect_event(pair.client_channel, RDMA_CM_EVENT_REJECTED, REJ_NO_LISTENER);
	pair_close(&pair);
}

static void accepting_fails_once_the_client_has_given_up(void **state)
{
	struct pair pair = pair_open(LOOPBACK);

	(void)state;
	pair_request(&pair);
	destroy(&pair.client);
	expect_silence(pair.server_channel);
	expect_errno(rdma_accept(pair.server, fresh_param()), EINVAL);
	pair_close(&pair);
}

static void a_listener_takes_only_its_unread_requests_with_it(void **state)
{
	struct pair pair = pair_open(LOOPBACK);
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *late =
		new_client(channel, RDMA_PS_TCP, LOOPBACK, port_of(pair.listener));

	(void)state;
	pair_request(&pair);
	expect_ok(rdma_connect(late, fresh_param()));
	assert_true(is_readable(pair.server_channel, PATIENCE_MS));
	destroy(&pair.listener);
	assert_false(is_readable(pair.server_channel, 0));
	expect_event(channel, RDMA_CM_EVENT_REJECTED, REJ_CONSUMER);
	pair_accept(&pair);
	pair_establish(&pair);
	destroy(&late);
	rdma_destroy_event_channel(channel);
	pair_close(&pair);
}

static void a_server_with_a_connection_gets_time_to_listen_again(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);
	uint16_t port = port_of(pair.listener);
	struct rdma_cm_id *second, *served;

	(void)state;
	destroy(&pair.listener);
	second = new_client(pair.client_channel, RDMA_PS_TCP, LOOPBACK, port);
	pair.listener = new_id(pair.server_channel, RDMA_PS_TCP);
	expect_ok(rdma_bind_addr(pair.listener, address(LOOPBACK, port)));
	expect_ok(rdma_connect(second, fresh_param()));
	expect_ok(rdma_listen(pair.listener, 0));
	served = expect_request(pair.server_channel);
	destroy(&second);
	destroy(&served);

	destroy(&pair.listener);
	second = new_client(pair.client_channel, RDMA_PS_TCP, LOOPBACK, port);
	expect_ok(rdma_connect(second, fresh_param()));
	expect_event(pair.client_channel, RDMA_CM_EVENT_REJECTED, REJ_NO_LISTENER);
	destroy(&second);
	pair_close(&pair);
}

static void a_server_that_has_bound_gets_time_to_listen(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);
	struct rdma_cm_id *late = new_id(pair.server_channel, RDMA_PS_TCP), *client, *served;

	(void)state;
	expect_ok(rdma_bind_addr(late, address(LOOPBACK, 0)));
	client = new_client(pair.client_channel, RDMA_PS_TCP, LOOPBACK, port_of(late));
	expect_ok(rdma_connect(client, fresh_param()));
	expect_ok(rdma_listen(late, 0));
	served = expect_request(pair.server_channel);
	destroy(&client);
	destroy(&served);
	destroy(&late);
	pair_close(&pair);
}

static void a_client_that_gave_up_does_not_haunt_the_next_listener(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);
	uint16_t port = port_of(pair.listener);
	struct rdma_cm_id *impatient = new_client(pair.client_channel, RDMA_PS_TCP, LOOPBACK, port);

	(void)state;
	destroy(&pair.listener);
	expect_ok(rdma_connect(impatient, fresh_param()));
	destroy(&impatient);
	expect_silence(pair.client_channel);
	pair.listener = new_id(pair.server_channel, RDMA_PS_TCP);
	expect_ok(rdma_bind_addr(pair.listener, address(LOOPBACK, port)));
	expect_ok(rdma_listen(pair.listener, 0));
	expect_silence(pair.server_channel);
	pair_close(&pair);
}

/* A request that was held would arrive after the one that expect_silence() sends round. */
static void a_port_without_connections_refuses_at_once(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);
	struct rdma_cm_id *late =
		new_client(pair.client_channel, RDMA_PS_TCP, LOOPBACK, port_of(pair.listener));

	(void)state;
	hang_up(pair.client, pair.server);
	destroy(&pair.client);
	destroy(&pair.server);
	destroy(&pair.listener);
	expect_ok(rdma_connect(late, fresh_param()));
	expect_silence(pair.server_channel);
	assert_true(is_readable(pair.client_channel, 0));
	expect_event(pair.client_channel, RDMA_CM_EVENT_REJECTED, REJ_NO_LISTENER);
	destroy(&late);
	pair_close(&pair);
}

/* The client has no QP, so it is for the program to establish. */
static struct pair pair_with_response(void)
{
	struct pair pair = pair_open(LOOPBACK);

	rdma_destroy_qp(pair.client);
	expect_ok(rdma_connect(pair.client, fresh_param()));
	pair.server = expect_request(pair.server_channel);
	pair_accept(&pair);
	expect_event(pair.client_channel, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	return pair;
}

static void an_id_without_a_qp_establishes_by_hand(void **state)
{
	struct pair pair = pair_with_response();
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	int mask;

	(void)state;
	expect_ok(rdma_init_qp_attr(pair.client, &attr, &mask));
	assert_true(mask & IBV_QP_DEST_QPN);
	assert_int_equal(attr.dest_qp_num, pair.server->qp->qp_num);
	expect_silence(pair.server_channel);
	expect_ok(rdma_establish(pair.client));
	expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	hang_up(pair.server, pair.client);
	pair_close(&pair);
}

static void synchronous_calls_return_the_outcome(void **state)
{
	struct pair pair = pair_open(LOOPBACK);
	struct rdma_cm_id *id = new_id(NULL, RDMA_PS_TCP);

	(void)state;
	expect_ok(rdma_resolve_addr(id, NULL, address(LOOPBACK, 1), PATIENCE_MS));
	expect_ok(rdma_resolve_route(id, PATIENCE_MS));
	expect_errno(rdma_connect(id, fresh_param()), ECONNREFUSED);
	destroy(&id);
	/* The fabric is closed: resolving looks at its own nodes and sends nothing. */
	id = new_id(NULL, RDMA_PS_TCP);
	expect_errno(rdma_resolve_addr(id, NULL, address("2001:db8::dead", 1), 1), ENETUNREACH);
	destroy(&id);
	pair_close(&pair);
}

static void look_up_again(struct pair *pair)
{
	destroy(&pair->client);
	destroy(&pair->server);
	pair->client =
		new_client(pair->client_channel, RDMA_PS_UDP, "::1", port_of(pair->listener));
	expect_ok(rdma_connect(pair->client, fresh_param()));
	pair->server = expect_request(pair->server_channel);
}

static void a_datagram_service_is_looked_up(void **state)
{
	struct pair pair = { .client_channel = new_channel(), .server_channel = new_channel() };
	const struct event *event;

	(void)state;
	pair.listener = new_listener(pair.server_channel, RDMA_PS_UDP, "::1", 0);
	pair.client = new_client(pair.client_channel, RDMA_PS_UDP, "::1", port_of(pair.listener));
	expect_errno(rdma_connect(pair.client, with_data(SIDR_REQ_DATA + 1)), EINVAL);
	expect_ok(rdma_connect(pair.client, with_data(3)));
	event = expect_event(pair.server_channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	expect_data(event, 3, SIDR_REQ_DATA);
	pair.server = event->is.id;
	add_qp(pair.server);
	expect_ok(rdma_accept(pair.server, with_data(SIDR_REP_DATA)));
	event = expect_event(pair.client_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_data(event, SIDR_REP_DATA, SIDR_REP_DATA);
	assert_int_equal(event->is.param.ud.qp_num, pair.server->qp->qp_num);
	assert_int_equal(event->is.param.ud.qkey, RDMA_UDP_QKEY);
	assert_memory_equal(&event->is.param.ud.ah_attr.grh.dgid, &in6addr_loopback, 16);

	/* As on Linux, an accept that fails refuses the peer. */
	look_up_again(&pair);
	expect_errno(rdma_accept(pair.server, with_data(SIDR_REP_DATA + 1)), EINVAL);
	expect_event(pair.client_channel, RDMA_CM_EVENT_UNREACHABLE, 2);

	look_up_again(&pair);
	expect_errno(rdma_reject(pair.server, with_data(0)->private_data, SIDR_REP_DATA + 1),
		     EINVAL);
	expect_ok(rdma_reject(pair.server, with_data(0)->private_data, SIDR_REP_DATA));
	event = expect_event(pair.client_channel, RDMA_CM_EVENT_UNREACHABLE, 2);
	expect_data(event, SIDR_REP_DATA, SIDR_REP_DATA);
	pair_close(&pair);
}

/* The child connects, and waits to be killed. */
static pid_t start_victim(uint16_t port, bool establishes)
{
	pid_t pid = fork();

	expect_ok(pid);
	if (pid)
		return pid;
	/* A failure must not make the child go on with the other tests. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);

	struct rdma_cm_id *id = new_client(new_channel(), RDMA_PS_TCP, LOOPBACK, port);

	expect_ok(rdma_connect(id, fresh_param()));
	if (establishes) {
		expect_event(id->channel, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
		expect_ok(rdma_establish(id));
	}
	for (;;)
		pause();
}

static void kill_victim(pid_t pid)
{
	expect_ok(kill(pid, SIGKILL));
	assert_int_equal(waitpid(pid, NULL, 0), pid);
}

static void a_killed_process_says_goodbye(void **state)
{
	struct pair pair = pair_open(LOOPBACK);
	pid_t victim = start_victim(port_of(pair.listener), true);

	(void)state;
	pair.server = expect_request(pair.server_channel);
	pair_accept(&pair);
	expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	kill_victim(victim);
	expect_event(pair.server_channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	destroy(&pair.server);
	await_status(".connections == []");

	victim = start_victim(port_of(pair.listener), false);
	pair.server = expect_request(pair.server_channel);
	pair_accept(&pair);
	await_status("any(.connections[]; .state | test(\"^(REP_RCVD|MRA_REP_SENT)\"))");
	kill_victim(victim);
	expect_event(pair.server_channel, RDMA_CM_EVENT_REJECTED, REJ_CONSUMER);
	pair_close(&pair);
}

static void ten_thousand_connections_need_no_descriptors(void **state)
{
	enum { CONNECTIONS = 10000, DESCRIPTORS = 1024 };
	static struct rdma_cm_id *ids[2 * CONNECTIONS];
	struct pair pair = pair_open(LOOPBACK);

	(void)state;
	expect_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTORS, DESCRIPTORS }));
	for (struct rdma_cm_id **id = ids; id < ids + ARRAY_SIZE(ids); id += 2) {
		id[0] = new_client(pair.client_channel, RDMA_PS_TCP, LOOPBACK,
				   port_of(pair.listener));
		expect_ok(rdma_connect(id[0], fresh_param()));
		id[1] = expect_request(pair.server_channel);
		expect_ok(rdma_accept(id[1], fresh_param()));
		expect_event(pair.client_channel, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
		expect_ok(rdma_establish(id[0]));
		expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ids); i += 2)
		destroy(&ids[i]);
	for (size_t i = 1; i < ARRAY_SIZE(ids); i += 2) {
		assert_ptr_equal(
			expect_event(pair.server_channel, RDMA_CM_EVENT_DISCONNECTED, 0)->is.id,
			ids[i]);
		destroy(&ids[i]);
	}
	pair_close(&pair);
}

/* Neither call waits for the daemon, so the library must know what they lead to. */
static void establishing_and_disconnecting_take_effect_at_once(void **state)
{
	struct pair pair = pair_with_response();
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };
	int mask;

	(void)state;
	expect_ok(rdma_establish(pair.client));
	expect_ok(rdma_init_qp_attr(pair.client, &attr, &mask));
	expect_ok(rdma_disconnect(pair.client));
	expect_errno(rdma_init_qp_attr(pair.client, &attr, &mask), EINVAL);
	expect_ok(rdma_disconnect(pair.client));
	expect_errno(rdma_establish(pair.client), EINVAL);

	expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_event(pair.server_channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_ok(rdma_disconnect(pair.server));
	expect_event(pair.client_channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	pair_close(&pair);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(connects_over_ipv4_and_ipv6),
		cmocka_unit_test(establishing_and_disconnecting_take_effect_at_once),
		cmocka_unit_test(private_data_arrives_as_the_whole_field),
		cmocka_unit_test(nobody_listening_differs_from_a_refusal),
		cmocka_unit_test(accepting_fails_once_the_client_has_given_up),
		cmocka_unit_test(a_listener_takes_only_its_unread_requests_with_it),
		cmocka_unit_test(a_server_with_a_connection_gets_time_to_listen_again),
		cmocka_unit_test(a_server_that_has_bound_gets_time_to_listen),
		cmocka_unit_test(a_client_that_gave_up_does_not_haunt_the_next_listener),
		cmocka_unit_test(a_port_without_connections_refuses_at_once),
		cmocka_unit_test(an_id_without_a_qp_establishes_by_hand),
		cmocka_unit_test(synchronous_calls_return_the_outcome),
		cmocka_unit_test(a_datagram_service_is_looked_up),
		cmocka_unit_test(a_killed_process_says_goodbye),
		cmocka_unit_test(ten_thousand_connections_need_no_descriptors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
