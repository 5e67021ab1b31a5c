/*
 * A scripted TCP peer closes after every possible byte of the request, the reply and the first
 * FPDU, by FIN and by RST, while this program accepts, rejects and destroys on another thread.
 *
 * It talks to its own run over 127.0.0.1 and takes no address: this can crash a kernel's iWARP.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cm_peer.h"

enum {
	PASSIVE_ROUNDS = 7000,
	ACTIVE_ROUNDS = 3000,
	/* Further cuts just after the request, each a little later, to fall inside the decision. */
	RACING_CUTS = 24,
	RACING_STEP_US = 15,
	/* An id that should get no more events is kept for this many others, to see that. */
	KEPT_IDS = 64,
	SETTLING_TRIES = 6000,
	SETTLING_PAUSE_US = 10000,
};

enum decision { ACCEPT = 'a', REJECT = 'r', DESTROY = 'd', LAST = 'z' };

/* An id's context is the one event that may come for it. */
static const enum rdma_cm_event_type established = RDMA_CM_EVENT_ESTABLISHED,
				     disconnected = RDMA_CM_EVENT_DISCONNECTED;

static struct server {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *kept[KEPT_IDS];
	unsigned next_kept, open;
	unsigned accepted, rejected, too_late;
	bool has_seen_last;
} server;

/* Takes as much as it can of `wanted` bytes out of what is left before the cut. */
static size_t spend(size_t *left, size_t wanted)
{
	size_t size = MIN_OF(*left, wanted);

	*left -= size;
	return size;
}

static void write_in_two(int fd, const struct peer_bytes *bytes, size_t size, unsigned round)
{
	size_t first = size ? round % size : 0;

	peer_write(fd, bytes->at, first);
	peer_write(fd, bytes->at + first, size - first);
}

static void knock(uint16_t port, unsigned round)
{
	static const char *const decisions[] = { "a", "r", "a", "d", "a" };
	const struct peer_bytes fpdu = peer_empty_write();
	size_t whole = PEER_FRAME_SIZE + 1 + PEER_FRAME_SIZE + fpdu.size;
	size_t cuts = whole + 1 + RACING_CUTS, cut = round % cuts, variant = round / cuts;
	bool p2p = variant & 2;
	const struct peer_bytes request =
		peer_frame(PEER_REQUEST, PEER_ENHANCED, p2p ? PEER_TO_PEER : 0,
			   p2p ? PEER_RTR_WRITE : 0, decisions[variant % ARRAY_SIZE(decisions)]);
	size_t left = cut > whole ? request.size : cut;
	struct peer_bytes reply;
	int fd = peer_connect(port);

	write_in_two(fd, &request, spend(&left, request.size), round);
	if (cut > whole)
		usleep((cut - whole) * RACING_STEP_US);
	peer_read(fd, reply.at, spend(&left, PEER_FRAME_SIZE));
	write_in_two(fd, &fpdu, left, round);
	peer_close(fd, variant & 1);
}

static void *play_client(void *listener)
{
	const struct peer_bytes last = peer_frame(PEER_REQUEST, PEER_ENHANCED, 0, 0, "z");
	struct peer_bytes reply;

	for (unsigned round = 0; round < PASSIVE_ROUNDS; round++)
		knock(port_of(listener), round);

	int fd = peer_connect(port_of(listener));

	peer_write(fd, last.at, last.size);
	peer_read(fd, reply.at, PEER_FRAME_SIZE);
	peer_close(fd, false);
	return NULL;
}

static void retire(struct rdma_cm_id *id)
{
	struct rdma_cm_id **slot = &server.kept[server.next_kept++ % KEPT_IDS];

	destroy(slot);
	id->context = NULL;
	*slot = id;
}

static void decide(struct rdma_cm_id *id, enum decision decision)
{
	server.has_seen_last |= decision == LAST;
	if (decision != ACCEPT && decision != REJECT) {
		destroy(&id);
		return;
	}
	if (decision == ACCEPT)
		add_qp(id);
	if (decision == ACCEPT ? rdma_accept(id, NULL) : rdma_reject(id, NULL, 0)) {
		assert_int_equal(errno, ECONNRESET);
		server.too_late++;
		retire(id);
	} else if (decision == REJECT) {
		server.rejected++;
		retire(id);
	} else {
		id->context = (void *)&established;
		server.accepted++;
		server.open++;
	}
}

