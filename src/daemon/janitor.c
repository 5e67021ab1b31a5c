#include "daemon/janitor.h"

#include <stdio.h>

#include "base/os.h"
#include "control/folder.h"
#include "control/place.h"
#include "daemon/loop.h"

/* Folders wait under these names, from number `removed` up to `handed`. */
#define WASTE_FORMAT "waste-%u"
#define LOOK_AGAIN_NS (5 * NS_PER_MS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned handed, removed;
static pthread_t thread;
static bool is_joinable;

/* Ends when it has caught up. */
static void *remove_waste(void *unused)
{
	char name[PLACE_ENTRY_SIZE];
	bool more = true;

	while (more) {
		snprintf(name, sizeof name, WASTE_FORMAT, removed);
		folder_remove(name);
		pthread_mutex_lock(&lock);
		more = ++removed != handed;
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

static void wake(struct timer *timer)
{
	(void)timer;
}

static struct timer look_again = { .expire = wake };

bool janitor_keeps_daemon(void)
{
	bool is_busy;

	pthread_mutex_lock(&lock);
	is_busy = handed != removed;
	pthread_mutex_unlock(&lock);
	if (is_busy)
		timer_start(&loop_timers, &look_again, os_now_ns() + LOOK_AGAIN_NS);
	return is_busy;
}

void janitor_finish(void)
{
	timer_stop(&loop_timers, &look_again);
	if (is_joinable)
		pthread_join(thread, NULL);
	is_joinable = false;
}

void janitor_remove(const char *path)
{
	char name[PLACE_ENTRY_SIZE];
	bool is_idle;

	snprintf(name, sizeof name, WASTE_FORMAT, handed);
	if (rename(path, name) < 0) {
		folder_remove(path);
		return;
	}
	pthread_mutex_lock(&lock);
	is_idle = handed++ == removed;
	pthread_mutex_unlock(&lock);
	if (!is_idle)
		return;
	janitor_finish();
	is_joinable = os_start_thread(&thread, "janitor", remove_waste, NULL) == 0;
	if (!is_joinable)
		remove_waste(NULL);
}
