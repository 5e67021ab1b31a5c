/*
 * cache MONITOR lazy|send|receive: lets registered memory go as a registration cache does. It then
 * only deregisters, or uses the region first. MONITOR is "patch" or "userfaultfd", and the status
 * is 77 if this machine does not allow it.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "loop.h"

enum { USER_MODE_ONLY = 1, CANNOT = 77 };

/* A real monitor writes a jump there. This one never lets the function run again. */
static bool patch_munmap(void)
{
	uint8_t *code = dlsym(dlopen("libc.so.6", RTLD_LAZY), "munmap");
	int memory = open("/proc/self/mem", O_RDWR);
	uint8_t changed = ~code[0];

	return pwrite(memory, &changed, 1, (off_t)(uintptr_t)code) == 1;
}

int main(int argc, char **argv)
{
	struct loop loop = { 0 };
	struct end *a = &loop.a;

	must(argc == 3, "usage");
	loop_open(&loop);
	if (strcmp(argv[1], "patch") == 0) {
		if (!patch_munmap())
			_exit(CANNOT);
		syscall(SYS_munmap, a->memory, LOOP_BYTES);
	} else {
		if (syscall(SYS_userfaultfd, USER_MODE_ONLY) < 0)
			_exit(CANNOT);
		munmap(a->memory, LOOP_BYTES);
		must(mmap(a->memory, LOOP_BYTES, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == a->memory,
		     "mmap");
	}

	void *small = malloc(100);
	struct ibv_mr *mr = ibv_reg_mr(a->id->pd, small, 100, 0);

	free(small);
	if (strcmp(argv[2], "send") == 0)
		must(!post(a, &loop.b, IBV_WR_RDMA_WRITE, 8, 0, IBV_SEND_SIGNALED), "post");
	if (strcmp(argv[2], "receive") == 0)
		post_receive(a, 1, 0, 8);
	must(mr && !ibv_dereg_mr(mr) && !ibv_dereg_mr(a->mr), "deregister");
	_exit(0);
}
