#include "kit.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { RESOLVE_MS = 2000, STATUS_PAUSE_US = 10000 };

struct sockaddr *address(const char *ip, uint16_t port)
{
	static union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} ring[4];
	static size_t turn;
	size_t at = turn++ % ARRAY_SIZE(ring);
	bool v6 = strchr(ip, ':');

	memset(&ring[at], 0, sizeof ring[at]);
	ring[at].any.sa_family = v6 ? AF_INET6 : AF_INET;
	ring[at].v4.sin_port = htons(port);
	assert_int_equal(inet_pton(ring[at].any.sa_family, ip,
				   v6 ? (void *)&ring[at].v6.sin6_addr : &ring[at].v4.sin_addr),
			 1);
	return &ring[at].any;
}

void expect_address(const struct sockaddr *actual, const char *ip)
{
	const struct sockaddr_in *v4 = (const void *)actual;
	const struct sockaddr_in6 *v6 = (const void *)actual;
	const void *bytes = actual->sa_family == AF_INET6 ? (const void *)&v6->sin6_addr
							  : (const void *)&v4->sin_addr;
	char text[INET6_ADDRSTRLEN];

	assert_non_null(inet_ntop(actual->sa_family, bytes, text, sizeof text));
	assert_string_equal(text, ip);
}

uint16_t port_of(struct rdma_cm_id *id)
{
	return ntohs(rdma_get_src_port(id));
}

struct rdma_event_channel *new_channel(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();

	assert_non_null(channel);
	return channel;
}

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	expect_ok(rdma_create_id(channel, &id, NULL, space));
	return id;
}

struct rdma_cm_id *new_listener(struct rdma_event_channel *channel, enum rdma_port_space space,
				const char *ip, int backlog)
{
	struct rdma_cm_id *id = new_id(channel, space);

	expect_ok(rdma_bind_addr(id, address(ip, 0)));
	expect_ok(rdma_listen(id, backlog));
	return id;
}

void resolve(struct rdma_cm_id *id, const char *ip, uint16_t port)
{
	expect_ok(rdma_resolve_addr(id, NULL, address(ip, port), RESOLVE_MS));
	expect_event(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	expect_ok(rdma_resolve_route(id, RESOLVE_MS));
	expect_event(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

struct rdma_cm_id *new_client(struct rdma_event_channel *channel, enum rdma_port_space space,
			      const char *ip, uint16_t port)
{
	struct rdma_cm_id *id = new_id(channel, space);

	resolve(id, ip, port);
	return id;
}

void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .cap = { 4, 4, 1, 1, 64 }, .qp_type = id->qp_type };

	expect_ok(rdma_create_qp(id, NULL, &attr));
}

void destroy(struct rdma_cm_id **id)
{
	if (!*id)
		return;
	if ((*id)->qp)
		rdma_destroy_qp(*id);
	expect_ok(rdma_destroy_id(*id));
	*id = NULL;
}

struct rdma_conn_param *fresh_param(void)
{
	static uint32_t last_qpn = 0x100;
	static struct rdma_conn_param param;

	param = (struct rdma_conn_param){ .qp_num = ++last_qpn };
	return &param;
}

bool is_readable(const struct rdma_event_channel *channel, int timeout_ms)
{
	int count = poll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, timeout_ms);

	expect_ok(count);
	return count;
}

static const struct event *take_event(struct rdma_event_channel *channel)
{
	static struct event copy;
	struct rdma_cm_event *event;

	expect_ok(rdma_get_cm_event(channel, &event));
	copy = (struct event){ .is = *event };
	if (event->param.conn.private_data_len)
		memcpy(copy.data, event->param.conn.private_data,
		       event->param.conn.private_data_len);
	expect_ok(rdma_ack_cm_event(event));
	return &copy;
}

const struct event *expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type,
				 int status)
{
	const struct event *event;

	do {
		if (!is_readable(channel, PATIENCE_MS))
			fail_msg("no %s came", rdma_event_str(type));
		event = take_event(channel);
	} while (event->is.event == RDMA_CM_EVENT_TIMEWAIT_EXIT && event->is.event != type);
	assert_string_equal(rdma_event_str(event->is.event), rdma_event_str(type));
	assert_int_equal(event->is.status, status);
	return event;
}

