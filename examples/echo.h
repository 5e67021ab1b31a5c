/*
 * What echo_client, echo_server and echo_server_mended share. The client sends one line, and the
 * server sends it back. docs/walk-through.md uses them to show how bugs are found.
 */
#pragma once

#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 256, PATIENCE_MS = 1500 };

struct connection {
	struct rdma_cm_id *id;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct {
		char in[LINE_BYTES], out[LINE_BYTES];
	} lines;
};

static inline void must(bool succeeded, const char *what)
{
	if (!succeeded) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

static inline struct rdma_addrinfo *look_up(const char *host, const char *port)
{
	struct rdma_addrinfo hints = { .ai_flags = host ? 0 : RAI_PASSIVE,
				       .ai_port_space = RDMA_PS_TCP };
	struct rdma_addrinfo *address;

	must(!rdma_getaddrinfo(host, port, &hints, &address), "rdma_getaddrinfo");
	return address;
}

static inline bool becomes_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, PATIENCE_MS) == 1;
}

/* Waits for the next event of a channel, and gives its type. */
static inline enum rdma_cm_event_type next_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	must(!rdma_get_cm_event(channel, &event), "rdma_get_cm_event");

	enum rdma_cm_event_type type = event->event;

	rdma_ack_cm_event(event);
	return type;
}

static inline void open_queues(struct connection *c)
{
	struct ibv_qp_init_attr pair = {
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	must((c->channel = ibv_create_comp_channel(c->id->verbs)), "ibv_create_comp_channel");
	must((c->cq = ibv_create_cq(c->id->verbs, 2, NULL, c->channel, 0)), "ibv_create_cq");
	must(!ibv_req_notify_cq(c->cq, 0), "ibv_req_notify_cq");
	pair.send_cq = pair.recv_cq = c->cq;
	must(!rdma_create_qp(c->id, NULL, &pair), "rdma_create_qp");
	must((c->mr = rdma_reg_msgs(c->id, &c->lines, sizeof c->lines)), "rdma_reg_msgs");
	must(!rdma_post_recv(c->id, NULL, c->lines.in, LINE_BYTES, c->mr), "rdma_post_recv");
}

static inline void close_connection(struct connection *c)
{
	rdma_destroy_qp(c->id);
	must(!rdma_dereg_mr(c->mr), "rdma_dereg_mr");
	must(!ibv_destroy_cq(c->cq), "ibv_destroy_cq");
	must(!ibv_destroy_comp_channel(c->channel), "ibv_destroy_comp_channel");
	must(!rdma_destroy_id(c->id), "rdma_destroy_id");
}

/* Sleeps until the peer's line has come. If that gives true, an event is left to acknowledge. */
static inline bool await_line(struct connection *c)
{
	struct ibv_cq *cq;
	void *context;

	return becomes_readable(c->channel->fd) && !ibv_get_cq_event(c->channel, &cq, &context);
}

/* Its length, or -1. */
static inline int take_line(struct connection *c)
{
	struct ibv_wc wc;

	return ibv_poll_cq(c->cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS ? (int)wc.byte_len
									      : -1;
}

/* Unsignalled: the reply, or the end of the connection, says what became of it. */
static inline bool send_line(struct connection *c, const char *line, size_t length)
{
	memcpy(c->lines.out, line, length);
	return !rdma_post_send(c->id, NULL, c->lines.out, length, c->mr, 0);
}
