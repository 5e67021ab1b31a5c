/* Two ends of a connection in one process, made through rdma_cm so that they work on any adapter.
 */
#pragma once

#include <rdma/rdma_verbs.h>
#include <stdbool.h>

enum { LOOP_BYTES = 4096, LOOP_DEPTH = 8 };

struct end {
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint8_t *memory; /* a mapping of its own, with every right */
};

struct loop {
	struct end a, b;
	int b_cqe;	   /* 0 for plenty */
	uint8_t rnr_retry; /* of both */
	bool b_stamps;	   /* its CQ is an extended one, with timestamps */
};

/* Ends the process with status 2 unless `succeeded`. */
void must(bool succeeded, const char *what);

void loop_open(struct loop *loop);
void loop_close(struct loop *loop);

struct rdma_cm_event *take_event(struct rdma_event_channel *events, enum rdma_cm_event_type type);
void post_receive(struct end *end, uint64_t wr_id, uint32_t offset, uint32_t length);
/* From the start of its memory, to that far into the peer's. Gives what ibv_post_send() gave. */
int post(struct end *end, const struct end *peer, enum ibv_wr_opcode opcode, uint32_t length,
	 uint32_t offset, unsigned flags);
struct ibv_wc await_completion(struct end *end);
/* Returns once the QP is in the error state. */
void await_failure(struct end *end);
