/* Calls into a side's process, and the objects that every side has. */
#include "side.h"

#include "testing.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

uint64_t clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS;
}

int patience_ms(void)
{
	const char *seconds = getenv("PATIENCE");

	return 1000 * (seconds ? (int)strtol(seconds, NULL, 10) : 60);
}

bool is_readable(int fd, int limit_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, limit_ms) == 1;
}

void side_start(struct side *side, side_function *function, const void *argument, size_t size)
{
	assert_true(side->pid && size <= CALL_BYTES);
	side->call.function = function;
	side->call.caller_code = (uintptr_t)side_serve;
	if (size)
		memcpy(side->call.argument, argument, size);
	sem_post(&side->call.started);
}

int side_finish(struct side *side)
{
	struct timespec deadline = { .tv_sec = time(NULL) + 2 + patience_ms() / 500 };

	while (sem_timedwait(&side->call.finished, &deadline))
		if (errno != EINTR)
			fail_msg("the other process does not answer");
	return side->call.result;
}

int side_call(struct side *side, side_function *function, void *argument, size_t size)
{
	if (!side->pid)
		return function(side, argument);
	side_start(side, function, argument, size);

	int result = side_finish(side);

	if (size)
		memcpy(argument, side->call.argument, size);
	return result;
}

void side_serve(struct side *side)
{
	for (;;) {
		if (sem_wait(&side->call.started))
			continue;
		if (!side->call.function)
			return;

		uintptr_t shift = (uintptr_t)side_serve - side->call.caller_code;
		side_function *function = (side_function *)((uintptr_t)side->call.function + shift);

		side->call.result = function(side, side->call.argument);
		sem_post(&side->call.finished);
	}
}

struct ibv_context *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

	if (devices)
		ibv_free_device_list(devices);
	return context;
}

static int make_region(struct region *region, struct ibv_pd *pd, uint64_t address, size_t length,
		       int rights)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, (void *)address, length, rights);

	if (!mr)
		return errno;
	*region = (struct region){ mr, mr->lkey, mr->rkey };
	return 0;
}

static int do_open(struct side *side, void *unused)
{
	(void)unused;
	struct ibv_port_attr port;

	side->context = open_device();
	if (!side->context)
		return ENODEV;
	side->pd = ibv_alloc_pd(side->context);
	side->other_pd = ibv_alloc_pd(side->context);
	side->channel = ibv_create_comp_channel(side->context);
	side->send_cq = ibv_create_cq(side->context, CQ_DEPTH, NULL, NULL, 0);
	side->recv_cq = ibv_create_cq(side->context, CQ_DEPTH, side, side->channel, 0);
	if (!side->pd || !side->other_pd || !side->channel || !side->send_cq || !side->recv_cq ||
	    ibv_query_port(side->context, PORT, &port) ||
	    ibv_query_gid(side->context, PORT, port.lid ? 0 : GID_INDEX, &side->gid))
		return errno;
	side->lid = port.lid;
	if (port.lid)
		side->attr.ah_attr.grh.sgid_index = 0;
	side->init.send_cq = side->send_cq;
	side->init.recv_cq = side->recv_cq;
	return make_region(&side->whole, side->pd, side->address, MEMORY_BYTES, ALL_RIGHTS);
}

void side_open(struct side *side)
{
	memset(&side->context, 0, offsetof(struct side, call) - offsetof(struct side, context));
	assert_int_equal(side_call(side, do_open, NULL, 0), 0);
}

/* Destroys the object if there is one, and forgets it if that worked. */
#define RELEASE(destroy, object)                                                                   \
	({                                                                                         \
		int error_ = (object) ? destroy(object) : 0;                                       \
		if (!error_)                                                                       \
			(object) = NULL;                                                           \
		error_;                                                                            \
	})

static int do_close(struct side *side, void *unused)
{
	(void)unused;
	return RELEASE(ibv_dealloc_mw, side->window.mw) || RELEASE(ibv_destroy_qp, side->qp) ||
	       RELEASE(ibv_destroy_qp, side->qp_aside) || RELEASE(ibv_destroy_srq, side->srq) ||
	       RELEASE(ibv_destroy_ah, side->ah) || RELEASE(ibv_dereg_mr, side->extra.mr) ||
	       RELEASE(ibv_dereg_mr, side->whole.mr) || RELEASE(ibv_destroy_cq, side->send_cq) ||
	       RELEASE(ibv_destroy_cq, side->recv_cq) ||
	       RELEASE(ibv_destroy_comp_channel, side->channel) ||
	       RELEASE(ibv_dealloc_pd, side->pd) || RELEASE(ibv_dealloc_pd, side->other_pd) ||
	       RELEASE(ibv_close_device, side->context);
}

void side_close(struct side *side)
{
	assert_int_equal(side_call(side, do_close, NULL, 0), 0);
}

static uint64_t operations_of(enum ibv_qp_type type)
{
	const uint64_t ud = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	const uint64_t uc = ud | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
			    IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV;
	const uint64_t rc = uc | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
			    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_SEND_WITH_INV;

	return type == IBV_QPT_UD ? ud : type == IBV_QPT_UC ? uc : rc;
}

struct ibv_qp *create_qp_like(const struct side *side)
{
	struct ibv_qp_init_attr init = side->init;
	struct ibv_qp_init_attr_ex extended = {
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = side->pd,
		.send_ops_flags = operations_of(init.qp_type),
	};

