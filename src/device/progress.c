/*
 * Who drives an adapter. At any time it is one of these, and peers are told which:
 *
 *   - The program, while it polls. It gives no notice when it stops, so the helper thread looks in
 *     once a tick, and takes over after a tick with no poll, or at once when a CQ is armed.
 *   - A thread that sleeps for a completion event, woken by peers through the bell.
 *   - Otherwise the helper, woken by peers through the doorbell.
 *
 * Whoever was woken tells peers again before it rests, since each calls only once. The helper also
 * watches the network and runs the timers unless the program polls, and follows the daemon. With no
 * timer and no polling it never wakes.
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
	POLLS_PER_CHORES = 128,
	IDLE_POLLS_BEFORE_YIELDING = 2048,
	/* A poll that asks the socket takes about as long as this many that do not. */
	SOCKET_POLL_WEIGHT = 16,
	/* Wake-ups for which the helper watches the socket in vain before it leaves it to the
	   program. */
	SOCKET_WATCHES = 64,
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
	/* The helper is to watch the socket again. */
	bool tell_helper = program_polls(adapter) && udp_port_is_open(&adapter->udp) &&
			   !adapter->driving.helper_busy;

	atomic_store(&adapter->driving.program_polls, false);
	adapter->driving.polls_in_a_row = 0;
	if (tell_helper)
		progress_wake_helper(adapter);
}

static bool drive_shared_memory(struct adapter *adapter)
{
	if (!list_is_empty(&adapter->hca.owing_acks))
		hca_send_owed_acks(&adapter->hca);
	return shm_progress(&adapter->shm);
}

static bool drive_network(struct adapter *adapter)
{
	udp_port_flush(&adapter->udp);
	return udp_port_is_open(&adapter->udp) && udp_progress(&adapter->udp);
}

bool adapter_drive(struct adapter *adapter)
{
	bool moved = drive_shared_memory(adapter);

	return drive_network(adapter) || moved;
}

static void run_timers(struct adapter *adapter, uint64_t now)
{
	timer_queue_run(&adapter->timers, now);
	atomic_store_explicit(&adapter->driving.next_deadline_ns,
			      timer_queue_deadline(&adapter->timers), memory_order_relaxed);
}

/* Tells peers whom to call from now on, and deals with what they sent before they knew. */
static void hand_over(struct adapter *adapter)
{
	const struct driving *driving = &adapter->driving;

	if (program_polls(adapter) || driving->helper_busy)
		return;
	shm_set_attention(&adapter->shm, driving->sleepers ? ATTENTION_SLEEPER : ATTENTION_HELPER);
	if (drive_shared_memory(adapter) && shm_has_arrivals(&adapter->shm))
		progress_wake_helper(adapter);
}

void adapter_leave_unattended(struct adapter *adapter)
{
	hca_send_owed_acks(&adapter->hca);
	if (shm_can_resume(&adapter->shm) ||
	    (udp_port_is_open(&adapter->udp) && udp_can_resume(&adapter->udp)))
		progress_wake_helper(adapter);
}

COLD static void take_over(struct adapter *adapter)
{
	atomic_store_explicit(&adapter->driving.program_polls, true, memory_order_relaxed);
	shm_set_attention(&adapter->shm, ATTENTION_POLLING);
	progress_wake_helper(adapter);
}

static __attribute__((noinline)) void do_chores(struct adapter *adapter, bool asked_socket)
{
	adapter->driving.polls_since_chores = 0;
	shm_nudge(&adapter->shm);
	if (!asked_socket && drive_network(adapter))
		adapter->driving.idle_polls = 0;
	if (program_polls(adapter) && adapter->timers.count)
		run_timers(adapter, os_now_ns());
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

	/* With no peer on the wire, only a datagram can come from there, and it can wait a little.
	 */
	bool wired = adapter->udp.links;
	bool moved = wired ? adapter_drive(adapter) : drive_shared_memory(adapter);
	uint32_t weight = wired ? SOCKET_POLL_WEIGHT : 1;

	driving->idle_polls = moved || satisfied ? 0
						 : MIN_OF(driving->idle_polls + weight,
							  IDLE_POLLS_BEFORE_YIELDING);
	driving->polls_since_chores += weight;
	/* A completion that has just come is not kept waiting, unless the chores are long overdue.
	 */
	if (driving->polls_since_chores < (moved ? 8 : 1) * POLLS_PER_CHORES)
		return false;
	do_chores(adapter, wired);
	return driving->idle_polls == IDLE_POLLS_BEFORE_YIELDING;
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
	/* A program that polls runs the timers itself. */
	if (!program_polls(adapter))
		progress_wake_helper(adapter);
}

