/* Greeting, bad messages, slow readers, and what keeps a run alive. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/place.h"
#include "daemon/wait.h"
#include "rig.h"

enum { NOTICE = 0x7777, PAST_GRACE_MS = 5000, PORT = 7174 };

static int call(int fd, const struct control_message *request)
{
	static char body[CONTROL_MAX_BODY];

	return rig_call(fd, request, &CONTROL_BUFFER(&body));
}

/* Gives the reading end of a new client's notices. */
static int join_with_notices(void)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	rig_join(RUN(.node = "a").run->id, ends[1]);
	return ends[0];
}

static void another_version_is_told_ours(void **state)
{
	char longer[2 * sizeof(struct core_hello)] = "9.9.9/9";
	struct core_hello hello = { "9.9.9/9", 0 };
	struct core_welcome welcome = { "", 0 };

	(void)state;
	assert_int_equal(rig_call(rig_connect(), &CONTROL_MESSAGE(CORE_HELLO, &hello, ),
				  &CONTROL_BUFFER(&welcome)),
			 -EPROTONOSUPPORT);
	assert_string_equal(welcome.version, CONTROL_VERSION);
	assert_int_equal(call(rig_connect(), &CONTROL_MESSAGE(CORE_HELLO, &longer, )),
			 -EPROTONOSUPPORT);
}

static void a_run_that_is_not_there_is_refused(void **state)
{
	struct core_hello hello = { CONTROL_VERSION, 42 };

	(void)state;
	assert_int_equal(call(rig_connect(), &CONTROL_MESSAGE(CORE_HELLO, &hello, )), -ESRCH);
}

static void a_client_that_breaks_the_protocol_is_dropped(void **state)
{
	struct core_hello hello = { CONTROL_VERSION, 0 };
	uint8_t link[sizeof(struct core_link)] = { [offsetof(struct core_link, plugged)] = 2 };
	const struct control_message bad[] = {
		{ .type = CONTROL_FIRST_TYPE(SERVICE_COUNT) },
		{ .type = CONTROL_FIRST_TYPE(SERVICE_ADAPTER) - 1 },
		{ .type = CONTROL_FIRST_TYPE(SERVICE_ADAPTER) }, /* without a run */
		{ .type = CORE_WAIT },
		{ .type = CORE_WATCH_COMMAND },
		CONTROL_MESSAGE(CORE_STATUS, &hello, ),
		CONTROL_MESSAGE(CORE_LINK, &link, ),
		CONTROL_MESSAGE(CORE_HELLO, &hello, ),
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(call(rig_join(0, -1), &bad[i]), -ECONNRESET);
	assert_int_equal(call(rig_connect(), &(struct control_message){ .type = CORE_STATUS }),
			 -ECONNRESET);
	assert_true(fabric_is_idle());
}

static void a_malformed_run_request_is_refused(void **state)
{
	static struct core_run_request bad[4];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i].host_name[0] = 'h';
	memcpy(bad[0].device_name, "../x", sizeof "../x");
	memset(bad[1].node, 'n', sizeof bad[1].node);
	memset(bad[2].options, 'o', sizeof bad[2].options);
	bad[3].netns.address_count = CORE_MAX_ADDRESSES + 1;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(call(rig_join(0, -1), &CONTROL_MESSAGE(CORE_START_RUN, &bad[i], )),
				 -EPROTO);
	assert_true(list_is_empty(&fabric.nodes));
}

static void an_address_label_is_no_path(void **state)
{
	const struct core_run_request request = {
		.host_name = "h",
		.netns = { 1, 1, { { { *ip("192.0.2.1"), 2 }, "no/such" } } },
	};

	(void)state;
	assert_int_equal(call(rig_join(0, -1), &CONTROL_MESSAGE(CORE_START_RUN, &request, )), 0);
}

static void an_account_that_could_block_is_refused(void **state)
{
	static const struct core_run_request request = { .host_name = "h",
							 .options = "account=\0#=0" };
	int ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(call(rig_join(0, -1), &CONTROL_MESSAGE(CORE_START_RUN, &request,
								.fds = { ends[1] }, .fd_count = 1)),
			 -EINVAL);
	close(ends[0]);
	close(ends[1]);
}

static void a_slow_reader_gets_every_notice_in_order(void **state)
{
	enum { COUNT = 20000, FD_EVERY = 1000 };
	int reader = join_with_notices();
	struct client *client = rig_newest_client();

	(void)state;
	for (int i = 0; i < COUNT; i++) {
		int fd = i % FD_EVERY ? -1 : dup(STDERR_FILENO);

		client_notify(client,
			      &CONTROL_MESSAGE(NOTICE, &i, .fds = { fd }, .fd_count = fd >= 0));
		control_close_fd(&fd);
	}
	assert_true(client->notices.queued_bytes > 0);
	for (int i = 0; i < COUNT; i++) {
		int number = -1;
		struct control_message notice = CONTROL_BUFFER(&number);

		if (control_receive(reader, &notice, MSG_DONTWAIT) == -EAGAIN) {
			rig_turn();
			assert_int_equal(control_receive(reader, &notice, MSG_DONTWAIT), 0);
		}
		assert_int_equal(number, i);
		assert_int_equal(notice.fd_count, i % FD_EVERY == 0);
		control_close_fds(&notice);
	}
	assert_int_equal(client->notices.queued_bytes, 0);
}

