/* An event channel as a descriptor: readiness, waiting, signals, threads, fork and migration. */
#include "kit.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAUSE_US = 1000 };

/* A new id with one event waiting. */
static struct rdma_cm_id *noisy_id(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

	expect_ok(rdma_resolve_addr(id, NULL, address(LOOPBACK, 1), 1));
	assert_true(is_readable(channel, PATIENCE_MS));
	return id;
}

static void it_is_readable_exactly_while_an_event_waits(void **state)
{
	struct rdma_event_channel *channel = new_channel();
	struct epoll_event ready = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0);
	struct rdma_cm_id *ids[3];
	struct rdma_cm_event *event;

	(void)state;
	expect_ok(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	expect_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &ready));
	expect_errno(rdma_get_cm_event(channel, &event), EAGAIN);
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		assert_int_equal(epoll_wait(epoll, &ready, 1, 0), 0);
		ids[i] = noisy_id(channel);
		assert_int_equal(epoll_wait(epoll, &ready, 1, PATIENCE_MS), 1);
	}
	destroy(&ids[0]);
	assert_ptr_equal(expect_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0)->is.id, ids[1]);
	assert_true(is_readable(channel, 0));
	destroy(&ids[2]);
	assert_false(is_readable(channel, 0));
	expect_errno(rdma_get_cm_event(channel, &event), EAGAIN);
	destroy(&ids[1]);
	close(epoll);
	rdma_destroy_event_channel(channel);
}

/* A thread in rdma_get_cm_event(). */
struct waiter {
	struct rdma_event_channel *channel;
	pthread_t thread;
	atomic_int tid;
	struct rdma_cm_event *event;
	int error;
};

static void *wait_once(void *argument)
{
	struct waiter *waiter = argument;

	waiter->tid = gettid();
	waiter->error = rdma_get_cm_event(waiter->channel, &waiter->event) ? errno : 0;
	return NULL;
}

static void await_sleep(const struct waiter *waiter)
{
	char path[64], state = 0;

	for (; state != 'S'; usleep(PAUSE_US)) {
		if (!waiter->tid)
			continue;
		snprintf(path, sizeof path, "/proc/self/task/%d/stat", waiter->tid);

		FILE *file = fopen(path, "r");

		assert_non_null(file);
		assert_int_equal(fscanf(file, "%*s %*s %c", &state), 1);
		fclose(file);
	}
}

static void start_waiter(struct waiter *waiter, struct rdma_event_channel *channel)
{
	*waiter = (struct waiter){ .channel = channel };
	assert_int_equal(pthread_create(&waiter->thread, NULL, wait_once, waiter), 0);
	await_sleep(waiter);
}

/* Ends the wait with a new event, which must be the first that the waiter sees. */
static void release_waiter(struct waiter *waiter)
{
	struct rdma_cm_id *id = new_id(waiter->channel, RDMA_PS_TCP);

	expect_ok(rdma_resolve_addr(id, NULL, address(LOOPBACK, 1), 1));
	assert_int_equal(pthread_join(waiter->thread, NULL), 0);
	assert_int_equal(waiter->error, 0);
	assert_ptr_equal(waiter->event->id, id);
	expect_ok(rdma_ack_cm_event(waiter->event));
	destroy(&id);
}

static atomic_int signals_seen;

static void count_signal(int number)
{
	(void)number;
	signals_seen++;
}

static void a_signal_interrupts_the_wait_unless_it_restarts_calls(void **state)
{
	struct sigaction action = { .sa_handler = count_signal, .sa_flags = SA_RESTART };
	struct waiter waiter;

	(void)state;
	expect_ok(sigaction(SIGUSR1, &action, NULL));
	start_waiter(&waiter, new_channel());
	assert_int_equal(pthread_kill(waiter.thread, SIGUSR1), 0);
	while (!signals_seen)
		usleep(PAUSE_US);
	release_waiter(&waiter);

	action.sa_flags = 0;
	expect_ok(sigaction(SIGUSR1, &action, NULL));
	start_waiter(&waiter, waiter.channel);
	for (; pthread_tryjoin_np(waiter.thread, NULL); usleep(PAUSE_US))
		pthread_kill(waiter.thread, SIGUSR1);
	assert_int_equal(waiter.error, EINTR);
	rdma_destroy_event_channel(waiter.channel);
}

static void a_waiting_thread_can_be_cancelled(void **state)
{
	struct waiter waiter;
	void *result;

	(void)state;
	start_waiter(&waiter, new_channel());
	assert_int_equal(pthread_cancel(waiter.thread), 0);
	assert_int_equal(pthread_join(waiter.thread, &result), 0);
	assert_ptr_equal(result, PTHREAD_CANCELED);
	start_waiter(&waiter, waiter.channel);
	release_waiter(&waiter);
	rdma_destroy_event_channel(waiter.channel);
}

