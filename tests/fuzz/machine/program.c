#include "program.h"

#include <semaphore.h>
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/shared_memory.h"
#include "device/adapter_internal.h"
#include "device/own_loop.h"
#include "link/shm_peer.h"
#include "testing.h"
#include "transport/datagram.h"
#include "transport/posting.h"
#include "transport/subnet.h"
#include "transport/xrc.h"

enum { ROUNDS = 3, MOST_DRIVES = 1000, MOST_TIMERS = 200 };

__typeof__(os_start_thread) __wrap_os_start_thread;
__typeof__(pthread_detach) __wrap_pthread_detach;
__typeof__(pthread_atfork) __wrap_pthread_atfork;
__typeof__(helper_start) __wrap_helper_start;
__typeof__(sem_wait) __wrap_sem_wait;

struct program program;

static void *(*read_cm_notices)(void *unused);
static jmp_buf readers_rest;

/* What a forked child forgets is just what the next input must not find. */
static struct fork_handlers {
	void (*prepare)(void);
	void (*in_child)(void);
} fork_handlers[4];
static unsigned fork_handler_count;

int __wrap_pthread_atfork(void (*prepare)(void), void (*in_parent)(void), void (*in_child)(void))
{
	(void)in_parent;
	assert(fork_handler_count < ARRAY_SIZE(fork_handlers));
	fork_handlers[fork_handler_count++] = (struct fork_handlers){ prepare, in_child };
	return 0;
}

int __wrap_os_start_thread(pthread_t *thread, const char *name, void *(*run)(void *argument),
			   void *argument)
{
	assert(strcmp(name, "nohca-cm") == 0 && !argument);
	*thread = pthread_self();
	read_cm_notices = run;
	return 0;
}

int __wrap_pthread_detach(pthread_t thread)
{
	(void)thread;
	return 0;
}

int __wrap_helper_start(struct adapter *adapter)
{
	atomic_store(&adapter->driving.next_deadline_ns, TIME_NEVER);
	return 0;
}

static void rest_reader(void)
{
	longjmp(readers_rest, 1);
}

/* It holds nothing while it waits, so it can be left there and begun again. */
static void run_cm_reader(void)
{
	machine.instead_of_waiting = rest_reader;
	if (read_cm_notices && !setjmp(readers_rest)) {
		read_cm_notices(NULL);
		read_cm_notices = NULL;
	}
	machine.instead_of_waiting = NULL;
}

static void run_helper(struct adapter *adapter)
{
	struct ibv_wc completions[PROGRAM_QUEUE];

	adapter_enter(adapter);
	adapter_begin_turn(adapter, true);
	for (int i = 0; i < MOST_DRIVES && adapter_drive(adapter); i++)
		;
	progress_run_timers(adapter, os_now_ns());
	adapter_end_turn(adapter);
	if (program.cq)
		cq_poll(program.cq, ARRAY_SIZE(completions), completions);
	adapter_leave(adapter);
}

void program_settle(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		machine_settle();
		run_cm_reader();
		if (program.adapter)
			run_helper(program.adapter);
	}
}

/* A call that nothing else will end must end with the daemon's connections. */
int __wrap_sem_wait(sem_t *semaphore)
{
	bool is_cut_off = false;

	for (int timers = 0; program_settle(), sem_trywait(semaphore) < 0; timers++) {
		if (timers < MOST_TIMERS && machine_next_timer())
			continue;
		assert(!is_cut_off && machine.on_receiving);
		machine_drop_programs();
		is_cut_off = true;
	}
	return 0;
}

static void ignore_event(struct listener *listener, enum ibv_event_type type)
{
	(void)listener;
	(void)type;
}

static void create_qp(struct qp **qp, enum ibv_qp_type type)
{
	struct qp_init init = { .type = type,
				.send_cq = program.cq,
				.recv_cq = program.cq,
				.cap = { PROGRAM_QUEUE, PROGRAM_QUEUE, 1, 1, 0 },
				.signals_all = true,
				.listener = &program.listener };

	if (qp_create(program.pd, &init, qp))
		*qp = NULL;
}

static void create_objects(struct hca *hca)
{
	/* On the heap, since ASan guards no variable that is aligned to a page. */
	static void *memory;

	if (!memory)
		assert_int_equal(posix_memalign(&memory, (size_t)getpagesize(), PROGRAM_MEMORY), 0);

	const struct region region = { (uintptr_t)memory, PROGRAM_MEMORY, 0,
				       IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE };

	if (pd_create(hca, &program.pd) ||
	    cq_create(hca, 8 * PROGRAM_QUEUE, &program.listener, &program.cq) ||
	    mr_create(program.pd, &region, &program.mr))
		return;
	for (int which = 0; which < PROGRAM_QPS; which++)
		create_qp(&program.qps[which], which == QP_DATAGRAM ? IBV_QPT_UD : IBV_QPT_RC);
}

