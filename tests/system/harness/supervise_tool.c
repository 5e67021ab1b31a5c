/*
 * supervise LIMIT GRACE COMMAND...: runs a test and answers for every process that it starts.
 *
 * As a subreaper we inherit whatever the test orphans, the daemon included, so our children are
 * exactly the test's processes and no other is ever signalled. COMMAND has LIMIT seconds. Once it
 * has passed, the rest have GRACE seconds to leave by themselves, and none of them may crash.
 */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EVERY_CHILD = -1, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

static sigset_t awaited;
static bool orphan_crashed;

static bool is_crash(int status)
{
	int cause = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

	return cause == SIGSEGV || cause == SIGABRT || cause == SIGBUS || cause == SIGILL ||
	       cause == SIGFPE;
}

/* Reaps until `wanted` has ended. False if time runs out or we are told to stop. */
static bool reap(pid_t wanted, unsigned seconds, int *status)
{
	alarm(seconds);
	for (;;) {
		pid_t pid = waitpid(-1, status, WNOHANG);

		if (pid == wanted) /* for EVERY_CHILD this is ECHILD */
			return true;
		if (pid > 0 && is_crash(*status)) {
			fprintf(stderr, "FAIL: process %d: %s\n", pid,
				strsignal(WTERMSIG(*status)));
			orphan_crashed = true;
		}
		if (pid > 0)
			continue;

		int received = sigwaitinfo(&awaited, NULL);

		if (received > 0 && received != SIGCHLD)
			return false;
	}
}

/* Kills the process with this entry in /proc if it is our child. */
static void kill_if_ours(const char *entry, bool report)
{
	char path[sizeof("/proc//stat") + NAME_MAX], line[256];

	snprintf(path, sizeof(path), "/proc/%s/stat", entry);

	FILE *file = fopen(path, "re");

	if (!file)
		return;

	char *name_end = fgets(line, sizeof(line), file) ? strrchr(line, ')') : NULL;

	fclose(file);
	if (!name_end || strtol(name_end + strlen(") S "), NULL, 10) != getpid())
		return;
	if (report)
		fprintf(stderr, "still running: %.*s\n", (int)(name_end + 1 - line), line);
	kill((pid_t)strtol(line, NULL, 10), SIGKILL);
}

/* Each death hands us that process's children, so go on until there is none. */
static void kill_the_rest(void)
{
	bool report = true;

	do {
		DIR *proc = opendir("/proc");

		if (!proc)
			return;
		for (struct dirent *entry; (entry = readdir(proc));)
			if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
				kill_if_ours(entry->d_name, report);
		closedir(proc);
		report = false;
	} while (wait(NULL) > 0);
}

static int supervise(pid_t test, unsigned limit, unsigned grace)
{
	int status;

	if (!reap(test, limit, &status)) {
		fprintf(stderr, "FAIL: interrupted, or not finished after %u s\n", limit);
		return EXIT_FAILURE;
	}
	if (status != 0)
		return WIFEXITED(status) ? WEXITSTATUS(status)
					 : EXIT_SIGNAL_BASE + WTERMSIG(status);
	if (!reap(EVERY_CHILD, grace, &status)) {
		fprintf(stderr, "FAIL: processes remain %u s after the test\n", grace);
		return EXIT_FAILURE;
	}
	return orphan_crashed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * A test must not depend on what its launcher ignores. make leaves even libc's own two signals
 * ignored, which only the system call can undo. All zeroes is the default action in any layout.
 */
static void restore_default_actions(void)
{
	static const struct sigaction default_action;

	for (int number = 1; number < NSIG; number++)
		syscall(SYS_rt_sigaction, number, &default_action, NULL, NSIG / CHAR_BIT);
}

int main(int argc, char **argv)
{
	static const int signals[] = { SIGCHLD, SIGALRM, SIGINT, SIGTERM, SIGHUP };
	sigset_t original;

	if (argc < 4) {
		fputs("usage: supervise LIMIT GRACE COMMAND...\n", stderr);
		return EXIT_FAILURE;
	}
	restore_default_actions();
	sigemptyset(&awaited);
	for (size_t i = 0; i < sizeof(signals) / sizeof(*signals); i++)
		sigaddset(&awaited, signals[i]);
	sigprocmask(SIG_BLOCK, &awaited, &original);

	pid_t test = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ? fork() : -1;

	if (test < 0) {
		perror("supervise");
		return EXIT_FAILURE;
	}
	if (test == 0) {
		sigprocmask(SIG_SETMASK, &original, NULL);
		execvp(argv[3], &argv[3]);
		perror(argv[3]);
		_exit(EXIT_NOT_FOUND);
	}

	int result = supervise(test, strtoul(argv[1], NULL, 10), strtoul(argv[2], NULL, 10));

	kill_the_rest();
	return result;
}
