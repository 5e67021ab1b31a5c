#include "daemon/spare_fds.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/fabric.h"

bool has_spare_fds(int count)
{
	int fds[SPARE_FDS_FOR_A_RUN], taken = 0;

	while (taken < count && (fds[taken] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0)
		taken++;
	for (int i = 0; i < taken; i++)
		close(fds[i]);
	return taken == count;
}

void spare_fds_explain(char *text, int size)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	snprintf(text, (size_t)size,
		 "the daemon of fabric %s has too few of its %ju descriptors left: end some of its "
		 "programs, or start it under a higher 'ulimit -Hn'",
		 fabric.name, (uintmax_t)limit.rlim_cur);
}
