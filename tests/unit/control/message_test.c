#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "control/connection.h"
#include "control/place.h"
#include "testing.h"

enum { TYPE = 0x123 };

static int ends[2];

static int connect_ends(void **state)
{
	(void)state;
	return socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends);
}

static int close_ends(void **state)
{
	(void)state;
	control_close_fd(&ends[0]);
	control_close_fd(&ends[1]);
	return 0;
}

static int lowest_free_fd(void)
{
	int fd = dup(STDERR_FILENO);

	close(fd);
	return fd;
}

static void a_message_arrives_whole_with_its_descriptors(void **state)
{
	uint64_t sent = UINT64_C(0x1122334455667788), got[2] = { 0 };
	struct control_message in = CONTROL_BUFFER(&got);
	int pipe_ends[2], taken;
	char byte = 0;

	(void)state;
	assert_int_equal(pipe(pipe_ends), 0);
	assert_int_equal(control_send(ends[0],
				      &CONTROL_MESSAGE(TYPE, &sent, .status = -EBUSY, .fd_count = 4,
						       .fds = { 2, 2, 2, pipe_ends[1] }),
				      0),
			 0);
	assert_int_equal(control_receive(ends[1], &in, 0), 0);
	assert_int_equal(in.type, TYPE);
	assert_int_equal(in.status, -EBUSY);
	assert_int_equal(in.size, sizeof sent);
	assert_int_equal(got[0], sent);
	assert_int_equal(in.fd_count, 4);

	taken = control_take_fd(&in, 3);
	assert_int_equal(control_take_fd(&in, 3), -1);
	assert_int_equal(control_take_fd(&in, 4), -1);
	control_close_fds(&in);
	assert_int_equal(fcntl(taken, F_GETFD), FD_CLOEXEC);
	assert_int_equal(write(taken, "x", 1), 1);
	assert_int_equal(read(pipe_ends[0], &byte, 1), 1);
	assert_int_equal(byte, 'x');
}

static void a_message_that_does_not_fit_leaks_no_descriptor(void **state)
{
	uint64_t large = 0;
	uint32_t small;
	int free_fd = lowest_free_fd();

	(void)state;
	assert_int_equal(control_send(ends[0],
				      &CONTROL_MESSAGE(TYPE, &large, .fds = { 2 }, .fd_count = 1),
				      0),
			 0);
	assert_int_equal(control_receive(ends[1], &CONTROL_BUFFER(&small), 0), -EMSGSIZE);
	assert_int_equal(lowest_free_fd(), free_fd);
	assert_int_equal(control_receive(ends[1], &CONTROL_BUFFER(&small), MSG_DONTWAIT), -EAGAIN);
}

static void a_body_past_the_limit_and_a_runt_are_refused(void **state)
{
	static char body[CONTROL_MAX_BODY + 1];

	(void)state;
	assert_int_equal(control_send(ends[0], &CONTROL_MESSAGE(TYPE, &body, ), 0), -EMSGSIZE);
	assert_int_equal(write(ends[0], "abc", 3), 3);
	assert_int_equal(control_receive(ends[1], &CONTROL_BUFFER(&body), 0), -EMSGSIZE);
}

static void a_lost_peer_is_an_error_and_no_signal(void **state)
{
	struct control_message message = { .type = TYPE };

	(void)state;
	signal(SIGPIPE, SIG_DFL);
	control_close_fd(&ends[1]);
	assert_int_equal(control_send(ends[0], &message, 0), -ECONNRESET);
	assert_int_equal(control_receive(ends[0], &message, 0), -ECONNRESET);
}

static void a_reply_of_another_type_is_an_error(void **state)
{
	(void)state;
	assert_int_equal(control_send(ends[1], &(struct control_message){ .type = TYPE + 1 }, 0),
			 0);
	assert_int_equal(control_exchange(ends[0], &(struct control_message){ .type = TYPE }, NULL),
			 -EPROTO);
}

static void answer_on_third_alarm(int number)
{
	static int alarms;
	static const int32_t reply[] = { TYPE, 7 };

	(void)number;
	if (++alarms == 3 && write(ends[1], reply, sizeof reply) < 0)
		_exit(1);
}

static void a_call_outlasts_signals(void **state)
{
	struct sigaction interrupt = { .sa_handler = answer_on_third_alarm };
	int status;

	(void)state;
	sigaction(SIGALRM, &interrupt, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL);
	status = control_exchange(ends[0], &(struct control_message){ .type = TYPE }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 0 }, { 0, 0 } }, NULL);
	assert_int_equal(status, 7);
}

static void *call_while_cancelled(void *status)
{
	pthread_cancel(pthread_self());
	*(int *)status = control_exchange(ends[0], &(struct control_message){ .type = TYPE }, NULL);
	return status;
}

static void a_call_is_no_cancellation_point(void **state)
{
	struct control_message reply = { .type = TYPE, .status = 7 };
	pthread_t thread;
	int status = 0;

	(void)state;
	assert_int_equal(control_send(ends[1], &reply, 0), 0);
	assert_int_equal(pthread_create(&thread, NULL, call_while_cancelled, &status), 0);
	pthread_join(thread, NULL);
	assert_int_equal(status, 7);
}

static void names_are_safe_in_paths(void **state)
{
	static const char *const bad[] = { "", ".", "..", "-x", "a/b", "a b", "a\n", "\xc3\xa9" };
	char longest[CORE_NAME_SIZE + 1] = "";

	(void)state;
	assert_true(place_name_is_valid("mlx5_0"));
	assert_true(place_name_is_valid("fd00::2"));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(place_name_is_valid(bad[i]));
	memset(longest, 'n', CORE_NAME_SIZE - 1);
	assert_true(place_name_is_valid(longest));
	longest[CORE_NAME_SIZE - 1] = 'n';
	assert_false(place_name_is_valid(longest));
}

#define WITH_SOCKETS(test) cmocka_unit_test_setup_teardown(test, connect_ends, close_ends)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_SOCKETS(a_message_arrives_whole_with_its_descriptors),
		WITH_SOCKETS(a_message_that_does_not_fit_leaks_no_descriptor),
		WITH_SOCKETS(a_body_past_the_limit_and_a_runt_are_refused),
		WITH_SOCKETS(a_lost_peer_is_an_error_and_no_signal),
		WITH_SOCKETS(a_reply_of_another_type_is_an_error),
		WITH_SOCKETS(a_call_outlasts_signals),
		WITH_SOCKETS(a_call_is_no_cancellation_point),
		cmocka_unit_test(names_are_safe_in_paths),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
