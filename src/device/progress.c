/*
 * Who drives an adapter. At any time it is one of these, and peers are told which:
 *
 *   - The program, while it polls. It gives no notice when it stops, so the helper thread looks in
 *     once a tick, and takes over after a tick with no poll, or at once when a CQ is armed.
 *   - A thread that sleeps for a completion event, woken by peers through the bell.
 *   - Otherwise the helper, woken by peers through the doorbell.
 *
 * Being woken takes many times as long as a message does. So a thread polls for a moment before it
 * sleeps, and while events keep coming within that moment the program counts as one that polls,
 * even as it arms a CQ.
 *
 * Whoever was woken tells peers again before it rests, since each calls only once.
 */
#include <limits.h>

#include "device/adapter_internal.h"
#include "transport/requester.h"

enum {
	/* A program that waits for events also polls, but only a few times after each. */
	POLLS_TO_TAKE_OVER = 32,
	/* A poll that is satisfied from its CQ looks for trains only this often. */
	MAX_LAZY_POLLS = 64,
	POLLS_PER_CHORES = 128,
	MAX_POLLS_WITHOUT_CHORES = 1024,
	IDLE_POLLS_BEFORE_YIELDING = 2048,
	/* A poll that asks the socket takes about as long as this many that do not. */
	SOCKET_POLL_WEIGHT = 16,
	MAX_SLEEPS_UNWATCHED = 1023,
	MAX_TURNS_FOR_ANSWERS = 8, /* which empty a full ring */
};

/* Long enough for a sleeping peer to wake and answer. */
#define WATCH_NS (50 * NS_PER_US)

void progress_stop_polling(struct adapter *adapter)
{
	/* The helper is to watch the socket again. */
	bool tell_helper =
		program_polls(adapter) && network_fd(adapter) >= 0 && !adapter->driving.helper_busy;

	atomic_store(&adapter->driving.program_polls, false);
	adapter->driving.polls_in_a_row = 0;
	adapter->driving.watch_paid = false;
	if (tell_helper)
		helper_wake(adapter);
}

static bool drive_shared_memory(struct adapter *adapter)
{
	if (!list_is_empty(&adapter->hca.owing_acks))
		hca_send_owed_acks(&adapter->hca);
	return shm_progress(&adapter->shm);
}

static bool drive_network(struct adapter *adapter)
{
	if (adapter->tcp.link_count)
		return tcp_progress(&adapter->tcp);
	udp_port_flush(&adapter->udp);
	return udp_port_is_open(&adapter->udp) && udp_progress(&adapter->udp);
}

bool adapter_drive(struct adapter *adapter)
{
	bool moved = drive_shared_memory(adapter);

	return drive_network(adapter) || moved;
}

/* In this order, since a peer sends its last ACK before it takes back what it has published. */
void adapter_take_answers(struct adapter *adapter, struct qp *qp)
{
	if (adapter->lost || qp_is_iwarp(qp) || qp->sq.oldest == qp->sq.started)
		return;
	completer_collect_published_ack(qp);
	for (int turn = 0; turn < MAX_TURNS_FOR_ANSWERS && qp->sq.oldest != qp->sq.started; turn++)
		if (!adapter_drive(adapter))
			break;
}

void progress_run_timers(struct adapter *adapter, uint64_t now)
{
	timer_queue_run(&adapter->timers, now);
	atomic_store_explicit(&adapter->driving.next_deadline_ns,
			      timer_queue_deadline(&adapter->timers), memory_order_relaxed);
}

void progress_hand_over(struct adapter *adapter)
{
	const struct driving *driving = &adapter->driving;

	if (program_polls(adapter) || driving->helper_busy)
		return;
	shm_set_attention(&adapter->shm, driving->sleepers ? ATTENTION_SLEEPER : ATTENTION_HELPER);
	if (drive_shared_memory(adapter) && shm_has_arrivals(&adapter->shm))
		helper_wake(adapter);
}

void adapter_leave_unattended(struct adapter *adapter)
{
	hca_send_owed_acks(&adapter->hca);
	if (shm_can_resume(&adapter->shm) ||
	    (udp_port_is_open(&adapter->udp) && udp_can_resume(&adapter->udp)))
		helper_wake(adapter);
}

COLD static void take_over(struct adapter *adapter)
{
	atomic_store_explicit(&adapter->driving.program_polls, true, memory_order_relaxed);
	shm_set_attention(&adapter->shm, ATTENTION_POLLING);
	helper_wake(adapter);
}

static __attribute__((noinline)) void do_chores(struct adapter *adapter, bool asked_socket)
{
	adapter->driving.polls_since_chores = 0;
	shm_nudge(&adapter->shm);
	if (!asked_socket && drive_network(adapter))
		adapter->driving.idle_polls = 0;
	if (program_polls(adapter) && adapter->timers.count)
		progress_run_timers(adapter, os_now_ns());
}