void program_open_adapter(void)
{
	if (program.adapter || adapter_open(&machine.device, &program.adapter))
		return;
	program.listener.async_event = ignore_event;
	adapter_enter(program.adapter);
	create_objects(&program.adapter->hca);
	adapter_leave(program.adapter);
}

uint32_t program_qpn(unsigned which)
{
	return program.qps[which] ? program.qps[which]->qpn : 0;
}

static struct ibv_ah_attr own_address(void)
{
	const struct hca *hca = &program.adapter->hca;
	struct ibv_ah_attr attr = { .is_global = 1,
				    .port_num = DEVICE_PORT,
				    .dlid = hca->subnet ? subnet_own_port(hca)->lid : 0 };

	memcpy(&attr.grh.dgid, &hca->info.gids[0].gid, sizeof attr.grh.dgid);
	return attr;
}

int program_ready_qp(struct qp *qp, uint32_t peer)
{
	enum { PORT_MASK = IBV_QP_PKEY_INDEX | IBV_QP_PORT };
	static const uint32_t masks[][IBV_QPS_RTS + 1] = {
		{ [IBV_QPS_INIT] = PORT_MASK | IBV_QP_ACCESS_FLAGS,
		  [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		  [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
		{ [IBV_QPS_INIT] = PORT_MASK | IBV_QP_QKEY, [IBV_QPS_RTS] = IBV_QP_SQ_PSN },
	};
	struct ibv_qp_attr attr = { .port_num = DEVICE_PORT,
				    .qkey = PROGRAM_QKEY,
				    .qp_access_flags = ACCESS_REMOTE,
				    .ah_attr = own_address(),
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = peer,
				    .max_rd_atomic = 2,
				    .max_dest_rd_atomic = 2,
				    .timeout = 14,
				    .retry_cnt = 2 };
	bool only_receives = qp->type == IBV_QPT_XRC_RECV;
	enum ibv_qp_state last = only_receives ? IBV_QPS_RTR : IBV_QPS_RTS;
	int error = 0;

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= last && !error; attr.qp_state++)
		error = (only_receives ? xrc_qp_modify : qp_modify)(
			qp, &attr, IBV_QP_STATE | masks[qp->type == IBV_QPT_UD][attr.qp_state]);
	return error;
}

int program_send(struct qp *qp, const struct send_wqe *like, uint32_t length)
{
	const struct ibv_sge sge = { 0, length, program.mr->key };

	if (!qp_can_send(qp) || send_queue_reserve(qp, 1))
		return -EINVAL;

	struct send_wqe *wqe = send_queue_next(&qp->sq);
	int error =
		send_wqe_begin(qp, wqe, like->opcode, 0, 0) ?: send_wqe_set_sges(qp, wqe, &sge, 1);

	if (error)
		return error;
	wqe->srq_number = like->srq_number;
	if (qp->type == IBV_QPT_UD)
		wqe->datagram = like->datagram;
	else
		wqe->remote = like->remote;
	send_queue_commit(qp);
	requester_run(qp);
	return 0;
}

static void destroy_objects(void)
{
	int error = 0;

	for (int which = 0; which < PROGRAM_QPS; which++) {
		if (!program.qps[which])
			continue;
		multicast_detach_all(program.qps[which]);
		error |= qp_destroy(program.qps[which]);
	}
	error |= program.mr ? mr_destroy(program.mr) : 0;
	error |= program.cq ? cq_destroy(program.cq) : 0;
	error |= program.pd ? pd_destroy(program.pd) : 0;
	assert(!error);
}

/* The product has no such function, since an adapter lasts as long as its process. */
static void free_adapter(struct adapter *adapter)
{
	list_for_each(peer, &adapter->shm.peers, struct shm_peer, in_port)
		shm_mark_gone(&adapter->shm, peer->link.id);
	shm_reap(&adapter->shm);
	tap_flush(adapter);
	courier_finish(&adapter->tap.outbound.courier);
	courier_finish(&adapter->tap.inbound.courier);
	udp_port_close(&adapter->udp);
	tcp_port_close(&adapter->tcp);
	shared_memory_unmap(adapter->hca.subnet, sizeof *adapter->hca.subnet);
	shared_memory_unmap(adapter->board, sizeof *adapter->board);
	hca_finish(&adapter->hca);
	shm_port_close(&adapter->shm);
	free(adapter);
}

void program_exit(void)
{
	if (program.adapter) {
		adapter_enter(program.adapter);
		destroy_objects();
		adapter_leave(program.adapter);
	}
	for (unsigned i = 0; i < fork_handler_count; i++) {
		fork_handlers[i].prepare();
		fork_handlers[i].in_child();
	}
	if (program.adapter)
		free_adapter(program.adapter);
	program = (struct program){ 0 };
	read_cm_notices = NULL;
}
