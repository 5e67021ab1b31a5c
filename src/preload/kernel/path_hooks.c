/* The other calls that take a path or give one back. */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "preload/kernel/hook.h"
#include "preload/kernel/path.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists
#define REDIRECT(type, name, at, parameters, arguments)                                            \
	HOOK(type, name, parameters)                                                               \
	{                                                                                          \
		path = ROUTE(at, path).path;                                                       \
		return NEXT(name) arguments;                                                       \
	}
// NOLINTEND(bugprone-macro-parentheses)

#define CWD AT_FDCWD

// clang-format off
REDIRECT(int, access, CWD, (const char *path, int mode), (path, mode))
REDIRECT(int, eaccess, CWD, (const char *path, int mode), (path, mode))
REDIRECT(int, euidaccess, CWD, (const char *path, int mode), (path, mode))
REDIRECT(int, faccessat, at, (int at, const char *path, int mode, int flags),
	 (at, path, mode, flags))

REDIRECT(int, chdir, CWD, (const char *path), (path))

REDIRECT(ssize_t, readlink, CWD, (const char *path, char *text, size_t size), (path, text, size))
REDIRECT(ssize_t, readlinkat, at, (int at, const char *path, char *text, size_t size),
	 (at, path, text, size))
REDIRECT(ssize_t, __readlink_chk, CWD, (const char *path, char *text, size_t size, size_t room),
	 (path, text, size, room))
REDIRECT(ssize_t, __readlinkat_chk, at,
	 (int at, const char *path, char *text, size_t size, size_t room),
	 (at, path, text, size, room))

REDIRECT(int, statfs, CWD, (const char *path, void *status), (path, status))
REDIRECT(int, statfs64, CWD, (const char *path, void *status), (path, status))
REDIRECT(int, statvfs, CWD, (const char *path, void *status), (path, status))
REDIRECT(int, statvfs64, CWD, (const char *path, void *status), (path, status))

/* `ls -l` complains without these. */
REDIRECT(ssize_t, getxattr, CWD, (const char *path, const char *name, void *value, size_t size),
	 (path, name, value, size))
REDIRECT(ssize_t, lgetxattr, CWD, (const char *path, const char *name, void *value, size_t size),
	 (path, name, value, size))
REDIRECT(ssize_t, listxattr, CWD, (const char *path, char *list, size_t size), (path, list, size))
REDIRECT(ssize_t, llistxattr, CWD, (const char *path, char *list, size_t size), (path, list, size))
// clang-format on

HOOK(char *, getcwd, (char *path, size_t size))
{
	return path_disguise(NEXT(getcwd)(path, size));
}

HOOK(char *, __getcwd_chk, (char *path, size_t size, size_t room))
{
	return path_disguise(NEXT(__getcwd_chk)(path, size, room));
}

HOOK(char *, canonicalize_file_name, (const char *path))
{
	struct route route = ROUTE(AT_FDCWD, path);

	if (route.device)
		return strdup(route.device->path);
	return path_disguise(NEXT(canonicalize_file_name)(route.path));
}

HOOK(char *, realpath, (const char *path, char *resolved))
{
	struct route route;

	/* Before glibc 2.36 the next realpath is the oldest version, which cannot allocate. */
	if (!resolved)
		return hook_canonicalize_file_name(path);
	route = ROUTE(AT_FDCWD, path);
	if (route.device)
		return memcpy(resolved, route.device->path, strlen(route.device->path) + 1);
	return path_disguise(NEXT(realpath)(route.path, resolved));
}

HOOK(char *, __realpath_chk, (const char *path, char *resolved, size_t room))
{
	/* Too little room is libc's to report. */
	return room < PATH_MAX ? NEXT(__realpath_chk)(path, resolved, room)
			       : hook_realpath(path, resolved);
}

static void *open_folder(const char *path)
{
	return opendir(path);
}

static struct dirent *read_folder(void *folder)
{
	return readdir(folder);
}

static void close_folder(void *folder)
{
	closedir(folder);
}

/* libc's glob calls its own opendir and stat, unless it is handed others. */
static int glob_flags(const char *pattern, int flags, glob_t *found)
{
	bool is_near = strncmp(pattern, "/sys/", strlen("/sys/")) == 0 ||
		       strncmp(pattern, "/dev/", strlen("/dev/")) == 0;

	if ((flags & GLOB_ALTDIRFUNC) || !(is_near || path_may_be_ours(pattern)))
		return flags;
	found->gl_opendir = open_folder;
	found->gl_readdir = read_folder;
	found->gl_closedir = close_folder;
	found->gl_stat = stat;
	found->gl_lstat = lstat;
	return flags | GLOB_ALTDIRFUNC;
}

HOOK(int, glob, (const char *pattern, int flags, void *on_error, glob_t *found))
{
	return NEXT(glob)(pattern, glob_flags(pattern, flags, found), on_error, found);
}

HOOK(int, glob64, (const char *pattern, int flags, void *on_error, glob_t *found))
{
	return NEXT(glob64)(pattern, glob_flags(pattern, flags, found), on_error, found);
}