bool adapter_poll(struct adapter *adapter, bool satisfied)
{
	struct driving *driving = &adapter->driving;

	if (satisfied && ++driving->lazy_polls < MAX_LAZY_POLLS) {
		driving->idle_polls = 0;
		return false;
	}
	driving->lazy_polls = 0;
	atomic_store_explicit(&driving->polls, polls_so_far(adapter) + 1, memory_order_relaxed);
	if (unlikely(!program_polls(adapter)) && !satisfied &&
	    ++driving->polls_in_a_row >= POLLS_TO_TAKE_OVER)
		take_over(adapter);

	/* With no peer on the wire only a datagram can come from there, and that can wait. */
	bool wired = network_has_peers(adapter);
	bool moved = wired ? adapter_drive(adapter) : drive_shared_memory(adapter);
	uint32_t weight = wired ? SOCKET_POLL_WEIGHT : 1;

	driving->idle_polls = moved || satisfied ? 0
						 : MIN_OF(driving->idle_polls + weight,
							  IDLE_POLLS_BEFORE_YIELDING);
	driving->polls_since_chores += weight;
	/* A completion that has just come goes first, unless the chores are long overdue. */
	if (driving->polls_since_chores < (moved ? MAX_POLLS_WITHOUT_CHORES : POLLS_PER_CHORES))
		return false;
	do_chores(adapter, wired);
	return driving->idle_polls == IDLE_POLLS_BEFORE_YIELDING;
}

void adapter_expect_sleep(struct adapter *adapter)
{
	bool was_polling = program_polls(adapter);

	if (was_polling && adapter->driving.watch_paid)
		return;
	progress_stop_polling(adapter);
	if (was_polling)
		progress_hand_over(adapter);
}

static void stop_sleeping(struct adapter_sleep *sleep)
{
	if (sleep->drives) {
		sleep->adapter->driving.sleepers--;
		progress_hand_over(sleep->adapter);
	}
}

static void end_cancelled_sleep(void *argument)
{
	struct adapter_sleep *sleep = argument;
	struct adapter *adapter = sleep->adapter;

	adapter_enter(adapter);
	--*sleep->asleep;
	stop_sleeping(sleep);
	sleep->cancelled(sleep);
	adapter_leave(adapter);
}

static int sleep_on_bell(struct adapter_sleep *sleep, uint32_t rung)
{
	struct adapter *adapter = sleep->adapter;
	int error;

	++*sleep->asleep;
	adapter_leave(adapter);
	pthread_cleanup_push(end_cancelled_sleep, sleep);
	error = futex_sleep(&adapter->shm.bell->rung, rung,
			    sleep->bit | (sleep->drives ? BELL_TRAINS : 0));
	pthread_cleanup_pop(0);
	adapter_enter(adapter);
	--*sleep->asleep;
	return error;
}

/* Returns whether the wait is over. Each watch in vain doubles the sleeps that go without one. */
static bool watch(struct adapter_sleep *sleep)
{
	struct adapter *adapter = sleep->adapter;
	struct driving *driving = &adapter->driving;

	if (driving->sleeps_unwatched) {
		driving->sleeps_unwatched--;
		return false;
	}
	for (uint64_t end = os_now_ns() + WATCH_NS; os_now_ns() < end;) {
		adapter_leave(adapter);
		adapter_enter(adapter);
		adapter_poll(adapter, false);
		if (sleep->is_over(sleep)) {
			driving->watch_penalty /= 2;
			driving->watch_paid = true;
			return true;
		}
	}
	driving->sleeps_unwatched = driving->watch_penalty;
	driving->watch_penalty = MIN_OF(2 * driving->watch_penalty + 1, MAX_SLEEPS_UNWATCHED);
	return false;
}

int adapter_sleep(struct adapter_sleep *sleep)
{
	struct adapter *adapter = sleep->adapter;
	int error = 0;

	if (sleep->drives) {
		if (watch(sleep))
			return 0;
		adapter->driving.sleepers++;
		progress_stop_polling(adapter);
	}
	while (!error && !sleep->is_over(sleep)) {
		uint32_t rung = atomic_load(&adapter->shm.bell->rung);

		if (sleep->drives)
			progress_hand_over(adapter);
		if (!sleep->is_over(sleep))
			error = sleep_on_bell(sleep, rung);
	}
	stop_sleeping(sleep);
	return sleep->is_over(sleep) ? 0 : error;
}

void adapter_wake(struct adapter *adapter, uint32_t bit)
{
	atomic_fetch_add(&adapter->shm.bell->rung, 1);
	futex_wake(&adapter->shm.bell->rung, INT_MAX, bit);
}

void progress_start_timer(struct hca *hca, struct timer *timer, uint64_t delay_ns)
{
	struct adapter *adapter = adapter_of(hca);
	struct driving *driving = &adapter->driving;
	uint64_t deadline = os_now_ns() + delay_ns;

	timer_start(&adapter->timers, timer, deadline);
	if (driving->helper_busy || deadline >= atomic_load(&driving->next_deadline_ns))
		return;
	atomic_store(&driving->next_deadline_ns, deadline);
	/* A program that polls runs the timers itself. */
	if (!program_polls(adapter))
		helper_wake(adapter);
}

void progress_stop_timer(struct hca *hca, struct timer *timer)
{
	timer_stop(&adapter_of(hca)->timers, timer);
}