void progress_stop_timer(struct hca *hca, struct timer *timer)
{
	timer_stop(&adapter_of(hca)->timers, timer);
}

static uint32_t one_sided_taken(const struct adapter *adapter)
{
	return adapter->shm.one_sided_taken + adapter->udp.one_sided_taken;
}

/* Drives until nothing moves, or until the program takes over. */
static void drive_until_quiet(struct adapter *adapter)
{
	uint32_t one_sided = one_sided_taken(adapter);
	uint64_t linger_until = 0;

	for (;;) {
		bool moved = adapter_drive(adapter);
		uint64_t now = os_now_ns();

		if (one_sided != one_sided_taken(adapter) || (moved && linger_until))
			linger_until = now + LINGER_NS;
		one_sided = one_sided_taken(adapter);
		run_timers(adapter, now);
		if (program_polls(adapter) || (!moved && now >= linger_until))
			return;
		adapter_leave(adapter);
		os_cpu_relax();
		adapter_enter(adapter);
	}
}

/* Returns whether it served one-sided requests from the network. */
static bool take_turn(struct adapter *adapter, bool daemon_spoke, bool program_stopped)
{
	struct driving *driving = &adapter->driving;

	adapter_enter(adapter);
	uint32_t one_sided = adapter->udp.one_sided_taken;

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

	bool served = one_sided != adapter->udp.one_sided_taken;

	adapter_leave(adapter);
	return served;
}

enum { DOORBELL, NOTICES, SOCKET, WATCHED_COUNT };

/* Returns whether a descriptor is ready. */
static bool rest(struct pollfd watched[WATCHED_COUNT], uint64_t deadline)
{
	uint64_t now = os_now_ns();
	struct timespec timeout = os_timespec(deadline > now ? deadline - now : 0);

	for (int i = 0; i < WATCHED_COUNT; i++)
		watched[i].revents = 0;
	if (ppoll(watched, WATCHED_COUNT, deadline == TIME_NEVER ? NULL : &timeout, NULL) <= 0)
		return false;
	/* The program has closed it, and the number may come to mean something else. */
	if (watched[DOORBELL].revents & POLLNVAL)
		watched[DOORBELL].fd = -1;
	if (watched[DOORBELL].revents)
		os_eventfd_clear(watched[DOORBELL].fd);
	return true;
}

/*
 * A tick on which the program has polled takes no lock, which the program is likely to hold.
 *
 * Nobody can nudge us from another host. So once the helper has had to serve one-sided requests
 * from there, it goes on watching the socket for a while even if the program polls.
 */
static void *help(void *argument)
{
	struct adapter *adapter = argument;
	struct pollfd watched[WATCHED_COUNT] = {
		[DOORBELL] = { .fd = adapter->shm.doorbell, .events = POLLIN },
		[NOTICES] = { .fd = adapter->daemon.notice_fd, .events = POLLIN },
		[SOCKET] = { .events = POLLIN },
	};
	int socket = udp_port_is_open(&adapter->udp) ? adapter->udp.fd : -1;
	uint64_t tick = TIME_NEVER;
	uint32_t polls = 0, socket_watches = 0;

	prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
	shm_port_come_alive(&adapter->shm);
	atomic_store(&adapter->driving.helper_started, 1);
	futex_wake(&adapter->driving.helper_started, 1, FUTEX_EVERYONE);
	for (;;) {
		bool ticking = tick != TIME_NEVER;
		uint64_t deadline =
			ticking ? tick : atomic_load(&adapter->driving.next_deadline_ns);

		watched[SOCKET].fd = !ticking || socket_watches ? socket : -1;

		bool called = rest(watched, deadline);
		uint64_t now = os_now_ns();
		bool stopped =
			now >= tick && (polls == polls_so_far(adapter) || !program_polls(adapter));
		bool overdue = now - (ticking ? TICK_NS : 0) >=
			       atomic_load(&adapter->driving.next_deadline_ns);

		socket_watches -= socket_watches > 0;
		if ((called || stopped || overdue) &&
		    take_turn(adapter, watched[NOTICES].revents, stopped))
			socket_watches = SOCKET_WATCHES;
		if (watched[SOCKET].revents & POLLNVAL)
			socket = -1;
		if (adapter->lost)
			watched[NOTICES].fd = socket = -1;
		if (!program_polls(adapter)) {
			tick = TIME_NEVER;
		} else if (now >= tick || !ticking) {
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
