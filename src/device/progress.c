/*
 * Who drives an adapter. At any time it is one of these, and peers are told which:
 *
 *   - The program, while it polls. It gives no notice when it stops, so the helper thread looks in
 *     once a tick, and takes over after a tick with no poll, or at once when a CQ is armed.
 *   - A thread that sleeps for a completion event, woken by peers through the bell.
 *   - Otherwise the helper, woken by peers through the doorbell.
 *
 * Whoever was woken tells peers again before it rests, since each calls only once. The helper also
 * runs the timers and follows the daemon. With no timer and no polling it never wakes.
 */
#include <limits.h>
#include <poll.h>
#include <sys/prctl.h>

#include "device/adapter_internal.h"

#define TICK_NS NS_PER_MS
/* About what waking the helper costs, which a peer that keeps asking is spared. */
#define LINGER_NS (40 * NS_PER_US)
#define TIMER_SLACK_NS (5 * NS_PER_US)

enum {
	/* A program that waits for events also polls, but only a few times after each. */
	POLLS_TO_TAKE_OVER = 32,
	/* A poll that is satisfied from its CQ looks for trains only this often. */
	MAX_LAZY_POLLS = 64,
	IDLE_POLLS_PER_NUDGE = 128,
	IDLE_POLLS_BEFORE_YIELDING = 2048,
	IDLE_POLLS_PER_YIELD = 32,
};

static bool program_polls(const struct adapter *adapter)
{
	return atomic_load_explicit(&adapter->driving.program_polls, memory_order_relaxed);
}

static uint32_t polls_so_far(const struct adapter *adapter)
{
	return atomic_load_explicit(&adapter->driving.polls, memory_order_relaxed);
}

static void stop_polling(struct adapter *adapter)
{
	atomic_store_explicit(&adapter->driving.program_polls, false, memory_order_relaxed);
	adapter->driving.polls_in_a_row = 0;
}

/* Tells peers whom to call from now on, and deals with what they sent before they knew. */
static void hand_over(struct adapter *adapter)
{
	const struct driving *driving = &adapter->driving;

	if (program_polls(adapter) || driving->helper_busy)
		return;
	shm_set_attention(&adapter->shm, driving->sleepers ? ATTENTION_SLEEPER : ATTENTION_HELPER);
	if (adapter_drive(adapter) && shm_has_arrivals(&adapter->shm))
		progress_wake_helper(adapter);
}

void adapter_leave_unattended(struct adapter *adapter)
{
	hca_send_owed_acks(&adapter->hca);
	if (shm_can_resume(&adapter->shm))
		progress_wake_helper(adapter);
}

COLD static void take_over(struct adapter *adapter)
{
	atomic_store_explicit(&adapter->driving.program_polls, true, memory_order_relaxed);
	shm_set_attention(&adapter->shm, ATTENTION_POLLING);
	progress_wake_helper(adapter);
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
	if (adapter_drive(adapter) || satisfied) {
		driving->idle_polls = 0;
		return false;
	}

	uint32_t idle = ++driving->idle_polls;

	if (idle % IDLE_POLLS_PER_NUDGE == 0)
		shm_nudge(&adapter->shm);
	return idle >= IDLE_POLLS_BEFORE_YIELDING && idle % IDLE_POLLS_PER_YIELD == 0;
}

void adapter_expect_sleep(struct adapter *adapter)
{
	bool was_polling = program_polls(adapter);

	stop_polling(adapter);
	if (was_polling)
		hand_over(adapter);
}

