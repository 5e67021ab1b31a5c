/*
 * A target under libFuzzer. It first saves its seeds in the folder that FUZZ_SEEDS names, if any.
 * With FUZZ_SECONDS it stops after that much CPU time, and looks for hangs itself. libFuzzer does
 * both by the wall clock, so a busy machine would shorten its run and a pause would be a finding.
 */
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "fuzz.h"

EXPORT int LLVMFuzzerInitialize(int *argc, char ***argv);
EXPORT int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* A tick comes each second, and those that a stopped process misses count as one. */
enum { HANG_CPU_SECONDS = 20, HANG_TICKS = 300 };

static const char *folder;
static time_t cpu_seconds;
static atomic_ulong inputs;

void seed(const void *bytes, size_t size)
{
	static unsigned count;
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/seed-%u", folder, count++);

	FILE *file = fopen(path, "we");

	if (!file || fwrite(bytes, 1, size, file) != size || fclose(file)) {
		perror(path);
		exit(EXIT_FAILURE);
	}
}

static void on_tick(int signal)
{
	static const char hang[] = "ERROR: this input hangs\n";
	static unsigned long last_input;
	static time_t began;
	static unsigned ticks;
	struct timespec used;

	(void)signal;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	if (inputs != last_input) {
		last_input = inputs;
		began = used.tv_sec;
		ticks = 0;
	} else if (used.tv_sec - began > HANG_CPU_SECONDS || ++ticks > HANG_TICKS) {
		(void)!write(STDERR_FILENO, hang, sizeof hang - 1);
		abort();
	}
	/* libFuzzer's request to finish the input and exit. */
	if (used.tv_sec >= cpu_seconds)
		raise(SIGUSR1);
}

static void start_ticking(void)
{
	const struct sigaction action = { .sa_handler = on_tick, .sa_flags = SA_RESTART };
	const struct itimerval each_second = { .it_interval.tv_sec = 1, .it_value.tv_sec = 1 };

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &each_second, NULL);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *seconds = getenv("FUZZ_SECONDS");

	(void)argc;
	(void)argv;
	folder = getenv("FUZZ_SEEDS");
	if (folder)
		fuzz_seeds();
	if (seconds) {
		cpu_seconds = strtol(seconds, NULL, 10);
		start_ticking();
	}
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	inputs++;
	fuzz_one(reader_over(bytes, size));
	return 0;
}
