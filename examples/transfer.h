/*
 * What transfer_client and transfer_server share. They are ordinary RDMA programs, which run on a
 * card as they do under nohca:
 *
 *   cc -o transfer_server transfer_server.c -lrdmacm -libverbs
 *
 *   client                               server
 *      ---- connect -------------------->
 *      <--- accept, with an offer -------   where its buffer is, and the key to it
 *      ---- send PING ------------------>   many times, for the latency
 *      <--- send PING -------------------
 *      ==== RDMA write =================>   the server's code takes no part in this
 *      ---- send CHECK ----------------->
 *      <--- send INTACT or DAMAGED ------
 *
 * Both leave their resources to the end of the process, which releases them as it closes files.
 */
#pragma once

#include <endian.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUFFER_WORDS = 512 * 1024, BUFFER_BYTES = BUFFER_WORDS * 8, QUEUE_DEPTH = 16 };

enum message { PING, CHECK, INTACT, DAMAGED };

/* In network byte order. */
struct offer {
	uint64_t address;
	uint32_t rkey;
} __attribute__((packed));

struct connection {
	struct rdma_cm_id *id;
	struct ibv_mr *inbox_mr;
	uint8_t inbox;
};

static inline void must(bool succeeded, const char *what)
{
	if (!succeeded) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

/* No two words of the buffer are alike, so data that lands in the wrong place shows. */
static inline uint64_t expected_word(uint64_t index)
{
	return htobe64((index + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

/* An endpoint whose connections get a reliable queue pair. With no host, it is for listening. */
static inline struct rdma_cm_id *create_endpoint(const char *host, const char *port)
{
	struct rdma_addrinfo *address;
	struct rdma_addrinfo hints = { .ai_flags = host ? 0 : RAI_PASSIVE,
				       .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr queues = {
		.cap = { .max_send_wr = QUEUE_DEPTH,
			 .max_recv_wr = QUEUE_DEPTH,
			 .max_send_sge = 1,
			 .max_recv_sge = 1,
			 .max_inline_data = 1 },
		.sq_sig_all = 1,
	};
	struct rdma_cm_id *id;

	if (rdma_getaddrinfo(host, port, &hints, &address)) {
		fprintf(stderr, "cannot resolve %s port %s\n", host ? host : "local", port);
		exit(EXIT_FAILURE);
	}
	must(!rdma_create_ep(&id, address, NULL, &queues), "rdma_create_ep");
	rdma_freeaddrinfo(address);
	return id;
}

/* Polls, which is quicker than sleeping on a completion channel and keeps a core busy. */
static inline void await_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	do
		count = ibv_poll_cq(cq, 1, &wc);
	while (count == 0);
	must(count == 1, "ibv_poll_cq");
	if (wc.status != IBV_WC_SUCCESS) {
		fprintf(stderr, "work failed: %s\n", ibv_wc_status_str(wc.status));
		exit(EXIT_FAILURE);
	}
}

static inline void post_inbox(struct connection *c)
{
	must(!rdma_post_recv(c->id, NULL, &c->inbox, 1, c->inbox_mr), "rdma_post_recv");
}

/* Call this before connecting: a send needs a receive that is already posted. */
static inline void open_inbox(struct connection *c)
{
	c->inbox_mr = rdma_reg_msgs(c->id, &c->inbox, 1);
	must(c->inbox_mr, "rdma_reg_msgs");
	post_inbox(c);
}

/* Inline data is copied when it is posted, so it needs no registration. */
static inline void send_message(struct connection *c, uint8_t message)
{
	must(!rdma_post_send(c->id, NULL, &message, 1, NULL, IBV_SEND_INLINE), "rdma_post_send");
	await_completion(c->id->send_cq);
}

static inline uint8_t receive_message(struct connection *c)
{
	await_completion(c->id->recv_cq);

	uint8_t message = c->inbox;

	post_inbox(c);
	return message;
}
