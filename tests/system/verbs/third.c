#include "third.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct side *third;

void start_third(void)
{
	uint8_t *shared = mmap(NULL, MEMORY_BYTES + sizeof *third, PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(shared, MAP_FAILED);
	third = (struct side *)(shared + MEMORY_BYTES);
	*third =
		(struct side){ .memory = shared, .address = (uintptr_t)shared, .attr = near->attr };
	sem_init(&third->call.started, 1, 0);
	sem_init(&third->call.finished, 1, 0);

	pid_t pid = fork();

	assert_true(pid >= 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		side_serve(third);
		_exit(0);
	}
	third->pid = pid;
	side_open(third);
}

void kill_third(void)
{
	if (third->has_ended)
		return;
	kill(third->pid, SIGKILL);
	waitpid(third->pid, NULL, 0);
	third->has_ended = true;
}

void forget_third(void)
{
	kill_third();
	munmap(third->memory, MEMORY_BYTES + sizeof *third);
}
