/* One end of a transfer, for the probes of the verbs. Both ends are on the device under test. */
#pragma once

#include "probe.h"

enum { DEPTH = 7, BUFFER_SIZE = 8192, MESSAGE_SIZE = 64, GRH_SIZE = 40, QKEY = 0x1234 };
enum {
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
	FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS,
};

struct end {
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq; /* of both queues */
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *buffer;
	struct ibv_qp_attr attr; /* what the QP is given on its way to RTS */
	struct ibv_send_wr wr;	 /* see prepare() */
	struct ibv_sge sge;
	struct end *peer;
	struct rdma_cm_id *id; /* on iWARP, of its connection */
};

/* An end without its QP, and the attributes that make that. */
struct end *new_bare_end(void);
struct ibv_qp_init_attr qp_recipe(const struct end *end, enum ibv_qp_type type);
void add_qp(struct end *end, struct ibv_qp_init_attr recipe);
/* In RESET, and its own peer. */
struct end *new_end(enum ibv_qp_type type);
void introduce(struct end *one, struct end *other);
/* The first of two ends that are each other's peers: in RESET, and in RTS. */
struct end *new_idle_pair(enum ibv_qp_type type);
struct end *new_pair(enum ibv_qp_type type);
void start_pair(struct end *end);
void await_disconnection(const struct end *end);

/* The attributes that the step into INIT, RTR or RTS requires. For other states, none. */
int required_mask(enum ibv_qp_type type, enum ibv_qp_state state);
int modify(struct end *end, enum ibv_qp_state state, int mask);
/* From RESET, along the usual way. */
void advance(struct end *end, enum ibv_qp_state state);
enum ibv_qp_state state_of(const struct end *end);
const char *state_name(enum ibv_qp_state state);
const char *type_name(enum ibv_qp_type type);

/* Fills end->wr with a valid, signalled request to the peer, to be spoilt before post(). */
struct ibv_send_wr *prepare(struct end *end, enum ibv_wr_opcode opcode);
int post(struct end *end);
int post_receive(struct end *end, uint32_t length);
/* A send that the peer receives. The completions are left in the CQs. */
void send_message(struct end *end, unsigned flags);

bool next_completion(struct ibv_cq *cq, struct ibv_wc *wc, int timeout_ms);
void await_success(const struct end *end);
const char *status_name(enum ibv_wc_status status);
/* The statuses of `awaited` completions, and of any that follow. */
const char *statuses(const struct end *end, int awaited);
void say_statuses(const char *label, const struct end *end, int awaited);
/* Every field that is defined for the next completion. */
void say_completion(const char *label, const struct end *end);
/* The asynchronous events so far. */
void say_events(const char *label);
