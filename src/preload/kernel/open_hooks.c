/* open and fopen, in all their spellings. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "preload/kernel/hook.h"
#include "preload/kernel/path.h"

/* Even root may not change sysfs's files, and the node's programs share ours. */
static bool is_refused(const struct route *route, int flags)
{
	if (!route->emulated || route->device || !(flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)))
		return false;
	if ((flags & O_CREAT) || access(route->path, F_OK) == 0)
		errno = EACCES;
	return true;
}

/* Gives true, with libc's kind of result in `fd`, if the call is ours to answer. */
static bool open_ourselves(const struct route *route, int flags, int *fd)
{
	*fd = -1;
	if (!route->device)
		return is_refused(route, flags);
	/* These open no device, and the stand-in gives the right answer. */
	if ((flags & (O_PATH | O_DIRECTORY)) || ((flags & O_CREAT) && (flags & O_EXCL)))
		return false;
	*fd = (int)hook_result(descriptor_open(route->device, flags));
	return true;
}

static int stream_flags(const char *mode)
{
	if (mode[0] != 'r')
		return O_WRONLY | O_CREAT;
	return strchr(mode, '+') ? O_RDWR : O_RDONLY;
}

static mode_t mode_argument(int flags, va_list rest)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter and argument lists
#define OPEN_HOOK(name, at, parameters, arguments)                                                 \
	HOOK(int, name, parameters)                                                                \
	{                                                                                          \
		struct route route = ROUTE(at, path);                                              \
		va_list rest;                                                                      \
		mode_t mode;                                                                       \
		int fd;                                                                            \
                                                                                                   \
		va_start(rest, flags);                                                             \
		mode = mode_argument(flags, rest);                                                 \
		va_end(rest);                                                                      \
		return open_ourselves(&route, flags, &fd) ? fd : NEXT(name) arguments;             \
	}

#define FORTIFIED_OPEN_HOOK(name, at, parameters, arguments)                                       \
	HOOK(int, name, parameters)                                                                \
	{                                                                                          \
		struct route route = ROUTE(at, path);                                              \
		int fd;                                                                            \
                                                                                                   \
		return open_ourselves(&route, flags, &fd) ? fd : NEXT(name) arguments;             \
	}

/* A stream writes without passing through our hooks, so it gets only a device's stand-in. */
#define STREAM_HOOK(name, parameters, arguments)                                                   \
	HOOK(FILE *, name, parameters)                                                             \
	{                                                                                          \
		struct route route = ROUTE(AT_FDCWD, path);                                        \
                                                                                                   \
		return is_refused(&route, stream_flags(mode)) ? NULL : NEXT(name) arguments;       \
	}
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
OPEN_HOOK(open, AT_FDCWD, (const char *path, int flags, ...), (route.path, flags, mode))
OPEN_HOOK(open64, AT_FDCWD, (const char *path, int flags, ...), (route.path, flags, mode))
OPEN_HOOK(openat, at, (int at, const char *path, int flags, ...), (at, route.path, flags, mode))
OPEN_HOOK(openat64, at, (int at, const char *path, int flags, ...), (at, route.path, flags, mode))

FORTIFIED_OPEN_HOOK(__open_2, AT_FDCWD, (const char *path, int flags), (route.path, flags))
FORTIFIED_OPEN_HOOK(__open64_2, AT_FDCWD, (const char *path, int flags), (route.path, flags))
FORTIFIED_OPEN_HOOK(__openat_2, at, (int at, const char *path, int flags), (at, route.path, flags))
FORTIFIED_OPEN_HOOK(__openat64_2, at, (int at, const char *path, int flags), (at, route.path, flags))

STREAM_HOOK(fopen, (const char *path, const char *mode), (route.path, mode))
STREAM_HOOK(fopen64, (const char *path, const char *mode), (route.path, mode))
STREAM_HOOK(freopen, (const char *path, const char *mode, FILE *old), (route.path, mode, old))
STREAM_HOOK(freopen64, (const char *path, const char *mode, FILE *old), (route.path, mode, old))
