/* A program on the machine: an adapter with a few QPs, and the library's threads, taken in turns.
 */
#pragma once

#include "device/adapter.h"
#include "machine.h"
#include "transport/qp.h"

enum { PROGRAM_MEMORY = 16384, PROGRAM_QUEUE = 8, PROGRAM_QKEY = 7 };

/* The first two are RC. */
enum { QP_A, QP_B, QP_DATAGRAM, PROGRAM_QPS };

/* What could not be made is NULL. */
struct program {
	struct adapter *adapter;
	struct pd *pd;
	struct cq *cq;
	struct mr *mr;
	struct qp *qps[PROGRAM_QPS];
	struct listener listener;
};

extern struct program program;

void program_open_adapter(void);
/* 0 if there is no such QP. */
uint32_t program_qpn(unsigned which);

/* These two are called inside the adapter. This takes a QP to where it works, with a peer there. */
MUST_USE int program_ready_qp(struct qp *qp, uint32_t peer);
/* Posts the start of the memory, with the opcode and the destination of `like`. */
MUST_USE int program_send(struct qp *qp, const struct send_wqe *like, uint32_t length);

/* Gives turns to the daemon, the adapter's helper and the CM client's reader until all would sleep.
 */
void program_settle(void);

/* Destroys those objects, and makes the library forget its connections. */
void program_exit(void);
