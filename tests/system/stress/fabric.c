#include "fabric.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *device;
static char name[32];

void fabric_choose(const char *chosen)
{
	device = chosen;
	snprintf(name, sizeof name, "stress-%d", getpid());
}

/* `output` replaces its standard output and error, unless it is -1. */
static pid_t spawn(const char *const arguments[], int output)
{
	const pid_t pid = fork();

	must(pid >= 0);
	if (pid)
		return pid;
	/* In our group, one that is stopped would get SIGHUP if the shell that started us ended. */
	must(!setpgid(0, 0) && !prctl(PR_SET_PDEATHSIG, SIGKILL));
	if (output >= 0) {
		must(dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0);
		alarm(board->plan.patience_s);
	}
	execvp(arguments[0], (char *const *)arguments);
	fail("cannot run %s: %m", arguments[0]);
}

/* Runs it to its end. Returns the sum of the numbers that follow `key` in its output. */
static uint64_t ask(const char *const arguments[], const char *key)
{
	FILE *output = fdopen(memfd_create("output", MFD_CLOEXEC), "r");
	char line[256] = "";
	uint64_t sum = 0;
	int status;

	must(output && waitpid(spawn(arguments, fileno(output)), &status, 0) > 0);
	rewind(output);
	while (fgets(line, sizeof line, output))
		if (key && strstr(line, key))
			sum += strtoull(strstr(line, key) + strlen(key), NULL, 10);
	if (status)
		fail("nohca %s %s: wait status %#x: %s", arguments[1], arguments[2], status, line);
	fclose(output);
	return sum;
}

#define NOHCA(...) ((const char *const[]){ "nohca", __VA_ARGS__, NULL })

pid_t fabric_start_worker(uint32_t worker, int board_fd)
{
	/* Lost CM messages are repeated sooner. iWARP loses none, and its timers must outlast a
	 * stop. */
	const char *speedup = board->plan.iwarp ? "1" : "10";
	const char *address = inet_ntoa((struct in_addr){ htonl(board_address(worker)) });
	char *self = realpath("/proc/self/exe", NULL), role[32];

	must(self);
	snprintf(role, sizeof role, "--worker=%u,%d", worker, board_fd);

	const pid_t pid = spawn(NOHCA("run", "--fabric", name, "--device", device, "--node",
				      worker % 2 ? "b" : "a", "--address", address, "--speedup",
				      speedup, "--", self, role),
				-1);

	free(self);
	return pid;
}

pid_t fabric_daemon(void)
{
	const pid_t pid =
		(pid_t)ask(NOHCA("status", "--json", "--fabric", name), "\"daemon_pid\":");

	must(pid > 0);
	return pid;
}

void fabric_add_rule(const char *rule)
{
	char seed[24];

	snprintf(seed, sizeof seed, "%" PRIu64, board->plan.seed);
	ask(NOHCA("fault", "add", "--fabric", name, "--seed", seed, rule), NULL);
}

uint64_t fabric_hits(void)
{
	return ask(NOHCA("fault", "list", "--json", "--fabric", name), "\"hits\":");
}

void fabric_clear_rules(void)
{
	ask(NOHCA("fault", "clear", "--fabric", name), NULL);
}