static void stop_sleeping(struct adapter_sleep *sleep)
{
	if (sleep->drives) {
		sleep->adapter->driving.sleepers--;
		hand_over(sleep->adapter);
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

int adapter_sleep(struct adapter_sleep *sleep)
{
	struct adapter *adapter = sleep->adapter;
	int error = 0;

	if (sleep->drives) {
		adapter->driving.sleepers++;
		stop_polling(adapter);
	}
	while (!error && !sleep->is_over(sleep)) {
		uint32_t rung = atomic_load(&adapter->shm.bell->rung);

		if (sleep->drives)
			hand_over(adapter);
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
	/* A helper that ticks will see the deadline in time. */
	if (!program_polls(adapter) || delay_ns < TICK_NS)
		progress_wake_helper(adapter);
}

void progress_stop_timer(struct hca *hca, struct timer *timer)
{
	timer_stop(&adapter_of(hca)->timers, timer);
}

/* Drives until nothing moves, or until the program takes over. */
static void drive_until_quiet(struct adapter *adapter)
{
	uint32_t one_sided = adapter->shm.one_sided_taken;
	uint64_t linger_until = 0;

	for (;;) {
		bool moved = adapter_drive(adapter);
		uint64_t now = os_now_ns();

		if (one_sided != adapter->shm.one_sided_taken || (moved && linger_until))
			linger_until = now + LINGER_NS;
		one_sided = adapter->shm.one_sided_taken;
		timer_queue_run(&adapter->timers, now);
		if (program_polls(adapter) || (!moved && now >= linger_until))
			return;
		lock_release(&adapter->lock);
		os_cpu_relax();
		lock_acquire(&adapter->lock);
	}
}

static void take_turn(struct adapter *adapter, bool daemon_spoke, bool program_stopped)
{
	struct driving *driving = &adapter->driving;

	adapter_enter(adapter);
	driving->helper_busy = true;
	if (program_stopped)
		stop_polling(adapter);
	if (shm_attention(&adapter->shm) != ATTENTION_POLLING)
		shm_set_attention(&adapter->shm, ATTENTION_POLLING);
	if (daemon_spoke)
		routes_follow_daemon(adapter);
	shm_reap(&adapter->shm);
	drive_until_quiet(adapter);
	hca_send_owed_acks(&adapter->hca);
	atomic_store(&driving->next_deadline_ns, timer_queue_deadline(&adapter->timers));
	driving->helper_busy = false;
	hand_over(adapter);
	adapter_leave(adapter);
}

enum { DOORBELL, NOTICES, WATCHED_COUNT };

/* Returns whether a descriptor is ready. */
static bool rest(struct pollfd watched[WATCHED_COUNT], uint64_t deadline)
{
	uint64_t now = os_now_ns();
	struct timespec timeout = os_timespec(deadline > now ? deadline - now : 0);

	watched[DOORBELL].revents = watched[NOTICES].revents = 0;
	if (ppoll(watched, WATCHED_COUNT, deadline == TIME_NEVER ? NULL : &timeout, NULL) <= 0)
		return false;
	/* The program has closed it, and the number may come to mean something else. */
	if (watched[DOORBELL].revents & POLLNVAL)
		watched[DOORBELL].fd = -1;
	if (watched[DOORBELL].revents)
		os_eventfd_clear(watched[DOORBELL].fd);
	return true;
}

/* A tick on which the program has polled takes no lock, which the program is likely to hold. */
static void *help(void *argument)
{
	struct adapter *adapter = argument;
	struct pollfd watched[WATCHED_COUNT] = {
		[DOORBELL] = { .fd = adapter->shm.doorbell, .events = POLLIN },
		[NOTICES] = { .fd = adapter->daemon.notice_fd, .events = POLLIN },
	};
	uint64_t tick = TIME_NEVER;
	uint32_t polls = 0;

	prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
	shm_port_come_alive(&adapter->shm);
	atomic_store(&adapter->driving.helper_started, 1);
	futex_wake(&adapter->driving.helper_started, 1, FUTEX_EVERYONE);
	for (;;) {
		uint64_t deadline = atomic_load(&adapter->driving.next_deadline_ns);
		bool called = rest(watched, MIN_OF(tick, deadline));
		uint64_t now = os_now_ns();
		bool program_stopped = now >= tick && polls == polls_so_far(adapter);

		if (called || program_stopped || now >= deadline)
			take_turn(adapter, watched[NOTICES].revents, program_stopped);
		if (adapter->lost)
			watched[NOTICES].fd = -1;
		if (!program_polls(adapter)) {
			tick = TIME_NEVER;
		} else if (now >= tick || tick == TIME_NEVER) {
			tick = os_now_ns() + TICK_NS;
			polls = polls_so_far(adapter);
		}
	}
	return NULL;
}

int progress_start_helper(struct adapter *adapter)
{
	pthread_t thread;

	atomic_store(&adapter->driving.next_deadline_ns, TIME_NEVER);

	int error = os_start_thread(&thread, "nohca", help, adapter);

	if (error)
		return error;
	pthread_detach(thread);
	/* Peers place data only in a process that has come alive, which may be stopped later. */
	while (!atomic_load(&adapter->driving.helper_started))
		futex_nap(&adapter->driving.helper_started, 0, NS_PER_S);
	return 0;
}
