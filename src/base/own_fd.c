#include "base/own_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"

enum {
	/* Programs choose lower numbers for dup2. The kernel's first table has room for twice this.
	 */
	FIRST_OWN = 32,
	PAGE_MARKS = 65536,
	PAGES = INT_MAX / PAGE_MARKS + 1,
};

/* A close that bypasses libc leaves its mark behind, so a mark also says which file is meant. */
typedef _Atomic uint32_t fd_mark;

/* The first page needs no memory to be asked for. The others are mapped when first used. */
static fd_mark first_page[PAGE_MARKS];
static void *_Atomic further_pages[PAGES];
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

/* NULL if its page has never had one of ours. */
static fd_mark *find_mark(unsigned fd)
{
	fd_mark *page = fd < PAGE_MARKS ? first_page : further_pages[fd / PAGE_MARKS];

	return page ? &page[fd % PAGE_MARKS] : NULL;
}

static fd_mark *make_mark(unsigned fd)
{
	if (fd >= PAGE_MARKS)
		os_map_once(&further_pages[fd / PAGE_MARKS], sizeof first_page);
	return find_mark(fd);
}

int own_fd_adopt(int fd)
{
	if (fd < 0)
		return fd;
	if (fd < FIRST_OWN)
		fd = move_up(fd);

	fd_mark *mark = make_mark(fd);
	unsigned end = marks_end;

	if (!mark)
		return fd;
	owner = getpid();
	*mark = mark_of(fd);
	while (end <= (unsigned)fd && !atomic_compare_exchange_weak(&marks_end, &end, fd + 1U))
		;
	return fd;
}

void own_fd_forget(int fd)
{
	fd_mark *mark = (unsigned)fd < marks_end ? find_mark(fd) : NULL;

	if (mark)
		*mark = 0;
}

bool own_fd_is(int fd)
{
	fd_mark *place = (unsigned)fd < marks_end ? find_mark(fd) : NULL;
	uint32_t mark = place ? *place : 0;

	return unlikely(mark) && owner == getpid() && mark == mark_of(fd);
}

int own_fd_next(unsigned first, unsigned last)
{
	for (unsigned fd = first; fd <= last && fd < marks_end; fd++) {
		if (!find_mark(fd))
			fd |= PAGE_MARKS - 1;
		else if (own_fd_is((int)fd))
			return (int)fd;
	}
	return -1;
}