	if (!side->uses_wr_api)
		return ibv_create_qp(side->pd, &init);
	/* The extended structure begins with the fields of the plain one. */
	memcpy(&extended, &init, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	return ibv_create_qp_ex(side->context, &extended);
}

static int do_create_qp(struct side *side, void *unused)
{
	struct ibv_srq_init_attr shared = { .attr = { QUEUE_DEPTH, MAX_SGE, 0 } };

	(void)unused;
	if (side->has_srq) {
		side->init.srq = side->srq = ibv_create_srq(side->pd, &shared);
		if (!side->srq)
			return errno;
	}
	side->qp = create_qp_like(side);
	if (!side->qp)
		return errno;
	side->qpn = side->qp->qp_num;
	return 0;
}

void side_create_qp(struct side *side)
{
	assert_int_equal(side_call(side, do_create_qp, NULL, 0), 0);
}

static int do_destroy_qp(struct side *side, void *unused)
{
	(void)unused;
	return RELEASE(ibv_destroy_qp, side->qp);
}

void side_destroy_qp(struct side *side)
{
	assert_int_equal(side_call(side, do_destroy_qp, NULL, 0), 0);
}

void side_set_qp_aside(struct side *side)
{
	side->qp_aside = side->qp;
	side->qp = NULL;
}

static int do_create_ah(struct side *side, void *unused)
{
	(void)unused;
	if (RELEASE(ibv_destroy_ah, side->ah))
		return EBUSY;
	side->ah = ibv_create_ah(side->pd, &side->attr.ah_attr);
	return side->ah ? 0 : errno;
}

void side_create_ah(struct side *side)
{
	assert_int_equal(side_call(side, do_create_ah, NULL, 0), 0);
}

int required_attributes(enum ibv_qp_type type, enum ibv_qp_state state)
{
	const bool connected = type != IBV_QPT_UD, reliable = connected && type != IBV_QPT_UC;

	switch (state) {
	case IBV_QPS_INIT:
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
	case IBV_QPS_RTR:
		return (connected ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN
				  : 0) |
		       (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
	case IBV_QPS_RTS:
		return IBV_QP_SQ_PSN |
		       (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					   IBV_QP_MAX_QP_RD_ATOMIC
				 : 0);
	default:
		return 0;
	}
}

int bring_up(struct ibv_qp *qp, struct ibv_qp_attr attr, uint32_t peer_qpn)
{
	int error = 0;

	attr.dest_qp_num = peer_qpn;
	for (attr.qp_state = IBV_QPS_INIT; !error && attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		error = ibv_modify_qp(
			qp, &attr, IBV_QP_STATE | required_attributes(qp->qp_type, attr.qp_state));
	return error;
}

int connect_to_itself(const struct side *side, struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = side->attr;

	attr.rq_psn = attr.sq_psn;
	attr.ah_attr.grh.dgid = side->gid;
	attr.ah_attr.dlid = side->lid;
	return bring_up(qp, attr, qp->qp_num);
}

static int do_modify(struct side *side, void *mask)
{
	return ibv_modify_qp(side->qp, &side->attr, *(int *)mask);
}

int side_modify(struct side *side, enum ibv_qp_state state, int mask)
{
	side->attr.qp_state = state;
	mask |= IBV_QP_STATE;
	return side_call(side, do_modify, &mask, sizeof(mask));
}

static int do_query(struct side *side, void *attr)
{
	struct ibv_qp_init_attr init;
	int mask = IBV_QP_STATE | IBV_QP_CAP;

	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		mask |= required_attributes(side->qp->qp_type, state);
	return ibv_query_qp(side->qp, attr, mask, &init);
}

struct ibv_qp_attr side_query(struct side *side)
{
	struct ibv_qp_attr attr = { 0 };

	assert_int_equal(side_call(side, do_query, &attr, sizeof(attr)), 0);
	return attr;
}

struct registration {
	struct ibv_pd *pd;
	size_t offset, length;
	int rights;
};

static int do_register(struct side *side, void *argument)
{
	const struct registration *r = argument;

	return make_region(&side->extra, r->pd, side->address + r->offset, r->length, r->rights);
}

void side_register(struct side *side, struct ibv_pd *pd, size_t offset, size_t length, int rights)
{
	struct registration registration = { pd, offset, length, rights };

	assert_int_equal(side_deregister(side), 0);
	assert_int_equal(side_call(side, do_register, &registration, sizeof(registration)), 0);
}

static int do_deregister(struct side *side, void *unused)
{
	(void)unused;
	return RELEASE(ibv_dereg_mr, side->extra.mr);
}

int side_deregister(struct side *side)
{
	return side_call(side, do_deregister, NULL, 0);
}

static int do_create_window(struct side *side, void *type)
{
	struct ibv_mw *mw = ibv_alloc_mw(side->pd, *(enum ibv_mw_type *)type);

	if (!mw)
		return errno;
	side->window = (struct window){ mw, mw->rkey };
	return 0;
}

void side_create_window(struct side *side, enum ibv_mw_type type)
{
	assert_int_equal(side_call(side, do_create_window, &type, sizeof(type)), 0);
}

static int do_destroy_window(struct side *side, void *unused)
{
	(void)unused;
	return RELEASE(ibv_dealloc_mw, side->window.mw);
}

void side_destroy_window(struct side *side)
{
	assert_int_equal(side_call(side, do_destroy_window, NULL, 0), 0);
}