static void no_event_follows_a_destroy(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);
	struct waiter waiter;

	(void)state;
	start_waiter(&waiter, pair.client_channel);
	destroy(&pair.client);
	expect_event(pair.server_channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_ok(rdma_disconnect(pair.server));
	await_rest();
	release_waiter(&waiter);
	pair_close(&pair);
}

/* An id's context is a flag that is set once it has been destroyed. The last id has none. */
static void *consume(void *channel)
{
	struct rdma_cm_event *event;
	uintptr_t late = 0;

	for (bool more = true; more && rdma_get_cm_event(channel, &event) == 0;) {
		atomic_bool *destroyed = event->id->context;

		more = destroyed;
		late += destroyed && *destroyed;
		rdma_ack_cm_event(event);
	}
	return (void *)late;
}

/* A count of events that is too high hangs a destroy, and one too low lets it return early. */
static void destroys_race_with_a_reader(void **state)
{
	static atomic_bool destroyed[3000];
	struct rdma_event_channel *channel = new_channel(), *setup = new_channel();
	pthread_t reader;
	void *late;

	(void)state;
	assert_int_equal(pthread_create(&reader, NULL, consume, channel), 0);
	for (size_t i = 0; i < ARRAY_SIZE(destroyed); i++) {
		struct rdma_cm_id *id = new_client(setup, RDMA_PS_TCP, LOOPBACK, 1);

		id->context = &destroyed[i];
		expect_ok(rdma_migrate_id(id, channel));
		expect_ok(rdma_connect(id, fresh_param()));
		for (size_t turn = 0; turn < i % 64; turn++)
			sched_yield();
		destroy(&id);
		destroyed[i] = true;
	}

	struct rdma_cm_id *last = new_id(channel, RDMA_PS_TCP);

	expect_ok(rdma_resolve_addr(last, NULL, address(LOOPBACK, 1), 1));
	assert_int_equal(pthread_join(reader, &late), 0);
	assert_null(late);
	destroy(&last);
	rdma_destroy_event_channel(channel);
	rdma_destroy_event_channel(setup);
}

static void unread_events_migrate_with_their_id(void **state)
{
	struct pair pair = pair_open(LOOPBACK);
	struct rdma_event_channel *old = pair.server_channel;

	(void)state;
	expect_ok(rdma_connect(pair.client, NULL));
	assert_true(is_readable(old, PATIENCE_MS));
	pair.server_channel = new_channel();
	expect_ok(rdma_migrate_id(pair.listener, pair.server_channel));
	assert_false(is_readable(old, 0));
	rdma_destroy_event_channel(old);
	pair.server = expect_request(pair.server_channel);
	pair_accept(&pair);
	pair_establish(&pair);
	hang_up(pair.client, pair.server);
	pair_close(&pair);
}

static void closing_the_last_copy_destroys_the_ids(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);
	int copy = dup(pair.client_channel->fd);

	(void)state;
	expect_ok(close(pair.client_channel->fd));
	pair.client_channel->fd = copy;
	expect_silence(pair.server_channel);
	expect_ok(close(copy));
	expect_event(pair.server_channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	/* librdmacm cannot free an id without its channel. */
	static struct pair abandoned;

	abandoned = pair;
	destroy(&abandoned.server);
	destroy(&abandoned.listener);
}

static void a_forked_child_leaves_its_parent_alone(void **state)
{
	struct pair pair = pair_connected(LOOPBACK);
	struct rdma_cm_id *id = noisy_id(pair.client_channel);
	struct rdma_cm_event *event;
	int status;

	(void)state;
	if (fork() == 0) {
		bool refused =
			rdma_get_cm_event(pair.client_channel, &event) < 0 && errno == EACCES;

		rdma_destroy_event_channel(pair.client_channel);
		_exit(!refused);
	}
	expect_ok(wait(&status));
	assert_int_equal(status, 0);
	expect_silence(pair.server_channel);
	expect_event(pair.client_channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	destroy(&id);
	hang_up(pair.client, pair.server);
	pair_close(&pair);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_is_readable_exactly_while_an_event_waits),
		cmocka_unit_test(a_signal_interrupts_the_wait_unless_it_restarts_calls),
		cmocka_unit_test(a_waiting_thread_can_be_cancelled),
		cmocka_unit_test(no_event_follows_a_destroy),
		cmocka_unit_test(destroys_race_with_a_reader),
		cmocka_unit_test(unread_events_migrate_with_their_id),
		cmocka_unit_test(closing_the_last_copy_destroys_the_ids),
		cmocka_unit_test(a_forked_child_leaves_its_parent_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
