/*
 * Event channels. The descriptor is an eventfd, which is added to with each event, so that
 * edge-triggered epoll wakes each time, and emptied with the last. A thread that waits sleeps on a
 * semaphore instead: that leaves the descriptor alone, and takes signals and cancellation just as
 * read() does.
 *
 * System calls are made directly, since libc's are cancellation points and some are hooked.
 */
#include "device/cm_records.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"
#include "base/own_fd.h"

static struct list channels = { &channels, &channels };

static void wake_sleepers(struct cm_channel *channel)
{
	for (; channel->sleepers; channel->sleepers--)
		sem_post(&channel->wake);
}

static void enqueue(struct cm_channel *channel, struct cm_pending *pending)
{
	list_append(&channel->events, &pending->in_channel);
	os_eventfd_raise(channel->fd);
	wake_sleepers(channel);
}

static void dequeue(struct cm_pending *pending)
{
	const struct cm_channel *channel = pending->record->channel;

	list_remove(&pending->in_channel);
	if (list_is_empty(&channel->events) && !channel->inherited)
		os_eventfd_clear(channel->fd);
}

struct cm_pending *cm_pending_new(struct cm_record *record, const struct cm_event *event)
{
	struct cm_pending *pending = malloc(sizeof *pending);

	if (!pending)
		return NULL;
	*pending = (struct cm_pending){ .record = record, .event = *event };
	list_append(&record->events, &pending->in_record);
	enqueue(record->channel, pending);
	return pending;
}

void cm_pending_free(struct cm_pending *pending)
{
	dequeue(pending);
	list_remove(&pending->in_record);
	free(pending);
}

void cm_pending_move(struct cm_pending *pending, struct cm_channel *to)
{
	dequeue(pending);
	enqueue(to, pending);
}

/* Gives the program's descriptor, and sets `*ours`. */
static int open_descriptors(int flags, int *ours)
{
	int fd = eventfd(0, (flags & O_CLOEXEC ? EFD_CLOEXEC : 0) |
				    (flags & O_NONBLOCK ? EFD_NONBLOCK : 0));

	*ours = fd < 0 ? fd : (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	*ours = own_fd_adopt(*ours);
	if (*ours >= 0)
		return fd;

	int error = -errno;

	control_close_fd(&fd);
	return error;
}

static void free_channel(struct object *object)
{
	struct cm_channel *channel = container_of(object, struct cm_channel, object);

	list_remove(&channel->in_process);
	control_close_fd(&channel->fd);
	sem_destroy(&channel->wake);
	free(channel);
}

static const struct object_type channel_type = { "event channel", free_channel };

int cm_channel_open(int flags, struct cm_channel **opened)
{
	struct cm_channel *channel = calloc(1, sizeof *channel);
	int fd = channel ? open_descriptors(flags, &channel->fd) : -ENOMEM;

	if (fd < 0) {
		free(channel);
		return fd;
	}
	list_init(&channel->events);
	sem_init(&channel->wake, 0, 0);
	cm_session_prepare();
	cm_lock();
	object_init(&channel->object, &channel_type, &cm_objects, (uint32_t)fd);
	list_append(&channels, &channel->in_process);
	cm_unlock();
	*opened = channel;
	return fd;
}

void cm_channel_close(struct cm_channel *channel)
{
	struct ref self = { 0 };

	cm_lock();
	object_hold(&self, &channel->object, NULL, "close");
	object_destroy(&channel->object);
	list_for_each_safe(id, &channel->object.children, struct ref, link)
		cm_session_destroy(cm_record_of(id->holder));
	object_release(&self);
	cm_unlock();
}

static int deliver(struct cm_pending *pending, struct cm_delivery *delivery)
{
	struct cm_record *record = pending->record;
	int error = pending->request ? cm_record_move(pending->request, record->channel) : 0;

	if (error)
		return error;
	*delivery = (struct cm_delivery){ .uid = record->uid,
					  .handle = record->handle,
					  .datagram = record->origin.qp_type == IBV_QPT_UD,
					  .event = pending->event,
					  .argument = pending->argument };
	record->events_taken++;
	if (pending->membership) {
		delivery->uid = pending->membership->uid;
		delivery->handle = pending->membership->handle;
		pending->membership->events_taken++;
	}
	if (pending->request) {
		delivery->handle = pending->request->handle;
		cm_session_post(pending->request, CM_DO_FETCHED);
	}
	cm_pending_free(pending);
	return 0;
}

/* Gives 1 if the caller is to sleep, and then counts it among the sleepers. */
static int try_to_take(struct cm_channel *channel, struct cm_delivery *delivery)
{
	struct cm_pending *pending = list_first(&channel->events, struct cm_pending, in_channel);

	if (channel->inherited)
		return -EACCES;
	if (pending)
		return deliver(pending, delivery);
	if (syscall(SYS_fcntl, channel->fd, F_GETFL) & O_NONBLOCK)
		return -EAGAIN;
	if (cm_session_is_lost())
		return -ENODEV;
	channel->sleepers++;
	return 1;
}

int cm_channel_take(struct cm_channel *channel, struct cm_delivery *delivery)
{
	pthread_testcancel();
	for (;;) {
		cm_lock();

		int status = try_to_take(channel, delivery);

		cm_unlock();
		if (status <= 0)
			return status;
		/* A sleeper that is cancelled stays counted, which costs one idle turn later. */
		if (sem_wait(&channel->wake) < 0)
			break;
	}
	cm_lock();
	if (channel->sleepers)
		channel->sleepers--;
	cm_unlock();
	return -EINTR;
}

void cm_channels_lose_daemon(void)
{
	const struct cm_event removal = { .type = (enum cm_event_type)CM_EVENT_DEVICE_REMOVAL };

	list_for_each(channel, &channels, struct cm_channel, in_process) {
		/* A request has no uid until it is accepted, and finds out by trying that. */
		list_for_each(id, &channel->object.children, struct ref, link) {
			struct cm_record *record = cm_record_of(id->holder);

			cm_record_return(record, -ENODEV);
			if (record->uid)
				cm_pending_new(record, &removal);
		}
		wake_sleepers(channel);
	}
}

void cm_channels_disown(void)
{
	list_for_each(channel, &channels, struct cm_channel, in_process) {
		channel->inherited = true;
		control_close_fd(&channel->fd);
		list_for_each_safe(id, &channel->object.children, struct ref, link)
			cm_record_free(cm_record_of(id->holder));
	}
}