struct rdma_cm_id *expect_request(struct rdma_event_channel *channel)
{
	return expect_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->is.id;
}

/* Events are kept in order, so once a new refusal has come round, all earlier ones have arrived. */
static void await_earlier_events(void)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *id = new_client(channel, RDMA_PS_UDP, LOOPBACK, 1);

	expect_ok(rdma_connect(id, fresh_param()));
	expect_event(channel, RDMA_CM_EVENT_UNREACHABLE, 1);
	destroy(&id);
	rdma_destroy_event_channel(channel);
}

void expect_silence(struct rdma_event_channel *channel)
{
	await_earlier_events();
	while (is_readable(channel, 0))
		assert_string_equal(rdma_event_str(take_event(channel)->is.event),
				    rdma_event_str(RDMA_CM_EVENT_TIMEWAIT_EXIT));
}

struct pair pair_open(const char *ip)
{
	struct pair pair = { .client_channel = new_channel(), .server_channel = new_channel() };

	pair.listener = new_listener(pair.server_channel, RDMA_PS_TCP, ip, 0);
	pair.client = new_client(pair.client_channel, RDMA_PS_TCP, ip, port_of(pair.listener));
	add_qp(pair.client);
	return pair;
}

void pair_request(struct pair *pair)
{
	expect_ok(rdma_connect(pair->client, NULL));
	pair->server = expect_request(pair->server_channel);
}

void pair_accept(struct pair *pair)
{
	add_qp(pair->server);
	expect_ok(rdma_accept(pair->server, NULL));
}

void pair_establish(struct pair *pair)
{
	expect_event(pair->client_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_event(pair->server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
}

struct pair pair_connected(const char *ip)
{
	struct pair pair = pair_open(ip);

	pair_request(&pair);
	pair_accept(&pair);
	pair_establish(&pair);
	return pair;
}

struct pair pair_connected_with(uint8_t tos, uint8_t ack_timeout)
{
	struct pair pair = pair_open(LOOPBACK);

	destroy(&pair.client);
	pair.client = new_id(pair.client_channel, RDMA_PS_TCP);
	expect_ok(rdma_set_option(pair.client, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1));
	expect_ok(rdma_set_option(pair.client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
				  &ack_timeout, 1));
	resolve(pair.client, LOOPBACK, port_of(pair.listener));
	add_qp(pair.client);
	pair_request(&pair);
	pair_accept(&pair);
	pair_establish(&pair);
	return pair;
}

void hang_up(struct rdma_cm_id *first, struct rdma_cm_id *second)
{
	expect_ok(rdma_disconnect(first));
	assert_ptr_equal(expect_event(second->channel, RDMA_CM_EVENT_DISCONNECTED, 0)->is.id,
			 second);
	expect_ok(rdma_disconnect(second));
	assert_ptr_equal(expect_event(first->channel, RDMA_CM_EVENT_DISCONNECTED, 0)->is.id, first);
}

void pair_close(struct pair *pair)
{
	destroy(&pair->client);
	destroy(&pair->server);
	destroy(&pair->listener);
	rdma_destroy_event_channel(pair->client_channel);
	rdma_destroy_event_channel(pair->server_channel);
}

void await_status(const char *filter)
{
	time_t deadline = time(NULL) + PATIENCE_MS / 1000;
	char command[512];

	snprintf(command, sizeof command,
		 "nohca status --json | jq -e '. as $fabric | .nodes[0] | %s' >/dev/null", filter);
	// NOLINTNEXTLINE(cert-env33-c): the command is the test's own
	while (system(command) != 0) {
		if (time(NULL) > deadline)
			fail_msg("never true of the status: %s", filter);
		usleep(STATUS_PAUSE_US);
	}
}

void await_rest(void)
{
	await_status(".connections + .timewait + $fabric.dying == []");
}
