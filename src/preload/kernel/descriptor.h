/*
 * Emulated character devices under /dev/infiniband, and the table of their open descriptors.
 *
 * Opening one gives the program a real descriptor of the device's making, so poll, epoll and fcntl
 * work by themselves, while write, fstat and close are ours. As in a kernel, copies made by dup
 * share one open file, which is released when the last is closed and no write is under way. A
 * forked child inherits the table. Looking a descriptor up takes no lock and is async-signal-safe.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct char_device_ops {
	/* Gives a new descriptor that has the O_CLOEXEC and O_NONBLOCK of `flags`, and its state.
	 */
	int (*open)(int flags, void **state);
	/*
	 * Gives a count or a negative errno value. `fd` is the copy that was written to. It may
	 * block and be cancelled; the state lasts until it has returned or unwound.
	 */
	ssize_t (*write)(void *state, int fd, const void *data, size_t size);
	/* The program's descriptors are closed already. Also called in forked children. */
	void (*release)(void *state);
};

/* /dev/infiniband/rdma_cm. Weak, so that the kernel face also links without it. */
extern const struct char_device_ops rdma_cm_device_ops __attribute__((weak));
