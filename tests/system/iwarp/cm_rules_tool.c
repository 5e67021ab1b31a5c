/* What a program sees of the iWARP connection manager, against itself and a scripted peer. */
#include <dirent.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cm_peer.h"

/* The daemon's bound on connections that owe their request. */
enum { MOST_SILENT = 1024 };

static enum ibv_qp_state qp_state(const struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(id->qp, &attr, IBV_QP_STATE, &init), 0);
	return attr.qp_state;
}

/* Asking the daemon takes long enough for anything that it has sent to arrive. */
static void expect_no_event(struct rdma_event_channel *channel)
{
	await_status("true");
	assert_false(is_readable(channel, 0));
}

static void expect_data(const struct event *event, const void *data, size_t size)
{
	assert_int_equal(event->is.param.conn.private_data_len, size);
	assert_memory_equal(event->data, data, size);
}

static void plain_connection_from_beginning_to_end(void **state)
{
	struct pair pair = pair_open("::1");
	uint8_t question[UINT8_MAX];

	(void)state;
	memset(question, 'q', sizeof question);
	assert_int_equal(pair.client->route.num_paths, 0);
	expect_ok(rdma_connect(pair.client,
			       &(struct rdma_conn_param){ .private_data = question,
							  .private_data_len = sizeof question }));

	const struct event *request =
		expect_event(pair.server_channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

	expect_data(request, question, sizeof question);
	pair.server = request->is.id;
	expect_address(rdma_get_peer_addr(pair.server), "::1");
	assert_int_equal(rdma_get_dst_port(pair.server), rdma_get_src_port(pair.client));
	add_qp(pair.server);
	expect_ok(rdma_accept(pair.server, &(struct rdma_conn_param){ .private_data = "yes",
								      .private_data_len = 3 }));
	assert_int_equal(qp_state(pair.server), IBV_QPS_RTS);
	expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_data(expect_event(pair.client_channel, RDMA_CM_EVENT_ESTABLISHED, 0), "yes", 3);
	assert_int_equal(qp_state(pair.client), IBV_QPS_RTS);
	await_status("[.connections[].state] == [\"ESTABLISHED\", \"ESTABLISHED\"]");
	hang_up(pair.client, pair.server);
	await_rest();
	expect_no_event(pair.client_channel);
	expect_no_event(pair.server_channel);
	pair_close(&pair);
}

static void plain_connect_itself_is_refused_and_can_be_repeated(void **state)
{
	struct pair pair = pair_open(LOOPBACK);
	uint16_t port = port_of(pair.listener);

	(void)state;
	destroy(&pair.listener);
	expect_errno(rdma_connect(pair.client, NULL), ECONNREFUSED);
	expect_no_event(pair.client_channel);
	pair.listener = new_id(pair.server_channel, RDMA_PS_TCP);
	expect_ok(rdma_bind_addr(pair.listener, address("0.0.0.0", port)));
	expect_ok(rdma_listen(pair.listener, 0));
	pair_request(&pair);
	pair_accept(&pair);
	pair_establish(&pair);
	pair_close(&pair);
}

static void plain_rejection_is_a_negative_errno_with_exact_data(void **state)
{
	struct pair pair = pair_open(LOOPBACK);

	(void)state;
	pair_request(&pair);
	expect_ok(rdma_reject(pair.server, "go away", 7));
	expect_data(expect_event(pair.client_channel, RDMA_CM_EVENT_REJECTED, -ECONNRESET),
		    "go away", 7);
	expect_no_event(pair.server_channel);
	pair_close(&pair);
}

static void plain_connection_needs_a_qp_that_exists(void **state)
{
	struct pair pair = pair_open(LOOPBACK);
	struct rdma_cm_id *bare =
		new_client(pair.client_channel, RDMA_PS_TCP, LOOPBACK, port_of(pair.listener));

	(void)state;
	expect_errno(rdma_connect(bare, fresh_param()), EINVAL);
	pair_request(&pair);
	expect_errno(rdma_accept(pair.server, fresh_param()), EINVAL);
	expect_event(pair.client_channel, RDMA_CM_EVENT_REJECTED, -ECONNRESET);
	expect_no_event(pair.server_channel);
	destroy(&bare);
	pair_close(&pair);
}

static void plain_datagrams_are_not_offered(void **state)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_UDP);
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD };

	(void)state;
	expect_ok(rdma_bind_addr(id, address(LOOPBACK, 0)));
	expect_errno(rdma_join_multicast(id, address("239.1.1.1", 0), NULL), ENOSYS);
	expect_errno(rdma_create_qp(id, NULL, &attr), EOPNOTSUPP);
	destroy(&id);
	rdma_destroy_event_channel(channel);
}

