/*
 * One process's use of one adapter: the transport, its links, its connection to the daemon, and
 * the threads that drive them. An adapter is opened once and lasts as long as the process. Several
 * adapters share nothing.
 *
 * One lock covers it all. Every call below, but adapter_open() and adapter_enter(), is made between
 * adapter_enter() and adapter_leave(), and so is every call to the transport.
 */
#pragma once

#include <errno.h>

#include "base/lock.h"
#include "control/adapter_messages.h"
#include "control/connection.h"
#include "device/tap.h"
#include "link/shm.h"
#include "link/tcp.h"
#include "link/udp.h"

struct route;

/* Who looks for trains. See progress.c. */
struct driving {
	_Atomic bool program_polls;
	_Atomic uint32_t polls;	 /* that looked for trains */
	uint32_t polls_in_a_row; /* since the program last armed a CQ or slept */
	uint32_t idle_polls, lazy_polls, polls_since_chores;
	uint32_t sleepers;
	bool watch_paid; /* the last wait for an event ended before it had to sleep */
	uint32_t sleeps_unwatched, watch_penalty;
	bool helper_busy;
	_Atomic uint64_t next_deadline_ns; /* of the timers */
	_Atomic uint32_t helper_started;
};

struct adapter {
	struct lock lock;
	int callers_errno;
	struct driving driving;
	struct shm_port shm;
	struct udp_port udp; /* open only on a RoCE node with a network interface */
	struct tcp_port tcp; /* open only on an iWARP node */
	struct hca hca;
	struct lazy lazy;
	struct adapter_tap tap;
	struct timer_queue timers;
	struct control_connection daemon;
	const struct adapter_board *board;
	uint32_t notices_read;
	struct route *routes;
	bool owes_review;
	int link_error; /* why a link was last refused */

	bool lost;	/* the daemon has gone, or this is a forked child's copy */
	bool inherited; /* the latter: its descriptors are the parent's to use */
	struct list watchers;
};

/* Is told of events that concern the whole adapter. */
struct adapter_watcher {
	struct list in_adapter;
	void (*event)(struct adapter_watcher *watcher, enum ibv_event_type type);
};

/* `info` is from control_list_devices(). */
MUST_USE int adapter_open(const struct device_info *info, struct adapter **adapter);

/* Called as the process ends, and outside any adapter. */
void adapters_send_what_is_owed(void);

/* Before a QP stops: a card would have completed the requests whose answers have come. */
void adapter_take_answers(struct adapter *adapter, struct qp *qp);

void adapter_leave_unattended(struct adapter *adapter);

/* For posting and polling, which cannot afford to keep errno. */
static inline void adapter_enter_fast(struct adapter *adapter)
{
	lock_acquire(&adapter->lock);
}

static inline void adapter_leave_fast(struct adapter *adapter)
{
	if (unlikely(shm_attention(&adapter->shm) != ATTENTION_POLLING))
		adapter_leave_unattended(adapter);
	udp_port_flush(&adapter->udp);
	lock_release(&adapter->lock);
}

/* These keep errno: librdmacm calls verbs to clean up between a failure and its return. */
static inline void adapter_enter(struct adapter *adapter)
{
	int callers_errno = errno;

	adapter_enter_fast(adapter);
	adapter->callers_errno = callers_errno;
}

static inline void adapter_leave(struct adapter *adapter)
{
	int callers_errno = adapter->callers_errno;

	adapter_leave_fast(adapter);
	errno = callers_errno;
}

/* Deals with what has arrived. Returns whether anything moved. */
bool adapter_drive(struct adapter *adapter);
/* Carries out what the daemon has ordered, before an iWARP QP is readied for a new connection. */
void adapter_hear_of_streams(struct adapter *adapter);

/*
 * The program polls a CQ, which has enough entries already or not. Returns whether it should yield
 * the CPU after leaving.
 */
bool adapter_poll(struct adapter *adapter, bool satisfied);

/* The program has armed a CQ, and may be about to sleep where we cannot see it. */
void adapter_expect_sleep(struct adapter *adapter);

/* What one thread sleeps for. It leaves the adapter meanwhile. */
struct adapter_sleep {
	uint32_t bit; /* from adapter_wake_bit() */
	bool drives;  /* it also wakes for trains, and deals with them */
	bool (*is_over)(struct adapter_sleep *sleep);
	/* If the thread is cancelled, this is called inside the adapter in place of a return. */
	void (*cancelled)(struct adapter_sleep *sleep);
	uint32_t *asleep; /* counts the thread while only adapter_wake() can reach it */
	struct adapter *adapter;
};

/* Returns 0 once the sleep is over, or -EINTR as read() would. A cancellation point. */
int adapter_sleep(struct adapter_sleep *sleep);
void adapter_wake(struct adapter *adapter, uint32_t bit);

/* Sleepers that share a bit only wake each other needlessly. */
static inline uint32_t adapter_wake_bit(uint32_t number)
{
	return BELL_TRAINS << (1 + number % 31);
}

/* Shows in `nohca status` which objects are dying, and who holds them. */
void adapter_report_dying(struct adapter *adapter);
