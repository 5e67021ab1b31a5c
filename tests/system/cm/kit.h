/*
 * What the tests of the connection manager share. They are ordinary librdmacm programs. Anything
 * that goes wrong in here fails the test.
 */
#pragma once

#include "testing.h"

#include <errno.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "base/util.h"

#define LOOPBACK "127.0.0.1"

enum {
	PATIENCE_MS = 60000,
	REJ_TIMEOUT = 4,
	REJ_NO_LISTENER = 8,
	REJ_STALE = 10,
	REJ_CONSUMER = 28,
};

#define expect_ok(call) assert_return_code(call, errno)
#define expect_errno(call, number)                                                                 \
	do {                                                                                       \
		assert_int_equal(call, -1);                                                        \
		assert_int_equal(errno, number);                                                   \
	} while (0)

/* An event that has been acknowledged, with its private data. */
struct event {
	struct rdma_cm_event is;
	uint8_t data[UINT8_MAX];
};

/* Both ends of one connection, each on a channel of its own. Ids that are NULL are gone. */
struct pair {
	struct rdma_event_channel *client_channel, *server_channel;
	struct rdma_cm_id *listener, *client, *server;
};

/* Valid until the fourth call after this one. */
struct sockaddr *address(const char *ip, uint16_t port);
void expect_address(const struct sockaddr *actual, const char *ip);
uint16_t port_of(struct rdma_cm_id *id);

struct rdma_event_channel *new_channel(void);
struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space);
/* On a free port. */
struct rdma_cm_id *new_listener(struct rdma_event_channel *channel, enum rdma_port_space space,
				const char *ip, int backlog);
/* With its address and route resolved. */
struct rdma_cm_id *new_client(struct rdma_event_channel *channel, enum rdma_port_space space,
			      const char *ip, uint16_t port);
void resolve(struct rdma_cm_id *id, const char *ip, uint16_t port);
void add_qp(struct rdma_cm_id *id);
/* Destroys the QP, if any, and the id, and sets it to NULL. */
void destroy(struct rdma_cm_id **id);

/* For an id without a QP: parameters that name a QP number not used before. */
struct rdma_conn_param *fresh_param(void);

bool is_readable(const struct rdma_event_channel *channel, int timeout_ms);
/* The next event but for TIMEWAIT_EXIT, unless that is asked for. Valid until the next call. */
const struct event *expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type,
				 int status);
struct rdma_cm_id *expect_request(struct rdma_event_channel *channel);
/* Nothing waits, but for TIMEWAIT_EXIT. */
void expect_silence(struct rdma_event_channel *channel);

/* The steps of a connection. pair_open() stops before the REQ; the ids get QPs. */
struct pair pair_open(const char *ip);
void pair_request(struct pair *pair);
void pair_accept(struct pair *pair);
void pair_establish(struct pair *pair);
struct pair pair_connected(const char *ip);
/* Over LOOPBACK, with these options set on the client. */
struct pair pair_connected_with(uint8_t tos, uint8_t ack_timeout);
/* `first` hangs up and `second` answers; both must get DISCONNECTED. */
void hang_up(struct rdma_cm_id *first, struct rdma_cm_id *second);
void pair_close(struct pair *pair);

/* Waits until a jq filter is true of the first node in `nohca status --json`. */
void await_status(const char *filter);
/* Waits until the node has no connection, not even in timewait. */
void await_rest(void);