static void plain_port_is_a_tcp_port(void **state)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);
	uint16_t port;
	int other = peer_listen(&port);

	(void)state;
	expect_ok(rdma_bind_addr(id, address(LOOPBACK, port)));
	expect_errno(rdma_listen(id, 0), EADDRINUSE);
	close(other);
	expect_ok(rdma_listen(id, 0));
	destroy(&id);
	rdma_destroy_event_channel(channel);
}

/* It takes many ports, so it has a network namespace to itself. */
static void alone_port_0_is_none_that_another_program_listens_on(void **state)
{
	enum { FIRST_HIGH_PORT = 61000, TAKEN = 900, ROUNDS = 60 };
	static const char *const bound_to[] = { LOOPBACK, "0.0.0.0", "::", NULL };
	struct rdma_event_channel *channel = new_channel();
	int others[TAKEN];

	(void)state;
	for (int i = 0; i < TAKEN; i++) {
		uint16_t port = FIRST_HIGH_PORT + i;

		others[i] = socket(AF_INET, SOCK_STREAM, 0);
		expect_ok(bind(others[i], address(LOOPBACK, port), sizeof(struct sockaddr_in)));
		expect_ok(listen(others[i], 1));
	}
	for (size_t i = 0; i < ROUNDS * ARRAY_SIZE(bound_to); i++) {
		const char *ip = bound_to[i % ARRAY_SIZE(bound_to)];
		struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

		if (ip)
			expect_ok(rdma_bind_addr(id, address(ip, 0)));
		expect_ok(rdma_listen(id, 0));
		assert_in_range(port_of(id), FIRST_HIGH_PORT + TAKEN, UINT16_MAX);
		destroy(&id);
	}
	for (int i = 0; i < TAKEN; i++)
		close(others[i]);
	rdma_destroy_event_channel(channel);
}

static void plain_decision_after_the_peer_has_left_fails(void **state)
{
	(void)state;
	for (int accepts = 0; accepts < 2; accepts++) {
		struct pair pair = pair_open(LOOPBACK);

		pair_request(&pair);
		destroy(&pair.client);
		await_status("[.connections[].state] == [\"ABANDONED\"]");
		add_qp(pair.server);
		expect_errno(accepts ? rdma_accept(pair.server, NULL)
				     : rdma_reject(pair.server, NULL, 0),
			     ECONNRESET);
		expect_no_event(pair.server_channel);
		pair_close(&pair);
	}
}

static void plain_request_may_come_a_byte_at_a_time_and_the_rtr_is_awaited(void **state)
{
	const struct peer_bytes request = peer_frame(PEER_REQUEST, PEER_ENHANCED, PEER_TO_PEER | 2,
						     PEER_RTR_WRITE | 3, "hello");
	const struct peer_bytes expected =
		peer_frame(PEER_REPLY, PEER_ENHANCED, PEER_TO_PEER | 3, PEER_RTR_WRITE | 2, "");
	const struct peer_bytes rtr = peer_empty_write();
	struct pair pair = pair_open(LOOPBACK);
	int fd = peer_connect(port_of(pair.listener));
	struct peer_bytes reply;

	(void)state;
	for (size_t i = 0; i < request.size; i++) {
		assert_false(is_readable(pair.server_channel, 1));
		peer_write(fd, request.at + i, 1);
	}
	pair.server = expect_request(pair.server_channel);
	pair_accept(&pair);
	assert_int_equal(peer_read(fd, reply.at, expected.size), expected.size);
	assert_memory_equal(reply.at, expected.at, expected.size);
	expect_no_event(pair.server_channel);
	peer_write(fd, rtr.at, rtr.size);
	expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	destroy(&pair.server);
	assert_int_equal(peer_read(fd, reply.at, 1), 0);
	close(fd);
	pair_close(&pair);
}

/* Connects a new id to a peer that gives this reply, and returns the peer's socket. */
static int reply_with(struct rdma_cm_id **id, const struct peer_bytes *reply)
{
	struct peer_bytes request;
	uint16_t port;
	int listener = peer_listen(&port);

	*id = new_client(new_channel(), RDMA_PS_TCP, LOOPBACK, port);
	add_qp(*id);
	expect_ok(rdma_connect(*id, NULL));

	int fd = peer_accept(listener);

	close(listener);
	assert_int_equal(peer_read(fd, request.at, PEER_FRAME_SIZE), PEER_FRAME_SIZE);
	peer_write(fd, reply->at, reply->size);
	return fd;
}

