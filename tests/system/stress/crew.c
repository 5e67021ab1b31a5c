#include "crew.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "fabric.h"

enum { LOOK_MS = 20, SOME_ENDS = 8 };

static int board_fd;
static struct member {
	pid_t pid;
	uint32_t heartbeats[MOST_LANES];
	uint64_t heard_ms[MOST_LANES];
} crew[MOST_WORKERS];

static bool is_overdue(uint64_t since_ms)
{
	return now_ms() - since_ms > board->plan.patience_s * UINT64_C(1000);
}

static void look_at(uint32_t worker)
{
	struct member *member = &crew[worker];
	int status;

	if (waitpid(member->pid, &status, WNOHANG))
		fail("worker %u has ended, with wait status %#x", worker, status);
	for (uint32_t i = 0; i < board->plan.lanes; i++) {
		const uint32_t heartbeat = board->workers[worker].lanes[i].heartbeat;

		if (heartbeat != member->heartbeats[i])
			member->heard_ms[i] = now_ms();
		member->heartbeats[i] = heartbeat;
		if (is_overdue(member->heard_ms[i]))
			fail("hang: lane %u of worker %u, process %d", i, worker, member->pid);
	}
}

void crew_wait(uint64_t ms)
{
	for (uint64_t now = now_ms(), until = now + ms; now < until; now = now_ms()) {
		poll(NULL, 0, (int)MIN_OF(until - now, LOOK_MS));
		for (uint32_t i = 0; i < board->plan.workers; i++)
			look_at(i);
	}
}

static void start(uint32_t worker)
{
	crew[worker] = (struct member){ .pid = fabric_start_worker(worker, board_fd) };
	for (uint32_t i = 0; i < board->plan.lanes; i++)
		crew[worker].heard_ms[i] = now_ms();
}

static void await_start(uint32_t worker)
{
	for (uint32_t i = 0; i < board->plan.lanes; i++)
		while (!board->workers[worker].lanes[i].heartbeat)
			crew_wait(LOOK_MS);
}

void crew_start(int fd)
{
	board_fd = fd;
	board->phase = PHASE_CALM;
	for (uint32_t i = 0; i < board->plan.workers; i++)
		start(i);
	for (uint32_t i = 0; i < board->plan.workers; i++)
		await_start(i);
}

pid_t crew_pid(uint32_t worker)
{
	return crew[worker].pid;
}

void crew_replace(uint32_t worker)
{
	struct board_worker *shown = &board->workers[worker];
	int status;

	shown->death++;
	must(!kill(crew[worker].pid, SIGKILL) && waitpid(crew[worker].pid, &status, 0) > 0);
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		fail("worker %u has ended, with wait status %#x", worker, status);
	for (uint32_t i = 0; i < board->plan.lanes; i++)
		shown->lanes[i].door = shown->lanes[i].heartbeat = shown->lanes[i].ends = 0;
	shown->death++;
	start(worker);
}

void crew_await_progress(void)
{
	const uint64_t goal = board->totals[TOTAL_WHOLE] + SOME_ENDS, since_ms = now_ms();

	while (board->totals[TOTAL_WHOLE] < goal) {
		if (is_overdue(since_ms))
			fail("hang: no connection gets through");
		crew_wait(LOOK_MS);
	}
}

static bool has_ends(void)
{
	for (uint32_t worker = 0; worker < board->plan.workers; worker++)
		for (uint32_t i = 0; i < board->plan.lanes; i++)
			if (board->workers[worker].lanes[i].ends)
				return true;
	return false;
}

/* A lane that has come round twice has seen the phase, and has finished its errand. */
static void await_two_heartbeats(void)
{
	uint32_t before[MOST_WORKERS][MOST_LANES] = { 0 };

	for (uint32_t worker = 0; worker < board->plan.workers; worker++)
		for (uint32_t i = 0; i < board->plan.lanes; i++)
			before[worker][i] = board->workers[worker].lanes[i].heartbeat;
	for (uint32_t worker = 0; worker < board->plan.workers; worker++)
		for (uint32_t i = 0; i < board->plan.lanes; i++)
			while (board->workers[worker].lanes[i].heartbeat - before[worker][i] < 2)
				crew_wait(LOOK_MS);
}

void crew_calm(void)
{
	board->phase = PHASE_CALM;
	do {
		while (has_ends())
			crew_wait(LOOK_MS);
		await_two_heartbeats();
	} while (has_ends());
}

void crew_dismiss(void)
{
	const uint64_t since_ms = now_ms();

	board->phase = PHASE_OVER;
	for (uint32_t i = 0; i < board->plan.workers; i++) {
		int status;

		while (!waitpid(crew[i].pid, &status, WNOHANG)) {
			if (is_overdue(since_ms))
				fail("hang: worker %u, process %d, does not end", i, crew[i].pid);
			poll(NULL, 0, LOOK_MS);
		}
		if (status)
			fail("worker %u has ended, with wait status %#x", i, status);
	}
}
