#include "preload/verbs/event_queue.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"
#include "base/own_fd.h"

struct queued_event {
	struct event event;
	struct event_queue *queue;
	struct list in_queue, in_source;
};

struct taker {
	struct adapter_sleep sleep;
	struct event_queue *queue;
	struct ref hold;
};

int event_queue_init(struct event_queue *queue, struct adapter *adapter, struct object *owner,
		     bool drives)
{
	*queue = (struct event_queue){ .adapter = adapter, .owner = owner, .drives = drives };
	list_init(&queue->events);
	queue->own_fd = queue->fd = eventfd(0, EFD_CLOEXEC);
	return queue->fd < 0 ? -errno : 0;
}

void event_queue_keep_copy(struct event_queue *queue)
{
	int copy = (int)syscall(SYS_fcntl, queue->fd, F_DUPFD_CLOEXEC, 0);

	if (copy >= 0)
		queue->own_fd = own_fd_adopt(copy);
}

static uint32_t wake_bit(const struct event_queue *queue)
{
	return adapter_wake_bit(queue->owner->number);
}

/* `again` makes a new edge, for those who use EPOLLET. */
static void update_descriptor(struct event_queue *queue, bool again)
{
	bool readable = !list_is_empty(&queue->events) && !queue->takers;

	if (queue->adapter->inherited)
		return;
	if (readable && (again || !queue->readable))
		os_eventfd_raise(queue->own_fd);
	else if (!readable && queue->readable)
		os_eventfd_clear(queue->own_fd);
	queue->readable = readable;
}

static void discard(struct queued_event *queued)
{
	list_remove(&queued->in_queue);
	list_remove(&queued->in_source);
	free(queued);
}

void event_queue_close(struct event_queue *queue)
{
	list_for_each_safe(queued, &queue->events, struct queued_event, in_queue)
		discard(queued);
	if (queue->own_fd != queue->fd)
		os_close(queue->own_fd);
	os_close(queue->fd);
	queue->own_fd = queue->fd = -1;
}

void event_queue_push(struct event_queue *queue, struct event event)
{
	struct queued_event *queued = malloc(sizeof *queued);

	if (!queued)
		return;
	queued->event = event;
	queued->queue = queue;
	list_append(&queue->events, &queued->in_queue);
	list_init(&queued->in_source);
	if (event.source)
		list_append(&event.source->queued, &queued->in_source);
	if (queue->asleep)
		adapter_wake(queue->adapter, wake_bit(queue));
	update_descriptor(queue, true);
}

static bool has_event(struct adapter_sleep *sleep)
{
	return !list_is_empty(&container_of(sleep, struct taker, sleep)->queue->events);
}

static void stop_taking(struct adapter_sleep *sleep)
{
	struct taker *taker = container_of(sleep, struct taker, sleep);

	taker->queue->takers--;
	update_descriptor(taker->queue, false);
	object_release(&taker->hold);
}

static struct event deliver(struct event_queue *queue)
{
	struct queued_event *queued = list_first(&queue->events, struct queued_event, in_queue);
	struct event event = queued->event;

	discard(queued);
	if (event.source && event.source->unacknowledged++ == 0)
		object_hold(&event.source->hold, event.source->object, NULL,
			    "unacknowledged event");
	return event;
}

int event_queue_take(struct event_queue *queue, struct event *event)
{
	struct taker taker = { .queue = queue,
			       .sleep = { .adapter = queue->adapter,
					  .bit = wake_bit(queue),
					  .drives = queue->drives,
					  .asleep = &queue->asleep,
					  .is_over = has_event,
					  .cancelled = stop_taking } };
	int error = 0;

	object_hold(&taker.hold, queue->owner, NULL, "waiting thread");
	queue->takers++;
	if (!has_event(&taker.sleep))
		adapter_drive(queue->adapter);
	if (!has_event(&taker.sleep))
		error = fcntl(queue->own_fd, F_GETFL) & O_NONBLOCK ? -EAGAIN
								   : adapter_sleep(&taker.sleep);
	if (!error)
		*event = deliver(queue);
	stop_taking(&taker.sleep);
	return error;
}

void event_source_init(struct event_source *source, struct object *object)
{
	*source = (struct event_source){ .object = object };
	list_init(&source->queued);
}

void event_source_acknowledge(struct event_source *source, uint32_t count)
{
	if (count < source->unacknowledged) {
		source->unacknowledged -= count;
		return;
	}

	bool awaited = source->hold.target && source->object->dying;

	source->unacknowledged = 0;
	object_release(&source->hold);
	if (awaited)
		futex_wake(&source->unacknowledged, 1, FUTEX_EVERYONE);
}

void event_source_withdraw(struct event_source *source)
{
	list_for_each_safe(queued, &source->queued, struct queued_event, in_source) {
		struct event_queue *queue = queued->queue;

		discard(queued);
		update_descriptor(queue, false);
	}
}

void event_source_wait(struct event_source *source, struct adapter *adapter)
{
	uint32_t count;

	while ((count = source->unacknowledged)) {
		adapter_report_dying(adapter);
		adapter_leave(adapter);
		futex_nap(&source->unacknowledged, count, UINT32_MAX * NS_PER_MS);
		adapter_enter(adapter);
		adapter_report_dying(adapter);
	}
}
