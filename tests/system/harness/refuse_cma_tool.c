/* refuse_cma COMMAND...: runs COMMAND with process_vm_readv and process_vm_writev refused. */
#include "refuse_cma.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	if (argc < 2) {
		fputs("usage: refuse_cma COMMAND...\n", stderr);
		return EXIT_FAILURE;
	}
	if (!refuse_cma()) {
		perror("refuse_cma: seccomp");
		return EXIT_FAILURE;
	}
	execvp(argv[1], &argv[1]);
	perror(argv[1]);
	return EXIT_FAILURE;
}
