/*
 * An adapter's helper thread. It follows the daemon, and unless the program polls it also takes
 * trains, watches the network and runs the timers. With no timer and no polling it never wakes.
 */
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "device/adapter_internal.h"
#include "device/own_loop.h"

#define TICK_NS NS_PER_MS
/* About what waking the helper costs, which a peer that keeps asking is spared. */
#define LINGER_NS (40 * NS_PER_US)
#define TIMER_SLACK_NS (5 * NS_PER_US)

/* After this many wake-ups in vain, the socket is left to a program that polls. */
enum { SOCKET_WATCHES = 64 };

/* The values of helper_started. */
enum { HELPER_WORKS = 1, HELPER_DISMISSED, HELPER_RESTS };

static uint32_t one_sided_taken(const struct adapter *adapter)
{
	return adapter->shm.one_sided_taken + network_one_sided_taken(adapter);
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
		progress_run_timers(adapter, now);
		if (program_polls(adapter) || (!moved && now >= linger_until))
			return;
		adapter_leave(adapter);
		os_cpu_relax();
		adapter_enter(adapter);
	}
}

void adapter_begin_turn(struct adapter *adapter, bool daemon_spoke)
{
	adapter->driving.helper_busy = true;
	if (shm_attention(&adapter->shm) != ATTENTION_POLLING)
		shm_set_attention(&adapter->shm, ATTENTION_POLLING);
	if (daemon_spoke)
		routes_follow_daemon(adapter);
	shm_reap(&adapter->shm);
	if (adapter->owes_review)
		routes_review(adapter);
}

void adapter_end_turn(struct adapter *adapter)
{
	hca_send_owed_acks(&adapter->hca);
	atomic_store(&adapter->driving.next_deadline_ns, timer_queue_deadline(&adapter->timers));
	adapter->driving.helper_busy = false;
	progress_hand_over(adapter);
}

/* Returns whether it served one-sided requests from the network. `groups` is to be watched. */
static bool take_turn(struct adapter *adapter, bool daemon_spoke, bool program_stopped, int *groups)
{
	adapter_enter(adapter);
	uint32_t one_sided = network_one_sided_taken(adapter);

	adapter->driving.helper_busy = true;
	if (program_stopped)
		progress_stop_polling(adapter);
	adapter_begin_turn(adapter, daemon_spoke);
	*groups = udp_groups_take(&adapter->udp);
	drive_until_quiet(adapter);
	adapter_end_turn(adapter);

	bool served = one_sided != network_one_sided_taken(adapter);

	adapter_leave(adapter);
	return served;
}

enum { DOORBELL, NOTICES, SOCKET, GROUPS, WATCHED_COUNT };

/* Returns whether a descriptor is ready. */
static bool rest(struct pollfd watched[WATCHED_COUNT], uint64_t deadline)
{
	uint64_t now = os_now_ns();
	struct timespec timeout = os_timespec(deadline > now ? deadline - now : 0);

	for (int i = 0; i < WATCHED_COUNT; i++)
		watched[i].revents = 0;

	int ready = ppoll(watched, WATCHED_COUNT, deadline == TIME_NEVER ? NULL : &timeout, NULL);

	/* The program has lowered RLIMIT_NOFILE below their number, as sandboxes do. */
	if (ready < 0 && errno == EINVAL) {
		nanosleep(&(struct timespec){ .tv_nsec = TICK_NS }, NULL);
		watched[NOTICES].revents = watched[NOTICES].fd >= 0 ? POLLIN : 0;
		return true;
	}
	if (ready <= 0)
		return false;
	/* The program has closed it, and the number may come to mean something else. */
	if (watched[DOORBELL].revents & POLLNVAL)
		watched[DOORBELL].fd = -1;
	if (watched[DOORBELL].revents)
		os_eventfd_clear(watched[DOORBELL].fd);
	return true;
}

static void announce(struct adapter *adapter, uint32_t state)
{
	atomic_store(&adapter->driving.helper_started, state);
	futex_wake(&adapter->driving.helper_started, 1, FUTEX_EVERYONE);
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
		[GROUPS] = { .fd = -1, .events = POLLIN },
	};
	int socket = network_fd(adapter);
	uint64_t tick = TIME_NEVER;
	uint32_t polls = 0, socket_watches = 0;

	prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
	shm_port_come_alive(&adapter->shm);
	announce(adapter, HELPER_WORKS);
	while (atomic_load(&adapter->driving.helper_started) == HELPER_WORKS) {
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
		    take_turn(adapter, watched[NOTICES].revents, stopped, &watched[GROUPS].fd))
			socket_watches = SOCKET_WATCHES;
		if (watched[SOCKET].revents & POLLNVAL)
			socket = -1;
		if (watched[GROUPS].revents & POLLNVAL)
			watched[GROUPS].fd = -1;
		if (adapter->lost)
			watched[NOTICES].fd = socket = -1;
		if (!program_polls(adapter)) {
			tick = TIME_NEVER;
		} else if (now >= tick || !ticking) {
			tick = os_now_ns() + TICK_NS;
			polls = polls_so_far(adapter);
		}
	}
	announce(adapter, HELPER_RESTS);
	/* Peers take the end of this thread for the end of the process. */
	for (;;)
		pause();
	return NULL;
}

int helper_start(struct adapter *adapter)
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

void adapter_dismiss_helper(struct adapter *adapter)
{
	atomic_store(&adapter->driving.helper_started, HELPER_DISMISSED);
	helper_wake(adapter);
	while (atomic_load(&adapter->driving.helper_started) == HELPER_DISMISSED)
		futex_nap(&adapter->driving.helper_started, HELPER_DISMISSED, NS_PER_S);
}
