/*
 * Whether something in the process has itself told when memory is unmapped, as a registration cache
 * must. It stands in for munmap(), rewrites that function's first instructions, or has a
 * userfaultfd.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/check/check.h"

/* The munmap() that is found first, and the one after ours, as their files have them. */
static struct entry_point {
	const void *address;
	uint8_t code[16];
} entries[2];

static _Atomic bool is_monitored;

void monitors_start(void)
{
	entries[0].address = dlsym(RTLD_DEFAULT, "munmap");
	entries[1].address = dlsym(RTLD_NEXT, "munmap");
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		/* A library that is set up before ours may have been at them already. */
		if (!trail_read_original(entries[i].address, entries[i].code,
					 sizeof entries[i].code))
			memcpy(entries[i].code, entries[i].address, sizeof entries[i].code);
		is_monitored |= !trail_is_runtime(entries[i].address);
	}
}

static bool is_rewritten(const struct entry_point *entry)
{
	return memcmp(entry->address, entry->code, sizeof entry->code) != 0;
}

static bool is_userfaultfd(int folder, const char *name)
{
	char target[32] = "";

	syscall(SYS_readlinkat, folder, name, target, sizeof target - 1);
	return strcmp(target, "anon_inode:[userfaultfd]") == 0;
}

/* Without opendir(), which allocates. */
static bool has_userfaultfd(void)
{
	int folder = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_CLOEXEC);
	_Alignas(struct dirent64) char listing[1024];
	bool found = false;
	long size;

	if (folder < 0)
		return false;
	while (!found && (size = syscall(SYS_getdents64, folder, listing, sizeof listing)) > 0) {
		for (long at = 0; at < size && !found;) {
			const struct dirent64 *entry = (const struct dirent64 *)(listing + at);

			found = is_userfaultfd(folder, entry->d_name);
			at += entry->d_reclen;
		}
	}
	syscall(SYS_close, folder);
	return found;
}

bool unmapping_is_monitored(void)
{
	int callers_errno = errno;

	/* The second test sees a monitor that has rewritten every library's table of addresses. */
	if (!is_monitored &&
	    (is_rewritten(&entries[0]) || (const void *)munmap != entries[0].address ||
	     is_rewritten(&entries[1]) || has_userfaultfd()))
		is_monitored = true;
	errno = callers_errno;
	return is_monitored;
}