static void a_queue_is_bounded(void **state)
{
	static char body[CONTROL_MAX_BODY];
	struct client *client;

	(void)state;
	join_with_notices();
	client = rig_newest_client();
	for (int i = 0; i < 2 * OUTBOX_MAX_BYTES / CONTROL_MAX_BODY; i++)
		client_notify(client, &CONTROL_MESSAGE(NOTICE, &body, ));
	assert_true(client->dropped);
	assert_in_range(client->notices.queued_bytes, OUTBOX_MAX_BYTES / 2, OUTBOX_MAX_BYTES);
}

static void closing_the_notices_leaves_the_calls(void **state)
{
	struct client *client;

	(void)state;
	close(join_with_notices());
	client = rig_newest_client();
	client_notify(client, &(struct control_message){ .type = NOTICE });
	rig_turn();
	assert_ptr_equal(rig_newest_client(), client);
	assert_int_equal(client->notices.watch.fd, -1);
}

static void a_run_lasts_while_a_process_marks_it(void **state)
{
	struct attempt started = RUN(.node = "a");
	uint64_t id = started.run->id;
	char name[PLACE_ENTRY_SIZE];
	int mark;

	(void)state;
	rig_leave(&started, PAST_GRACE_MS);
	snprintf(name, sizeof name, PLACE_RUN_FORMAT, id);
	mark = open(name, O_RDONLY);
	assert_int_equal(flock(mark, LOCK_SH), 0);
	run_review(started.run);
	assert_non_null(run_find(id));

	/* It may only be in the middle of an exec. */
	close(mark);
	run_review(started.run);
	assert_non_null(run_find(id));

	started.run->empty_since_ns -= PAST_GRACE_MS * NS_PER_MS;
	run_review(started.run);
	assert_null(run_find(id));
	rig_turn();
	assert_true(fabric_is_idle());
}

static void an_attended_run_sets_no_timer(void **state)
{
	struct attempt started = RUN(.node = "a");

	(void)state;
	rig_join(started.run->id, -1);
	close(started.fd);
	rig_turn();
	assert_null(started.run->starter);
	assert_int_equal(loop_timers.count, 0);
}

static void a_waiter_hears_only_of_its_port_and_node(void **state)
{
	struct node *a = RUN(.node = "a").node;
	struct attempt b = RUN(.node = "b");
	const struct core_wait wishes[] = { { 0, "", PORT },
					    { 0, "b", PORT },
					    { b.run->id, "", PORT } };
	struct control_message reply = { 0 };
	int fds[ARRAY_SIZE(wishes)];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(wishes); i++) {
		fds[i] = rig_join(0, -1);
		assert_int_equal(call(fds[i], &CONTROL_MESSAGE(CORE_WAIT, &wishes[i], )), -EAGAIN);
	}
	wait_port_listens(b.node, PORT + 1);
	wait_port_listens(a, PORT);
	for (size_t i = 0; i < ARRAY_SIZE(wishes); i++)
		assert_int_equal(control_receive(fds[i], &reply, MSG_DONTWAIT), i ? -EAGAIN : 0);
	wait_port_listens(b.node, PORT);
	for (size_t i = 0; i < ARRAY_SIZE(wishes); i++)
		assert_int_equal(control_receive(fds[i], &reply, MSG_DONTWAIT), i ? 0 : -EAGAIN);
}

static void options_are_found_by_name(void **state)
{
	struct control_message message = { .fds = { 10, 11 }, .fd_count = 2 };
	struct run_options options = { "ab=0\0a=1\0out=f\0#=1\0a=x=2\0", &message, NULL };
	const char *first = run_option(&options, "a", NULL);
	const char *second = run_option(&options, "a", first);

	(void)state;
	assert_string_equal(first, "1");
	assert_string_equal(second, "x=2");
	assert_null(run_option(&options, "a", second));
	assert_int_equal(run_option_fd(&options, "a"), -1);
	assert_int_equal(run_option_fd(&options, "out"), 11);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(another_version_is_told_ours),
		RIG_TEST(a_run_that_is_not_there_is_refused),
		RIG_TEST(a_client_that_breaks_the_protocol_is_dropped),
		RIG_TEST(a_malformed_run_request_is_refused),
		RIG_TEST(an_address_label_is_no_path),
		RIG_TEST(an_account_that_could_block_is_refused),
		RIG_TEST(a_slow_reader_gets_every_notice_in_order),
		RIG_TEST(a_queue_is_bounded),
		RIG_TEST(closing_the_notices_leaves_the_calls),
		RIG_TEST(a_run_lasts_while_a_process_marks_it),
		RIG_TEST(an_attended_run_sets_no_timer),
		RIG_TEST(a_waiter_hears_only_of_its_port_and_node),
		cmocka_unit_test(options_are_found_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
