#include "daemon/loop.h"

#include <errno.h>
#include <limits.h>

#include "base/os.h"

enum { BATCH = 64 };

struct timer_queue loop_timers;

static int epoll_fd = -1;
static struct epoll_event batch[BATCH];
static int batch_size;

int loop_init(void)
{
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return epoll_fd < 0 ? -errno : 0;
}

void loop_finish(void)
{
	os_close(epoll_fd);
	epoll_fd = -1;
}

static int control(int operation, struct watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	return epoll_ctl(epoll_fd, operation, watch->fd, &event) < 0 ? -errno : 0;
}

int loop_watch(struct watch *watch, uint32_t events)
{
	return control(EPOLL_CTL_ADD, watch, events);
}

void loop_change(struct watch *watch, uint32_t events)
{
	control(EPOLL_CTL_MOD, watch, events);
}

void loop_unwatch(struct watch *watch)
{
	control(EPOLL_CTL_DEL, watch, 0);
	for (int i = 0; i < batch_size; i++)
		if (batch[i].data.ptr == watch)
			batch[i].data.ptr = NULL;
}

/* Rounds up, so that a timer is due when we wake for it. */
static int timeout_ms(void)
{
	uint64_t deadline_ns = timer_queue_deadline(&loop_timers);
	uint64_t now_ns;

	if (deadline_ns == TIME_NEVER)
		return -1;
	now_ns = os_now_ns();
	if (deadline_ns <= now_ns)
		return 0;
	return (int)MIN_OF((deadline_ns - now_ns - 1) / NS_PER_MS + 1, INT_MAX);
}

void loop_turn(void)
{
	batch_size = epoll_wait(epoll_fd, batch, BATCH, timeout_ms());
	for (int i = 0; i < batch_size; i++) {
		struct watch *watch = batch[i].data.ptr;

		if (watch)
			watch->ready(watch, batch[i].events);
	}
	batch_size = 0;
	timer_queue_run(&loop_timers, os_now_ns());
}
