/*
 * cm_scene NAME: one scene that needs faults or faster timers. scenes_test.sh gives each its
 * options, and checks what went over the wire.
 */
#include "kit.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define SENT(kind) "([.cm_messages[] | select(.message == \"" kind "\").sent] | add)"

static void every_dreq_lost(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);

	(void)state;
	expect_ok(rdma_disconnect(pair.client));
	expect_event(pair.client_channel, RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
	expect_event(pair.client_channel, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
	expect_silence(pair.server_channel);
	await_status(SENT("DREQ") " == 16");
	pair_close(&pair);
}

static void every_req_lost(void **state)
{
	struct pair pair = pair_open(LOOPBACK);

	(void)state;
	expect_ok(rdma_connect(pair.client, NULL));
	expect_event(pair.client_channel, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	expect_silence(pair.server_channel);
	pair_close(&pair);
}

/* At full length the retries would outlast the test's patience. */
static void destroy_with_a_silent_peer(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);

	(void)state;
	destroy(&pair.client);
	await_status("(.connections | length) == 1 and .timewait == [] and " SENT("DREQ") " == 1");
	expect_silence(pair.server_channel);
	pair_close(&pair);
}

static void dreq_after_a_lost_rtu(void **state)
{
	struct pair pair = pair_open(LOOPBACK);

	(void)state;
	pair_request(&pair);
	pair_accept(&pair);
	expect_event(pair.client_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	hang_up(pair.client, pair.server);
	pair_close(&pair);
	await_rest();
}

/* The REP is still being repeated when the DREQ, which is lost once, takes its place. */
static void notify_then_disconnect_at_once(void **state)
{
	struct pair pair = pair_open(LOOPBACK);

	(void)state;
	pair_request(&pair);
	expect_errno(rdma_notify(pair.server, IBV_EVENT_COMM_EST), EINVAL);
	pair_accept(&pair);
	expect_event(pair.client_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_ok(rdma_notify(pair.server, IBV_EVENT_COMM_EST));
	expect_errno(rdma_notify(pair.server, IBV_EVENT_COMM_EST), EISCONN);
	expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	hang_up(pair.server, pair.client);
	await_rest();
	expect_silence(pair.server_channel);
	expect_silence(pair.client_channel);
	pair_close(&pair);
}

static void crossing_dreqs(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);

	(void)state;
	expect_ok(rdma_disconnect(pair.client));
	expect_ok(rdma_disconnect(pair.server));
	expect_event(pair.client_channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_event(pair.server_channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_ok(rdma_disconnect(pair.client));
	await_rest();
	expect_silence(pair.client_channel);
	expect_silence(pair.server_channel);
	pair_close(&pair);
}

static void client_gives_up_after_the_accept(void **state)
{
	struct pair pair = pair_open(LOOPBACK);

	(void)state;
	pair_request(&pair);
	pair_accept(&pair);
	destroy(&pair.client);
	expect_event(pair.server_channel, RDMA_CM_EVENT_REJECTED, REJ_TIMEOUT);
	pair_close(&pair);
}

/* At --speedup 100 the 16 plain REQs are over after 1 s, and those after an MRA after 10 s. */
static void slow_server(void **state)
{
	enum { DAWDLE_MS = 1500 };
	struct pair pair = pair_open(LOOPBACK);

	(void)state;
	pair_request(&pair);
	assert_false(is_readable(pair.client_channel, DAWDLE_MS));
	pair_accept(&pair);
	pair_establish(&pair);
	pair_close(&pair);
}

static void every_message_repeated(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);

	(void)state;
	expect_silence(pair.server_channel);
	hang_up(pair.client, pair.server);
	expect_silence(pair.server_channel);
	expect_silence(pair.client_channel);
	await_status(".cm_counters | .duplicate >= 2 and .stale == 0");
	pair_close(&pair);
}

static void backlog(void **state)
{
	struct rdma_event_channel *clients = new_channel(), *servers = new_channel();
	struct rdma_cm_id *listener = new_listener(servers, RDMA_PS_TCP, LOOPBACK, 2);
	struct rdma_cm_id *asking[6], *asked[6];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(asking); i++)
		asking[i] = new_client(clients, RDMA_PS_TCP, LOOPBACK, port_of(listener));
	for (size_t i = 0; i < ARRAY_SIZE(asking); i++)
		expect_ok(rdma_connect(asking[i], fresh_param()));
	await_status(".listeners[0].waiting == 2 and .cm_counters.backlog_full >= 4");
	/* Reading a request makes room; accepting it is not needed. */
	for (size_t i = 0; i < ARRAY_SIZE(asked); i++)
		asked[i] = expect_request(servers);
	expect_silence(clients);
	for (size_t i = 0; i < ARRAY_SIZE(asked); i++) {
		destroy(&asked[i]);
		destroy(&asking[i]);
	}
	destroy(&listener);
	rdma_destroy_event_channel(clients);
	rdma_destroy_event_channel(servers);
}

enum { CLIENT_QPN = 0x7001, SERVER_QPN = 0x7002, OTHER_QPN = 0x7003 };

static void ask_as(struct pair *pair, uint32_t qpn)
{
	pair->client =
		new_client(pair->client_channel, RDMA_PS_TCP, LOOPBACK, port_of(pair->listener));
	expect_ok(rdma_connect(pair->client, &(struct rdma_conn_param){ .qp_num = qpn }));
}

static void answer_as(struct pair *pair, uint32_t qpn)
{
	pair->server = expect_request(pair->server_channel);
	expect_ok(rdma_accept(pair->server, &(struct rdma_conn_param){ .qp_num = qpn }));
}

static void establish_by_hand(struct pair *pair)
{
	expect_event(pair->client_channel, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	expect_ok(rdma_establish(pair->client));
	expect_event(pair->server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
}

static struct pair connected_by_number(void)
{
	struct pair pair = pair_open(LOOPBACK);

	destroy(&pair.client);
	ask_as(&pair, CLIENT_QPN);
	answer_as(&pair, SERVER_QPN);
	establish_by_hand(&pair);
	return pair;
}

/* The client's goodbye is lost, and it comes back with the same QP number. */
static void stale_req(void **state)
{
	struct pair pair = connected_by_number();

	(void)state;
	destroy(&pair.client);
	ask_as(&pair, CLIENT_QPN);
	expect_event(pair.client_channel, RDMA_CM_EVENT_REJECTED, REJ_STALE);
	assert_ptr_equal(expect_event(pair.server_channel, RDMA_CM_EVENT_DISCONNECTED, 0)->is.id,
			 pair.server);
	destroy(&pair.client);
	destroy(&pair.server);
	ask_as(&pair, CLIENT_QPN);
	answer_as(&pair, SERVER_QPN);
	establish_by_hand(&pair);
	pair_close(&pair);
}

/* The same for the server. The new client knows nothing of it: its next REQ succeeds. */
static void stale_rep(void **state)
{
	struct pair pair = connected_by_number();
	struct rdma_cm_id *old = pair.client;

	(void)state;
	destroy(&pair.server);
	ask_as(&pair, OTHER_QPN);
	answer_as(&pair, SERVER_QPN);
	expect_event(pair.server_channel, RDMA_CM_EVENT_REJECTED, REJ_STALE);
	assert_ptr_equal(expect_event(pair.client_channel, RDMA_CM_EVENT_DISCONNECTED, 0)->is.id,
			 old);
	destroy(&old);
	destroy(&pair.server);
	answer_as(&pair, SERVER_QPN);
	establish_by_hand(&pair);
	pair_close(&pair);
}

/* Three processes: a server, and a client on another node before and after that restarts. */
#define RESTART_SERVER "127.0.0.2"
enum { RESTART_PORT = 7000 };

static void restart_server(void **state)
{
	struct pair pair = { .client_channel = new_channel(), .server_channel = new_channel() };

	(void)state;
	pair.listener = new_id(pair.server_channel, RDMA_PS_TCP);
	expect_ok(rdma_bind_addr(pair.listener, address(RESTART_SERVER, RESTART_PORT)));
	expect_ok(rdma_listen(pair.listener, 0));
	for (uint32_t life = 0; life < 2; life++) {
		answer_as(&pair, SERVER_QPN + life);
		expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
		expect_event(pair.server_channel, RDMA_CM_EVENT_DISCONNECTED, 0);
		destroy(&pair.server);
	}
	pair_close(&pair);
}

static void ask_restart_server(enum rdma_cm_event_type answer, int status)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *id = new_client(channel, RDMA_PS_TCP, RESTART_SERVER, RESTART_PORT);

	expect_ok(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = CLIENT_QPN }));
	expect_event(channel, answer, status);
	if (answer == RDMA_CM_EVENT_CONNECT_RESPONSE)
		expect_ok(rdma_establish(id));
	destroy(&id);
	rdma_destroy_event_channel(channel);
}

static void before_restart(void **state)
{
	(void)state;
	ask_restart_server(RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
}

static void after_restart(void **state)
{
	(void)state;
	ask_restart_server(RDMA_CM_EVENT_REJECTED, REJ_STALE);
	ask_restart_server(RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
}

/* The ACK timeout makes timewait last for hours, and the QPs go round all numbers many times. */
static void timewait_keeps_its_qp_number(void **state)
{
	struct pair pair = pair_connected_with(0, 31);
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };

	(void)state;
	hang_up(pair.client, pair.server);

	uint32_t numbers[] = { pair.client->qp->qp_num, pair.server->qp->qp_num };

	destroy(&pair.client);
	destroy(&pair.server);
	await_status(
		"(.timewait | length) == 2 and any($fabric.dying[]; test(\"held by.*timewait\"))");
	attr.send_cq = attr.recv_cq = ibv_create_cq(pair.listener->verbs, 1, NULL, NULL, 0);
	for (int i = 0; i < 300000; i++) {
		struct ibv_qp *qp = ibv_create_qp(pair.listener->pd, &attr);

		assert_non_null(qp);
		assert_int_not_equal(qp->qp_num, numbers[0]);
		assert_int_not_equal(qp->qp_num, numbers[1]);
		assert_int_equal(ibv_destroy_qp(qp), 0);
	}
	assert_int_equal(ibv_destroy_cq(attr.send_cq), 0);
	pair_close(&pair);
}

static void *destroy_cq(void *cq)
{
	return (void *)(intptr_t)ibv_destroy_cq(cq);
}

/* A CQ that has given one event, which has not been acknowledged. */
static struct ibv_cq *cq_with_an_event(struct rdma_cm_id *id, struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq = ibv_create_cq(id->verbs, 1, NULL, channel, 0);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_recv_wr receive = { 0 }, *refused;
	void *context;

	expect_ok(rdma_create_qp(id, NULL, &attr));
	assert_int_equal(ibv_req_notify_cq(cq, false), 0);
	assert_int_equal(ibv_post_recv(id->qp, &receive, &refused), 0);
	assert_int_equal(ibv_modify_qp(id->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				       IBV_QP_STATE),
			 0);
	expect_ok(ibv_get_cq_event(channel, &cq, &context));
	rdma_destroy_qp(id);
	return cq;
}

/* One dying object in the daemon, whose DREQ is lost, and one in the program. */
static void status_names_holders(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);
	struct ibv_comp_channel *channel = ibv_create_comp_channel(pair.listener->verbs);
	struct ibv_cq *cq = cq_with_an_event(pair.listener, channel);
	pthread_t destroyer;
	void *error;

	(void)state;
	assert_int_equal(pthread_create(&destroyer, NULL, destroy_cq, cq), 0);
	await_status("any($fabric.dying[]; "
		     "test(\"^process [0-9]+: CQ [0-9]+, held by unacknowledged event$\"))");
	ibv_ack_cq_events(cq, 1);
	assert_int_equal(pthread_join(destroyer, &error), 0);
	assert_null(error);
	await_status("$fabric.dying == []");
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);

	expect_ok(rdma_disconnect(pair.client));
	destroy(&pair.client);
	await_status(
		"any($fabric.dying[]; test(\"^connection 0x[0-9a-f]+, held by send queue$\"))");
	pair_close(&pair);
}