static void plain_reply_that_will_not_do_is_a_connect_error(void **state)
{
	enum { TERMINATE = 0x47, OPCODE_AT = 3, CAUSE_AT = 20, MPA_LAYER = 0x20 };
	const struct {
		struct peer_bytes reply;
		uint8_t code; /* of the Terminate, if there is one */
	} cases[] = {
		{ peer_frame(PEER_REQUEST, PEER_ENHANCED, 1, 1, ""), 0 },
		{ peer_frame(PEER_REPLY, PEER_ENHANCED, 1, 1000, ""), 6 },
		{ peer_frame(PEER_REPLY, PEER_ENHANCED, PEER_TO_PEER | 1, PEER_RTR_WRITE | 1, ""),
		  7 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct peer_bytes last;
		struct rdma_cm_id *id;
		int fd = reply_with(&id, &cases[i].reply);
		struct rdma_event_channel *channel = id->channel;

		expect_event(channel, RDMA_CM_EVENT_CONNECT_ERROR, -EINVAL);
		last.size = peer_read(fd, last.at, sizeof last.at);
		assert_int_equal(last.size > CAUSE_AT + 1, cases[i].code != 0);
		if (cases[i].code) {
			assert_int_equal(last.at[OPCODE_AT], TERMINATE);
			assert_int_equal(last.at[CAUSE_AT], MPA_LAYER);
			assert_int_equal(last.at[CAUSE_AT + 1], cases[i].code);
		}
		close(fd);
		destroy(&id);
		rdma_destroy_event_channel(channel);
	}
}

/* The peer goes on talking, which would make TCP reset a socket that was simply closed. */
/* From here on the adapter's thread hardly runs unless this one sleeps. It cannot be undone. */
static void starve_other_threads(void)
{
	DIR *threads = opendir("/proc/self/task");
	cpu_set_t here;

	assert_non_null(threads);
	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	for (const struct dirent *entry; (entry = readdir(threads));) {
		pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

		expect_ok(sched_setaffinity(thread, sizeof here, &here));
		if (thread && thread != gettid())
			expect_ok(sched_setscheduler(thread, SCHED_BATCH,
						     &(struct sched_param){ 0 }));
	}
	closedir(threads);
}

/* The failure flushes the QP, and that must not strike it once it has been reset for another try.
 */
static void starved_qp_that_is_reset_after_a_failed_connect_stays_so(void **state)
{
	const struct peer_bytes rubbish = peer_frame(PEER_REQUEST, PEER_ENHANCED, 1, 1, "");
	struct rdma_cm_id *ids[40];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		int fd = reply_with(&ids[i], &rubbish);

		if (i == 0)
			starve_other_threads();
		expect_event(ids[i]->channel, RDMA_CM_EVENT_CONNECT_ERROR, -EINVAL);
		assert_int_equal(ibv_modify_qp(ids[i]->qp,
					       &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
					       IBV_QP_STATE),
				 0);
		close(fd);
	}
	expect_no_event(ids[0]->channel);
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		struct rdma_event_channel *channel = ids[i]->channel;

		assert_int_equal(qp_state(ids[i]), IBV_QPS_RESET);
		destroy(&ids[i]);
		rdma_destroy_event_channel(channel);
	}
}

