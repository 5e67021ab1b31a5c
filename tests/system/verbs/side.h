/*
 * One end of a connection under test, in this process or in another.
 *
 * A side lies in memory that both processes share, and the side_* functions run in whichever
 * process owns it, so a test reads the same wherever its ends are. Between those calls the other
 * process sleeps and does not enter the library. The verbs pointers are valid only in the owner.
 */
#pragma once

#include "base/util.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <semaphore.h>
#include <sys/types.h>

enum { PORT = 1, GID_INDEX = 1, QKEY = 0x1234abcd, GRH_BYTES = 40, PSN_MASK = 0xffffff };
enum { MEMORY_BYTES = 2 << 20, QUEUE_DEPTH = 64, CQ_DEPTH = 1024, MAX_SGE = 4, MAX_INLINE = 128 };
enum { CALL_BYTES = 4096 };
enum {
	REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	ALL_RIGHTS = REMOTE_RIGHTS | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
};

struct side;

/* Runs in the side's own process. It must not use cmocka's assertions. */
typedef int side_function(struct side *side, void *argument);

struct region {
	struct ibv_mr *mr;
	uint32_t lkey, rkey;
};

struct window {
	struct ibv_mw *mw;
	uint32_t rkey;
};

/* A send queue request with no pointer into the test's stack. */
struct work {
	struct ibv_send_wr wr;
	struct ibv_sge sge[MAX_SGE];
};

struct receive {
	uint64_t id;
	int sge_count;
	struct ibv_sge sge[MAX_SGE];
};

struct side {
	pid_t pid;	  /* of the other process, or 0 for this one */
	bool has_ended;	  /* the test has killed it, or made it exit */
	bool uses_wr_api; /* ibv_wr_* in place of ibv_post_send */

	/* The same pages twice, so that one process's address means nothing in the other. */
	uint8_t *memory;  /* as the test sees them */
	uint64_t address; /* as the owner does */
	uint8_t *expected;

	/* A test may change these before the QP is made or moved. */
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	bool has_srq;

	struct ibv_context *context;
	struct ibv_pd *pd, *other_pd;
	struct ibv_comp_channel *channel; /* of recv_cq */
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp, *qp_aside;
	struct ibv_ah *ah;
	struct region whole; /* all of the memory, with all rights */
	struct region extra;
	struct window window;
	union ibv_gid gid;
	uint16_t lid; /* 0 on Ethernet */
	uint32_t qpn;

	struct {
		sem_t started, finished;
		side_function *function; /* none ends the process */
		uintptr_t caller_code;	 /* where the caller has side_serve(): the owner may not */
		int result;
		_Alignas(max_align_t) char argument[CALL_BYTES];
	} call;
};

uint64_t clock_ms(void);
/* How long any one wait may take: $PATIENCE seconds, as in the scripts. */
int patience_ms(void);

/* Copies the argument in and out, and returns the function's result. */
int side_call(struct side *side, side_function *function, void *argument, size_t size);
/* The two halves of a call to another process, for working alongside it. */
void side_start(struct side *side, side_function *function, const void *argument, size_t size);
int side_finish(struct side *side);
/* The other process's main loop. */
void side_serve(struct side *side);

/* Unless they return a result, these fail the test when the verb fails. */
void side_open(struct side *side);
void side_close(struct side *side);
void side_create_qp(struct side *side);
void side_destroy_qp(struct side *side);
/* Keeps the QP alive, and makes room for another. */
void side_set_qp_aside(struct side *side);
void side_create_ah(struct side *side);
int side_modify(struct side *side, enum ibv_qp_state state, int mask);
struct ibv_qp_attr side_query(struct side *side);
/* Makes side->extra, or side->window. */
void side_register(struct side *side, struct ibv_pd *pd, size_t offset, size_t length, int rights);
int side_deregister(struct side *side);
void side_create_window(struct side *side, enum ibv_mw_type type);
void side_destroy_window(struct side *side);

/* Posts the requests as one list. */
int side_post(struct side *side, const struct work *works, size_t count);
int side_post_receive(struct side *side, struct receive receive);
/* These wait that long, and say whether something came. */
bool side_poll(struct side *side, struct ibv_cq *cq, int limit_ms, struct ibv_wc *wc);
bool side_take_event(struct side *side, int limit_ms, struct ibv_async_event *event);

/* For code that runs in the owner. */
struct ibv_context *open_device(void);
struct ibv_qp *create_qp_like(const struct side *side);
int post_works(const struct side *side, struct ibv_qp *qp, struct work *works, size_t count);
int post_receive_on(struct ibv_qp *qp, struct receive receive);
bool poll_within(struct ibv_cq *cq, int limit_ms, struct ibv_wc *wc);
bool is_readable(int fd, int limit_ms);
/* The attributes that the specification requires for entering that state on the way to RTS. */
int required_attributes(enum ibv_qp_type type, enum ibv_qp_state state);
/* Takes a QP from RESET to RTS. */
int bring_up(struct ibv_qp *qp, struct ibv_qp_attr attr, uint32_t peer_qpn);
int connect_to_itself(const struct side *side, struct ibv_qp *qp);
