/*
 * refuse_cma COMMAND...: runs COMMAND with cross-memory attach (process_vm_readv and
 * process_vm_writev) failing with EPERM, as it does between sibling processes under Yama.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	if (argc < 2) {
		fputs("usage: refuse_cma COMMAND...\n", stderr);
		return EXIT_FAILURE;
	}
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
		perror("refuse_cma: seccomp");
		return EXIT_FAILURE;
	}
	/* Both calls succeed with nothing to copy, unless the filter works. */
	if (process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) == 0 ||
	    process_vm_writev(getpid(), NULL, 0, NULL, 0, 0) == 0) {
		fputs("refuse_cma: the filter has no effect\n", stderr);
		return EXIT_FAILURE;
	}
	execvp(argv[1], &argv[1]);
	perror(argv[1]);
	return EXIT_FAILURE;
}
