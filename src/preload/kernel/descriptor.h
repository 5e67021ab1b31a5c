/*
 * Emulated character devices under /dev/infiniband, and the table of their open descriptors.
 *
 * Opening one gives the program a real descriptor of the device's making, so poll, epoll and fcntl
 * work by themselves, while read, write, ioctl, fstat and close are ours. As in a kernel, copies
 * made by dup share one open file, which is released when the last is closed and no write is under
 * way. A forked child inherits the table. Looking a descriptor up takes no lock and is
 * async-signal-safe.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct char_device;

struct char_device_ops {
	/* Gives a new descriptor that has the O_CLOEXEC and O_NONBLOCK of `flags`, and its state.
	 */
	int (*open)(const struct char_device *device, int flags, void **state);
	/*
	 * Gives a count or a negative errno value. `fd` is the copy that was written to. It may
	 * block and be cancelled; the state lasts until it has returned or unwound.
	 */
	ssize_t (*write)(void *state, int fd, const void *data, size_t size);
	/* The program's descriptors are closed already. Also called in forked children. */
	void (*release)(void *state);
	/* Both are as `write`. Where one is NULL, the call goes to the real descriptor. */
	ssize_t (*read)(void *state, int fd, void *data, size_t room);
	int (*ioctl)(void *state, unsigned long request, void *argument);
};

extern const struct char_device_ops rdma_cm_device_ops, umad_device_ops, issm_device_ops;

/* The rest is for the hooks. */

struct open_file;

/* Gives a descriptor that is in the table. */
MUST_USE int descriptor_open(const struct char_device *device, int flags);

/* The open file of `fd` with a reference to it, or NULL if that is an ordinary descriptor. */
struct open_file *descriptor_get(int fd);

/* Takes a descriptor out of the table before it is closed, and gives its reference, or NULL. */
struct open_file *descriptor_remove(int fd);

/*
 * Notes that `fd` has become a copy of `file`, or ordinary if that is NULL. Takes the reference,
 * and closes `fd` on failure.
 */
MUST_USE int descriptor_assign(int fd, struct open_file *file);

/* Notes that the descriptors from `first` to `last` were closed. */
void descriptor_forget_range(unsigned first, unsigned last);

/* The device that `fd` is open on, or NULL. */
const struct char_device *descriptor_device(int fd);

/* Drops a reference, if `file` is not NULL. Keeps errno. */
void open_file_put(struct open_file *file);

const struct char_device_ops *open_file_ops(const struct open_file *file);

/* Each drops the reference as well, even if the thread is cancelled. */
ssize_t open_file_read(struct open_file *file, int fd, void *data, size_t room);
int open_file_ioctl(struct open_file *file, unsigned long request, void *argument);
ssize_t open_file_write(struct open_file *file, int fd, const void *data, size_t size);