static void plain_completed_send_outlives_its_connection(void **state)
{
	static uint8_t message[256 << 10], stream[2 * sizeof message];
	const struct peer_bytes request = peer_frame(PEER_REQUEST, PEER_ENHANCED, 0, 0, "");
	const struct peer_bytes chatter = peer_empty_write();
	struct pair pair = pair_open(LOOPBACK);
	int fd = peer_connect(port_of(pair.listener));
	struct ibv_wc completion;

	(void)state;
	peer_write(fd, request.at, request.size);
	pair.server = expect_request(pair.server_channel);
	pair_accept(&pair);
	expect_event(pair.server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	peer_write(fd, chatter.at, chatter.size);

	struct ibv_mr *mr = rdma_reg_msgs(pair.server, message, sizeof message);

	expect_ok(
		rdma_post_send(pair.server, NULL, message, sizeof message, mr, IBV_SEND_SIGNALED));
	assert_int_equal(rdma_get_send_comp(pair.server, &completion), 1);
	assert_int_equal(completion.status, IBV_WC_SUCCESS);
	expect_ok(rdma_dereg_mr(mr));
	pair_close(&pair);
	await_rest();
	peer_write(fd, chatter.at, chatter.size);
	assert_in_range(peer_read(fd, stream, sizeof stream), sizeof message, sizeof stream - 1);
	close(fd);
}

static void flood(rlim_t daemons_descriptors)
{
	struct rlimit limit;
	static int silent[MOST_SILENT + 100];
	struct pair pair = pair_open(LOOPBACK);
	char filter[100];

	expect_ok(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	expect_ok(setrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = MIN_OF(limit.rlim_max, daemons_descriptors);
	expect_ok(prlimit(daemon_pid(), RLIMIT_NOFILE, &limit, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(silent); i++) {
		silent[i] = peer_connect(port_of(pair.listener));
		peer_write(silent[i], PEER_REQUEST, i % strlen(PEER_REQUEST));
	}
	pair_request(&pair);
	pair_accept(&pair);
	pair_establish(&pair);
	snprintf(filter, sizeof filter,
		 "(.connections | length) <= %d and .cm_counters.crowded_out > 0", MOST_SILENT + 2);
	await_status(filter);
	pair_close(&pair);
	for (size_t i = 0; i < ARRAY_SIZE(silent); i++) {
		assert_int_equal(peer_read(silent[i], filter, 1), 0);
		peer_close(silent[i], true);
	}
}

static void flood_meets_a_bound_and_holds_up_nobody(void **state)
{
	(void)state;
	flood(RLIM_INFINITY);
}

static void flood_leaves_the_daemon_descriptors_for_programs(void **state)
{
	(void)state;
	flood(MOST_SILENT / 4);
}

/* The cases from here on need --speedup, or a rule that delays the reply for good. */

static void timeouts_close_a_client_that_says_nothing_of_use(void **state)
{
	static const char *const openings[] = { "", "MPA ID Req", "GET / HTTP/1.0\r\n\r\n" };
	struct pair pair = pair_open(LOOPBACK);
	char byte;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(openings); i++) {
		int fd = peer_connect(port_of(pair.listener));

		peer_write(fd, openings[i], strlen(openings[i]));
		assert_int_equal(peer_read(fd, &byte, 1), 0);
		close(fd);
	}
	await_status(".cm_counters | .timeouts + .malformed == 3 and .timeouts >= 2");
	expect_no_event(pair.server_channel);
	pair_close(&pair);
}

static void timeouts_end_the_wait_for_a_reply(void **state)
{
	struct rdma_cm_id *id;
	int fd = reply_with(&id, &(struct peer_bytes){ 3, "MPA" });
	struct rdma_event_channel *channel = id->channel;

	(void)state;
	expect_event(channel, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	close(fd);
	destroy(&id);
	rdma_destroy_event_channel(channel);
}

static void *destroy_once_accepting(void *client)
{
	await_status("any(.connections[]; .state == \"ACCEPTING\")");
	destroy(client);
	return NULL;
}

/* So a thread that is inside accept holds up no other, and destroy returns at once. */
static void stalled_accept_fails_when_the_peer_leaves(void **state)
{
	struct pair pair = pair_open(LOOPBACK);
	pthread_t thread;

	(void)state;
	pair_request(&pair);
	add_qp(pair.server);
	assert_int_equal(pthread_create(&thread, NULL, destroy_once_accepting, &pair.client), 0);
	expect_errno(rdma_accept(pair.server, NULL), ECONNRESET);
	assert_int_equal(pthread_join(thread, NULL), 0);
	expect_no_event(pair.server_channel);
	pair_close(&pair);
}

static void stalled_reject_ends_when_the_peer_leaves(void **state)
{
	struct pair pair = pair_open(LOOPBACK);

	(void)state;
	pair_request(&pair);
	expect_ok(rdma_reject(pair.server, NULL, 0));
	destroy(&pair.server);
	await_status("any(.connections[]; .state == \"REJECTING\")");
	pair_close(&pair);
}

static int come_to_rest(void **state)
{
	(void)state;
	await_rest();
	return 0;
}

#define CASE(test) cmocka_unit_test_teardown(test, come_to_rest)

/* The argument picks the cases by the first word of their names. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(plain_connection_from_beginning_to_end),
		CASE(plain_connect_itself_is_refused_and_can_be_repeated),
		CASE(plain_rejection_is_a_negative_errno_with_exact_data),
		CASE(plain_connection_needs_a_qp_that_exists),
		CASE(plain_datagrams_are_not_offered),
		CASE(plain_port_is_a_tcp_port),
		CASE(plain_decision_after_the_peer_has_left_fails),
		CASE(plain_request_may_come_a_byte_at_a_time_and_the_rtr_is_awaited),
		CASE(plain_reply_that_will_not_do_is_a_connect_error),
		CASE(plain_completed_send_outlives_its_connection),
		CASE(alone_port_0_is_none_that_another_program_listens_on),
		CASE(starved_qp_that_is_reset_after_a_failed_connect_stays_so),
		CASE(flood_meets_a_bound_and_holds_up_nobody),
		CASE(flood_leaves_the_daemon_descriptors_for_programs),
		CASE(timeouts_close_a_client_that_says_nothing_of_use),
		CASE(timeouts_end_the_wait_for_a_reply),
		CASE(stalled_accept_fails_when_the_peer_leaves),
		CASE(stalled_reject_ends_when_the_peer_leaves),
	};

	if (argc != 2)
		return 2;
	cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
