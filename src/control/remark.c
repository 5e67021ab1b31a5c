#include "control/remark.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"

/* A reader that is stopped, or whose own output is stuck, must not stop the program for good. */
#define PATIENCE_NS (10 * NS_PER_S)

void remark_send(const char *path, const struct remark *remark)
{
	/* Being a reader too, we can get no SIGPIPE. */
	struct pollfd pipe = {
		.fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_NONBLOCK | O_CLOEXEC),
		.events = POLLOUT,
	};
	struct timespec patience = os_timespec(PATIENCE_NS);

	if (pipe.fd < 0)
		return;
	while (syscall(SYS_write, pipe.fd, remark, sizeof *remark) < 0 && errno == EAGAIN &&
	       syscall(SYS_ppoll, &pipe, 1, &patience, NULL, 0) != 0)
		continue;
	os_close(pipe.fd);
}
