#include <unistd.h>

#include "base/os.h"
#include "preload/check/check.h"

#define PERIOD_NS (200 * NS_PER_MS)

static void *watch(void *unused)
{
	const struct timespec period = os_timespec(PERIOD_NS);

	(void)unused;
	for (;;) {
		nanosleep(&period, NULL);
		lifetimes_look(os_now_ns());
		connections_look(os_now_ns());
		regions_look();
	}
	return NULL;
}

void watchdog_start(void)
{
	/* A forked child needs one of its own. */
	static _Atomic pid_t watched;
	pthread_t thread;

	if (atomic_exchange(&watched, getpid()) != getpid() &&
	    os_start_thread(&thread, "nohca-check", watch, NULL) == 0)
		pthread_detach(thread);
}
