/*
 * Our own threads, in somebody else's process. A process ends with its last thread, and ours must
 * not count: a card has none. That matters only once the main thread has ended by itself, so only
 * then does one more thread keep looking whether any of the program's is left.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"

#define LOOK_INTERVAL_NS (10 * NS_PER_MS)

/* In /proc/PID/stat, counted from the state. */
enum { THREAD_COUNT_FIELD = 17 };

struct task {
	void *(*run)(void *argument);
	void *argument;
};

static atomic_long begun, ended;
static atomic_bool any_wanted, main_has_ended, is_watched;
static sigset_t mains_signals;

static void *run_counted(void *argument)
{
	struct task task = *(struct task *)argument;

	free(argument);
	begun++;

	void *result = task.run(task.argument);

	ended++;
	return result;
}

static int start(pthread_t *thread, const char *name, struct task task)
{
	struct task *copy = malloc(sizeof *copy);
	sigset_t all, before;

	if (!copy)
		return -ENOMEM;
	*copy = task;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int error = pthread_create(thread, NULL, run_counted, copy);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error)
		free(copy);
	else
		pthread_setname_np(*thread, name);
	return -error;
}

/* Those besides the main thread, or -1 if that is still running or /proc does not say. */
static long surviving_threads(void)
{
	char text[512];
	int fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/stat", O_RDONLY | O_CLOEXEC);
	long length = fd < 0 ? 0 : syscall(SYS_read, fd, text, sizeof text - 1);

	os_close(fd);
	text[MAX_OF(length, 0)] = '\0';

	const char *field = strrchr(text, ')');

	if (!field || strncmp(field, ") Z", 3) != 0)
		return -1;
	for (int i = 0; field && i <= THREAD_COUNT_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field ? strtol(field, NULL, 10) - 1 : -1;
}

/* In this order, a thread of ours that comes or goes meanwhile is taken for the program's. */
static bool only_ours_survive(void)
{
	long begun_before = begun;
	long survivors = surviving_threads();

	return survivors == begun_before - ended;
}

/* Does what libc does on the last thread. */
static void *end_with_the_program(void *unused)
{
	(void)unused;
	while (!only_ours_survive())
		nanosleep(&(struct timespec){ .tv_nsec = LOOK_INTERVAL_NS }, NULL);
	pthread_sigmask(SIG_SETMASK, &mains_signals, NULL);
	exit(0);
}

static void watch_if_need_be(void)
{
	pthread_t thread;

	if (any_wanted && main_has_ended && !atomic_exchange(&is_watched, true) &&
	    start(&thread, "nohca-end", (struct task){ end_with_the_program, NULL }) == 0)
		pthread_detach(thread);
}

int os_start_thread(pthread_t *thread, const char *name, void *(*run)(void *argument),
		    void *argument)
{
	any_wanted = true;
	watch_if_need_be();
	return start(thread, name, (struct task){ run, argument });
}

void os_main_thread_ends(void)
{
	pthread_sigmask(SIG_SETMASK, NULL, &mains_signals);
	main_has_ended = true;
	watch_if_need_be();
}

void os_forget_threads(void)
{
	begun = ended = 0;
	any_wanted = main_has_ended = is_watched = false;
}
