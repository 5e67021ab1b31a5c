/*
 * The descriptors that the library keeps for itself. A program does not know of them, and may close
 * every descriptor that it does not know. If ours went too the adapter would stop, and then write
 * into whatever file got the number next. So the hooks leave them open.
 *
 * All here is async-signal-safe and keeps errno. os_close() ends the ownership.
 */
#pragma once

#include "base/util.h"

/*
 * Takes `fd`, which is close-on-exec, and gives the number that it has now. A negative one stays.
 * One above 65,535 works unprotected if no memory can be mapped for its mark.
 */
MUST_USE int own_fd_adopt(int fd);

void own_fd_forget(int fd);

/* Never true in a child of vfork, whose descriptors are copies. */
bool own_fd_is(int fd);

/* The lowest of ours from `first` to `last`, or -1. */
int own_fd_next(unsigned first, unsigned last);
