/* Runs a program's tests once for each placement of the two sides, each time in new processes. */
#include "pair.h"

#include "system/harness/refuse_cma.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define FAR_ARGUMENT "--be-far"

struct side *near, *far;

static const struct placement {
	const char *name;
	int where;
	bool near_refused, far_refused, across_wire;
} placements[] = {
	{ "one process", IN_ONE_PROCESS, false, false, false },
	{ "two processes", IN_TWO_PROCESSES, false, false, false },
	{ "two processes, both refused", IN_TWO_PROCESSES, true, true, false },
	{ "two processes, near refused", IN_TWO_PROCESSES, true, false, false },
	{ "two processes, far refused", IN_TWO_PROCESSES, false, true, false },
	{ "two hosts", IN_TWO_PROCESSES, false, false, true },
};

static void must(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

/* What the two processes share. */
struct stage {
	uint8_t memory[2][MEMORY_BYTES], expected[2][MEMORY_BYTES];
	struct side sides[2];
};

static struct stage *enter_stage(int fd)
{
	struct stage *stage = mmap(NULL, sizeof(*stage), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	must(stage != MAP_FAILED, "mmap");
	near = &stage->sides[0];
	far = &stage->sides[1];
	return stage;
}

/* Gives a descriptor of the stage. */
static int make_sides(bool uses_wr_api)
{
	int fd = memfd_create("stage", MFD_CLOEXEC);

	must(fd >= 0 && ftruncate(fd, sizeof(struct stage)) == 0, "memfd_create");

	struct stage *stage = enter_stage(fd);

	for (size_t i = 0; i < ARRAY_SIZE(stage->sides); i++) {
		struct side *side = &stage->sides[i];

		side->uses_wr_api = uses_wr_api;
		side->memory = stage->memory[i];
		side->expected = stage->expected[i];
		side->address = (uintptr_t)side->memory;
		sem_init(&side->call.started, true, 0);
		sem_init(&side->call.finished, true, 0);
	}
	return fd;
}

/* The same program again, with the stage for its standard input. */
static void start_far_host(int stage_fd)
{
	pid_t pid = fork();

	must(pid >= 0, "fork");
	if (pid == 0) {
		dup2(stage_fd, STDIN_FILENO);
		execlp("sh", "sh", "-c", "exec $FAR_HOST \"$0\" " FAR_ARGUMENT,
		       program_invocation_name, NULL);
		must(false, "sh");
	}
	far->pid = pid;
	side_finish(far);
}

static int be_far_host(void)
{
	struct stage *stage = enter_stage(STDIN_FILENO);

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	far->address = (uintptr_t)stage->memory[1];
	sem_post(&far->call.finished);
	side_serve(far);
	return EXIT_SUCCESS;
}

static void start_far_process(bool refused)
{
	/* With an old size of 0, mremap maps the same pages a second time. */
	void *view = mremap(far->memory, 0, MEMORY_BYTES, MREMAP_MAYMOVE);
	pid_t pid = fork();

	must(view != MAP_FAILED && pid >= 0, "starting the other process");
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		mprotect(near->memory, MEMORY_BYTES, PROT_NONE);
		must(!refused || refuse_cma(), "seccomp");
		side_serve(far);
		exit(EXIT_SUCCESS);
	}
	mprotect(view, MEMORY_BYTES, PROT_NONE);
	far->address = (uintptr_t)view;
	far->pid = pid;
}

void signal_far(int number)
{
	const int change = number == SIGSTOP ? WUNTRACED : number == SIGCONT ? WCONTINUED : 0;

	assert_ok(kill(far->pid, number));
	assert_int_equal(waitpid(far->pid, NULL, change), far->pid);
	far->has_ended = number == SIGKILL;
}

bool are_on_two_hosts(void)
{
	return getenv("FAR_HOST") != NULL;
}

long status_figure(const char *filter)
{
	char line[256];

	snprintf(line, sizeof line, "nohca status --json | jq '%s'", filter);

	/* NOLINTNEXTLINE(cert-env33-c): the filter is a test's own */
	FILE *output = popen(line, "r");

	assert_non_null(fgets(line, sizeof(line), output));
	assert_ok(pclose(output));
	return strtol(line, NULL, 10);
}

pid_t daemon_pid(void)
{
	return (pid_t)status_figure(".daemon_pid");
}

static bool exits_cleanly(pid_t pid)
{
	int status;

	return waitpid(pid, &status, 0) == pid && status == 0;
}

static bool run_here(const struct CMUnitTest *tests, size_t count,
		     const struct placement *placement, bool uses_wr_api)
{
	int stage_fd = make_sides(uses_wr_api);

	if (placement->across_wire)
		start_far_host(stage_fd);
	else if (placement->where == IN_TWO_PROCESSES)
		start_far_process(placement->far_refused);
	close(stage_fd);
	must(!placement->near_refused || refuse_cma(), "seccomp");
	printf("=== %s%s\n", placement->name, uses_wr_api ? ", ibv_wr_*" : "");

	bool passed = _cmocka_run_group_tests(placement->name, tests, count, NULL, NULL) == 0;

	if (!passed || !far->pid || far->has_ended)
		return passed;
	side_start(far, NULL, NULL, 0);
	return exits_cleanly(far->pid);
}

static bool run_apart(const struct CMUnitTest *tests, size_t count,
		      const struct placement *placement, bool uses_wr_api)
{
	pid_t pid = fork();

	must(pid >= 0, "fork");
	if (pid == 0)
		exit(run_here(tests, count, placement, uses_wr_api) ? EXIT_SUCCESS : EXIT_FAILURE);
	if (exits_cleanly(pid))
		return true;
	printf("=== FAILED in %s\n", placement->name);
	return false;
}

static bool is_wanted(const struct placement *placement, int where, const char *pattern)
{
	bool one_way = placement->near_refused != placement->far_refused;

	return (placement->where & where) && !(one_way && (where & DIRECT_OR_RING)) &&
	       placement->across_wire == are_on_two_hosts() &&
	       fnmatch(pattern, placement->name, 0) == 0;
}

int run_pair_tests(const struct CMUnitTest *tests, size_t count, int where, int argc, char **argv)
{
	const size_t batch = where & EACH_TEST_APART ? 1 : count;
	const char *pattern = argc > 2 ? argv[2] : "*";
	int runs = 0, failures = 0;

	if (argc > 1 && strcmp(argv[1], FAR_ARGUMENT) == 0)
		return be_far_host();
	cmocka_set_skip_filter(getenv("SKIPPED"));
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	for (size_t i = 0; i < ARRAY_SIZE(placements); i++) {
		if (!is_wanted(&placements[i], where, pattern))
			continue;
		for (size_t first = 0; first < count; first += batch, runs++) {
			failures += !run_apart(&tests[first], batch, &placements[i], false);
			if (where & THROUGH_BOTH_APIS)
				failures += !run_apart(&tests[first], batch, &placements[i], true);
		}
	}
	return runs && !failures ? EXIT_SUCCESS : EXIT_FAILURE;
}
