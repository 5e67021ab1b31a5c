/* stat in all its spellings. On the 64-bit machines that we run on, they share one struct. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/kernel/hook.h"
#include "preload/kernel/path.h"

_Static_assert(sizeof(struct stat) == sizeof(struct stat64), "stat and stat64 are one");

/* With AT_EMPTY_PATH the call may be about `at` itself. */
static const struct char_device *device_meant(const struct route *route, int at, int flags)
{
	if ((flags & AT_EMPTY_PATH) && (!route->path || !route->path[0]))
		return descriptor_device(at);
	return route->device;
}

static int described(int result, const struct char_device *device, struct stat *status)
{
	if (result == 0)
		char_device_describe(device, status);
	return result;
}

#define STAT_HOOKS(suffix)                                                                         \
	HOOK(int, stat##suffix, (const char *path, struct stat *status))                           \
	{                                                                                          \
		struct route route = ROUTE(AT_FDCWD, path);                                        \
                                                                                                   \
		return described(NEXT(stat##suffix)(route.path, status), route.device, status);    \
	}                                                                                          \
	HOOK(int, lstat##suffix, (const char *path, struct stat *status))                          \
	{                                                                                          \
		struct route route = ROUTE(AT_FDCWD, path);                                        \
                                                                                                   \
		return described(NEXT(lstat##suffix)(route.path, status), route.device, status);   \
	}                                                                                          \
	HOOK(int, fstat##suffix, (int fd, struct stat *status))                                    \
	{                                                                                          \
		return described(NEXT(fstat##suffix)(fd, status), descriptor_device(fd), status);  \
	}                                                                                          \
	HOOK(int, fstatat##suffix, (int at, const char *path, struct stat *status, int flags))     \
	{                                                                                          \
		struct route route = ROUTE(at, path);                                              \
                                                                                                   \
		return described(NEXT(fstatat##suffix)(at, route.path, status, flags),             \
				 device_meant(&route, at, flags), status);                         \
	}

STAT_HOOKS()
STAT_HOOKS(64)

/*
 * Programs built for glibc before 2.33 call the __xstat family. Later ones hide those from dlsym,
 * and earlier ones have no fstatat.
 */
static int old_stat(int at, const char *path, struct stat *status, int flags)
{
	struct route route = ROUTE(at, path);
	int result = fstatat_slot ? NEXT(fstatat)(at, route.path, status, flags)
				  : (int)syscall(SYS_newfstatat, at, route.path, status, flags);

	return described(result, device_meant(&route, at, flags), status);
}

#define UNUSED __attribute__((unused))

#define OLD_STAT_HOOKS(suffix)                                                                     \
	EXPORT_AS(int, __xstat##suffix,                                                            \
		  (UNUSED int layout, const char *path, struct stat *status))                      \
	{                                                                                          \
		return old_stat(AT_FDCWD, path, status, 0);                                        \
	}                                                                                          \
	EXPORT_AS(int, __lxstat##suffix,                                                           \
		  (UNUSED int layout, const char *path, struct stat *status))                      \
	{                                                                                          \
		return old_stat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);                      \
	}                                                                                          \
	EXPORT_AS(int, __fxstat##suffix, (UNUSED int layout, int fd, struct stat *status))         \
	{                                                                                          \
		return fd < 0 ? (int)hook_result(-EBADF)                                           \
			      : old_stat(fd, "", status, AT_EMPTY_PATH);                           \
	}                                                                                          \
	EXPORT_AS(int, __fxstatat##suffix,                                                         \
		  (UNUSED int layout, int at, const char *path, struct stat *status, int flags))   \
	{                                                                                          \
		return old_stat(at, path, status, flags);                                          \
	}

OLD_STAT_HOOKS()
OLD_STAT_HOOKS(64)

HOOK(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *status))
{
	struct route route = ROUTE(at, path);
	int result = NEXT(statx)(at, route.path, flags, mask, status);

	if (result == 0)
		char_device_describe_statx(device_meant(&route, at, flags), status);
	return result;
}
