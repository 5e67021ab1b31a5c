#include "scribbler.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/rng.h"
#include "pair.h"

enum { MOST_MAPPINGS = 64, PAUSE_US = 1000 };

static struct mapping {
	uint64_t *start, *end;
} mappings[MOST_MAPPINGS];

static size_t mapping_count;
static pid_t scribbler;

/* A kind of memory that is new to this list is scribbled on always. */
static unsigned part_of(const char *name)
{
	static const char *const names[] = { "rings", "bell", "xrc", "segment" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return 1U << i;
	return EVERY_PART;
}

/* Gives the parts that it has found. */
static unsigned find_mappings(unsigned parts)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[PATH_MAX], name[32];
	unsigned found = 0;
	void *start, *end;

	while (maps && mapping_count < MOST_MAPPINGS && fgets(line, sizeof line, maps)) {
		if (sscanf(line, "%p-%p rw-s %*s %*s %*s /memfd:nohca-%31s", &start, &end, name) !=
			    3 ||
		    !(part_of(name) & parts))
			continue;
		mappings[mapping_count++] = (struct mapping){ start, end };
		found |= part_of(name) & parts;
	}
	if (maps)
		fclose(maps);
	return found;
}

/* A word is in use if it or the next is not 0. With one byte changed it often stays plausible. */
static void scribble_on_page(volatile uint64_t *words, size_t count, uint32_t sparseness,
			     struct rng *rng)
{
	for (size_t i = 0; i < count; i++) {
		if (!sparseness)
			words[i] = rng_next(rng);
		else if ((words[i] || words[(i + 1) % count]) && !rng_below(rng, sparseness))
			((volatile uint8_t *)&words[i])[rng_below(rng, sizeof *words)] =
				(uint8_t)rng_next(rng);
	}
}

static void scribble(uint32_t sparseness, struct rng *rng)
{
	const size_t page_words = getpagesize() / sizeof(uint64_t);
	unsigned char resident;

	for (size_t i = 0; i < mapping_count; i++)
		for (uint64_t *page = mappings[i].start; page < mappings[i].end; page += page_words)
			if (!sparseness || (mincore(page, 1, &resident) == 0 && resident & 1))
				scribble_on_page(page, page_words, sparseness, rng);
}

static void stop_self(void)
{
	kill(getpid(), SIGSTOP);
}

/* A child of fork() would lose the mappings. This one is the test's, so it can be waited for. */
static int do_start(struct side *side, void *argument)
{
	const struct scribbling *how = argument;
	struct rng rng = { how->seed };

	(void)side;
	if (find_mappings(how->parts) != how->parts)
		return -ENOENT;

	long pid = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);

	if (pid)
		return (int)pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	stop_self();
	scribble(how->sparseness, &rng);
	stop_self();
	for (;;) {
		usleep(PAUSE_US);
		scribble(how->sparseness, &rng);
	}
}

static void await_stop(void)
{
	int status;

	assert_int_equal(waitpid(scribbler, &status, WUNTRACED), scribbler);
	assert_true(WIFSTOPPED(status));
}

void scribbler_start(struct side *side, struct scribbling how)
{
	scribbler = side_call(side, do_start, &how, sizeof how);
	assert_true(scribbler > 0);
	await_stop();
}

void scribbler_go(void)
{
	assert_ok(kill(scribbler, SIGCONT));
	await_stop();
	assert_ok(kill(scribbler, SIGCONT));
}

void scribbler_kill(void)
{
	int status;

	assert_ok(kill(scribbler, SIGKILL));
	assert_int_equal(waitpid(scribbler, &status, 0), scribbler);
	assert_int_equal(status, SIGKILL);
}
