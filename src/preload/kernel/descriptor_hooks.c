/* The calls that read, write to, control, copy and close a descriptor; and socket. */
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <sys/socket.h>

#include "base/os.h"
#include "base/own_fd.h"
#include "control/place.h"
#include "preload/kernel/descriptor.h"
#include "preload/kernel/hook.h"

/* CLOSE_RANGE_CLOEXEC, which older headers lack. */
enum { ONLY_MARK_CLOSE_ON_EXEC = 1 << 2 };

HOOK(ssize_t, write, (int fd, const void *data, size_t size))
{
	struct open_file *file = descriptor_get(fd);

	if (likely(!file))
		return NEXT(write)(fd, data, size);
	return hook_result(open_file_write(file, fd, data, size));
}

HOOK(ssize_t, read, (int fd, void *data, size_t room))
{
	struct open_file *file = descriptor_get(fd);

	if (unlikely(file) && open_file_ops(file)->read)
		return hook_result(open_file_read(file, fd, data, room));
	open_file_put(file);
	return NEXT(read)(fd, data, room);
}

HOOK(ssize_t, __read_chk, (int fd, void *data, size_t room, size_t true_room))
{
	if (room <= true_room && descriptor_device(fd))
		return hook_read(fd, data, room);
	return NEXT(__read_chk)(fd, data, room, true_room);
}

/* Requests for any file, such as FIONBIO, go to the real descriptor. */
HOOK(int, ioctl, (int fd, unsigned long request, ...))
{
	struct open_file *file = _IOC_TYPE(request) == RDMA_IOCTL_MAGIC ? descriptor_get(fd) : NULL;
	va_list rest;
	void *argument;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	if (unlikely(file) && open_file_ops(file)->ioctl)
		return (int)hook_result(open_file_ioctl(file, (uint32_t)request, argument));
	open_file_put(file);
	return NEXT(ioctl)(fd, request, argument);
}

/* The table forgets first: once closed, the number may at once be another thread's. */
HOOK(int, close, (int fd))
{
	struct open_file *file = descriptor_remove(fd);
	int result, cancel_state;

	if (likely(!file))
		return own_fd_is(fd) ? 0 : NEXT(close)(fd);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	result = NEXT(close)(fd);
	open_file_put(file);
	pthread_setcancelstate(cancel_state, NULL);
	return result;
}

HOOK(int, close_range, (unsigned first, unsigned last, int flags))
{
	unsigned from = first;
	int own;

	if (!NEXT(close_range))
		return (int)hook_result(-ENOSYS);
	if (flags & ONLY_MARK_CLOSE_ON_EXEC)
		return NEXT(close_range)(first, last, flags);
	for (; (own = own_fd_next(from, last)) >= 0; from = own + 1)
		if (from < (unsigned)own && NEXT(close_range)(from, own - 1, flags) < 0)
			return -1;
	if ((from == first || from <= last) && NEXT(close_range)(from, last, flags) < 0)
		return -1;
	descriptor_forget_range(first, last);
	return 0;
}

HOOK(void, closefrom, (int first))
{
	int from = MAX_OF(first, 0);

	for (int own; (own = own_fd_next(from, UINT_MAX)) >= 0; from++)
		for (; from < own; from++)
			os_close(from);
	NEXT(closefrom)(from);
	descriptor_forget_range(MAX_OF(first, 0), UINT_MAX);
}

/* `copy` is what libc gave for a copy of `file`, or of an ordinary descriptor. */
static int note_copy(struct open_file *file, int copy)
{
	if (copy < 0) {
		open_file_put(file);
		return copy;
	}
	return hook_result(descriptor_assign(copy, file)) < 0 ? -1 : copy;
}

HOOK(int, dup, (int fd))
{
	struct open_file *file = descriptor_get(fd);

	return note_copy(file, NEXT(dup)(fd));
}

HOOK(int, dup2, (int fd, int copy))
{
	if (copy != fd && own_fd_is(copy))
		return (int)hook_result(-EBUSY);

	struct open_file *file = descriptor_get(fd);

	return note_copy(file, NEXT(dup2)(fd, copy));
}

HOOK(int, dup3, (int fd, int copy, int flags))
{
	if (copy != fd && own_fd_is(copy))
		return (int)hook_result(-EBUSY);

	struct open_file *file = descriptor_get(fd);

	return note_copy(file, NEXT(dup3)(fd, copy, flags));
}

static int control(int (*next)(int, int, ...), int fd, int command, void *argument)
{
	struct open_file *file;

	if (command != F_DUPFD && command != F_DUPFD_CLOEXEC)
		return next(fd, command, argument);
	file = descriptor_get(fd);
	return note_copy(file, next(fd, command, argument));
}

/* As in libc, the third argument is read as a pointer whatever it is, and whether it is there. */
#define FCNTL_HOOK(name)                                                                           \
	HOOK(int, name, (int fd, int command, ...))                                                \
	{                                                                                          \
		va_list rest;                                                                      \
		void *argument;                                                                    \
                                                                                                   \
		va_start(rest, command);                                                           \
		argument = va_arg(rest, void *);                                                   \
		va_end(rest);                                                                      \
		return control(NEXT(name), fd, command, argument);                                 \
	}

FCNTL_HOOK(fcntl)
FCNTL_HOOK(fcntl64)

/*
 * On a host with RDMA modules librdmacm would learn the real device's number over netlink, and open
 * that in place of ours. This is the answer of a kernel without them.
 */
HOOK(int, socket, (int domain, int type, int protocol))
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && place_of_process())
		return (int)hook_result(-EPROTONOSUPPORT);
	return NEXT(socket)(domain, type, protocol);
}