/* Asks once, and stays until it is killed. */
static void asks_and_stays(void **state)
{
	(void)state;
	expect_ok(rdma_connect(new_client(new_channel(), RDMA_PS_TCP, LOOPBACK, 1), fresh_param()));
	for (;;)
		pause();
}

/* Says when it is ready for its daemon to be killed. */
static void daemon_dies(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);
	struct rdma_cm_event *event;

	(void)state;
	puts("connected");
	fflush(stdout);
	expect_event(pair.client_channel, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	expect_event(pair.server_channel, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	expect_errno(rdma_get_cm_event(pair.client_channel, &event), ENODEV);
	expect_errno(rdma_disconnect(pair.client), ENODEV);
	pair_close(&pair);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest scenes[] = {
		cmocka_unit_test(every_dreq_lost),
		cmocka_unit_test(every_req_lost),
		cmocka_unit_test(destroy_with_a_silent_peer),
		cmocka_unit_test(dreq_after_a_lost_rtu),
		cmocka_unit_test(notify_then_disconnect_at_once),
		cmocka_unit_test(crossing_dreqs),
		cmocka_unit_test(client_gives_up_after_the_accept),
		cmocka_unit_test(slow_server),
		cmocka_unit_test(every_message_repeated),
		cmocka_unit_test(backlog),
		cmocka_unit_test(stale_req),
		cmocka_unit_test(stale_rep),
		cmocka_unit_test(restart_server),
		cmocka_unit_test(before_restart),
		cmocka_unit_test(after_restart),
		cmocka_unit_test(timewait_keeps_its_qp_number),
		cmocka_unit_test(status_names_holders),
		cmocka_unit_test(asks_and_stays),
		cmocka_unit_test(daemon_dies),
	};

	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(scenes); i++) {
		const struct CMUnitTest scene[] = { scenes[i] };

		if (strcmp(argv[1], scenes[i].name) == 0)
			return cmocka_run_group_tests(scene, NULL, NULL);
	}
	fputs("usage: cm_scene NAME\n", stderr);
	return 2;
}
