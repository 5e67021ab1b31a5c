#include "base/own_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"

enum {
	/* Programs choose lower numbers for dup2. The kernel's first table has room for twice this.
	 */
	FIRST_OWN = 32,
	TRACKED = 65536,
};

/* A close that bypasses libc leaves its mark behind, so a mark also says which file is meant. */
static _Atomic uint32_t marks[TRACKED];
static atomic_uint marks_end;
static _Atomic pid_t owner;

/* 0 if `fd` is closed. Not through libc, whose fstat is one of the hooks. */
static uint32_t mark_of(int fd)
{
	struct stat status;
	int saved = errno;
	bool is_open = syscall(SYS_fstat, fd, &status) == 0;

	errno = saved;
	return is_open ? (uint32_t)status.st_ino << 1 | 1 : 0;
}

static int move_up(int fd)
{
	int saved = errno;
	int moved = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, FIRST_OWN);

	if (moved >= 0)
		os_close(fd);
	errno = saved;
	return moved < 0 ? fd : moved;
}

int own_fd_adopt(int fd)
{
	if (fd < 0 || fd >= TRACKED)
		return fd;
	if (fd < FIRST_OWN && (fd = move_up(fd)) >= TRACKED)
		return fd;

	unsigned end = marks_end;

	owner = getpid();
	marks[fd] = mark_of(fd);
	while (end <= (unsigned)fd && !atomic_compare_exchange_weak(&marks_end, &end, fd + 1))
		;
	return fd;
}

void own_fd_forget(int fd)
{
	if ((unsigned)fd < marks_end)
		marks[fd] = 0;
}

bool own_fd_is(int fd)
{
	uint32_t mark = (unsigned)fd < marks_end ? marks[fd] : 0;

	return unlikely(mark) && owner == getpid() && mark == mark_of(fd);
}

int own_fd_next(unsigned first, unsigned last)
{
	for (unsigned fd = first; fd <= last && fd < marks_end; fd++)
		if (own_fd_is((int)fd))
			return (int)fd;
	return -1;
}
