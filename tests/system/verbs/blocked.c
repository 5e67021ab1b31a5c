/* Whether a call blocks is read from the scheduler, so it does not depend on timing. */
#include "blocked.h"

#include "pair.h"

#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* The letter that ps shows for a thread of ours. */
static char scheduler_state(int id)
{
	char path[64], line[256] = "";

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", id);

	FILE *file = fopen(path, "re");

	if (!file)
		return '?';

	const char *name_end = fgets(line, sizeof(line), file) ? strrchr(line, ')') : NULL;

	fclose(file);
	if (!name_end)
		return '?';
	return name_end[2];
}

static void *make_call(void *argument)
{
	struct blocked_call *call = argument;

	call->tid = gettid();
	call->result = call->function(call->argument);
	call->error = errno;
	call->has_returned = true;
	return NULL;
}

void start_blocked(struct blocked_call *call, int (*function)(void *), void *argument)
{
	*call = (struct blocked_call){ .function = function, .argument = argument, .result = -1 };
	assert_ok(pthread_create(&call->thread, NULL, make_call, call));
	AWAIT(call->has_returned || scheduler_state(call->tid) == 'S');
	usleep(QUIET_MS * 1000);
	assert_false(call->has_returned);
}

int finish_blocked(struct blocked_call *call)
{
	struct timespec deadline = { .tv_sec = time(NULL) + 1 + patience_ms() / 1000 };

	assert_ok(pthread_timedjoin_np(call->thread, NULL, &deadline));
	return call->result;
}

static void do_nothing(int number)
{
	(void)number;
}

/* A signal that comes just before the thread sleeps interrupts nothing, so it is repeated. */
int interrupt_blocked(struct blocked_call *call)
{
	assert_ok(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = do_nothing }, NULL));
	AWAIT((pthread_kill(call->thread, SIGUSR1), call->has_returned));
	return finish_blocked(call);
}