static void serve_event(void)
{
	struct rdma_cm_event *event;

	if (!is_readable(server.channel, PATIENCE_MS))
		fail_msg("it hangs, with %u connections waiting for an event", server.open);
	expect_ok(rdma_get_cm_event(server.channel, &event));

	const struct rdma_cm_event copy = *event;
	bool is_request = copy.event == RDMA_CM_EVENT_CONNECT_REQUEST;
	enum decision decision = is_request ? *(const uint8_t *)copy.param.conn.private_data : 0;
	const enum rdma_cm_event_type *allowed = copy.id->context;

	expect_ok(rdma_ack_cm_event(event));
	assert_int_equal(copy.status, 0);
	if (is_request) {
		assert_int_equal(copy.param.conn.private_data_len, 1);
		decide(copy.id, decision);
		return;
	}
	assert_string_equal(rdma_event_str(copy.event),
			    allowed ? rdma_event_str(*allowed) : "none");
	copy.id->context = (void *)&disconnected;
	if (allowed == &disconnected) {
		server.open--;
		retire(copy.id);
	}
}

static void the_initiator_closes_anywhere(void **state)
{
	pthread_t client;

	(void)state;
	server.channel = new_channel();

	struct rdma_cm_id *listener = new_listener(server.channel, RDMA_PS_TCP, LOOPBACK, 0);

	assert_int_equal(pthread_create(&client, NULL, play_client, listener), 0);
	while (!server.has_seen_last || server.open)
		serve_event();
	assert_int_equal(pthread_join(client, NULL), 0);
	printf("%u accepted, %u rejected, %u decided too late\n", server.accepted, server.rejected,
	       server.too_late);
	assert_true(server.accepted && server.rejected && server.too_late);
	destroy(&listener);
	for (size_t i = 0; i < KEPT_IDS; i++)
		destroy(&server.kept[i]);
	rdma_destroy_event_channel(server.channel);
}

struct script {
	size_t cut;
	bool rejects, resets;
};

static struct script script_of(unsigned round)
{
	size_t cuts = PEER_FRAME_SIZE + PEER_FRAME_SIZE + peer_empty_write().size + 1;

	return (struct script){ round % cuts, round / cuts & 2, round / cuts & 1 };
}

static void *play_server(void *listener)
{
	for (unsigned round = 0; round < ACTIVE_ROUNDS; round++) {
		struct script script = script_of(round);
		const struct peer_bytes fpdu = peer_empty_write();
		const struct peer_bytes reply = peer_frame(
			PEER_REPLY, PEER_ENHANCED | (script.rejects ? PEER_REJECT : 0), 1, 1, "");
		struct peer_bytes request;
		int fd = peer_accept(*(int *)listener);

		peer_read(fd, request.at, spend(&script.cut, PEER_FRAME_SIZE));
		write_in_two(fd, &reply, spend(&script.cut, reply.size), round);
		write_in_two(fd, &fpdu, script.cut, round);
		peer_close(fd, script.resets);
	}
	return NULL;
}

static void the_responder_closes_anywhere(void **state)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *previous = NULL;
	pthread_t responder;
	uint16_t port;
	int listener = peer_listen(&port);

	(void)state;
	assert_int_equal(pthread_create(&responder, NULL, play_server, &listener), 0);
	for (unsigned round = 0; round < ACTIVE_ROUNDS; round++) {
		const struct script script = script_of(round);
		struct rdma_cm_id *id = new_client(channel, RDMA_PS_TCP, LOOPBACK, port);

		add_qp(id);
		expect_ok(rdma_connect(id, NULL));
		if (script.rejects || script.cut < PEER_FRAME_SIZE + PEER_FRAME_SIZE) {
			expect_event(channel, RDMA_CM_EVENT_REJECTED, -ECONNRESET);
		} else {
			expect_event(channel, RDMA_CM_EVENT_ESTABLISHED, 0);
			expect_event(channel, RDMA_CM_EVENT_DISCONNECTED, 0);
		}
		/* An event too many for it would have got in this round's way. */
		destroy(&previous);
		previous = id;
	}
	assert_int_equal(pthread_join(responder, NULL), 0);
	destroy(&previous);
	close(listener);
	rdma_destroy_event_channel(channel);
}

static pid_t the_daemon;
static int own_descriptors, daemons_descriptors;

/* One connection first, so that all that is opened only once is open. */
static int count_descriptors(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);

	(void)state;
	pair_close(&pair);
	await_rest();
	the_daemon = daemon_pid();
	daemons_descriptors = descriptors_of(the_daemon);
	own_descriptors = descriptors_of(0);
	return 0;
}

static void expect_descriptors(pid_t pid, int most)
{
	for (int tries = 0; tries < SETTLING_TRIES && descriptors_of(pid) > most; tries++)
		usleep(SETTLING_PAUSE_US);
	assert_in_range(descriptors_of(pid), 0, most);
}

static void nothing_is_left(void **state)
{
	(void)state;
	await_rest();
	await_status(".cm_counters.unexpected == 0");
	expect_descriptors(the_daemon, daemons_descriptors);
	expect_descriptors(0, own_descriptors);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_initiator_closes_anywhere),
		cmocka_unit_test(the_responder_closes_anywhere),
		cmocka_unit_test(nothing_is_left),
	};

	return cmocka_run_group_tests(tests, count_descriptors, NULL);
}
