#include "cli/reach.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/failure.h"
#include "link/shm_layout.h"

/* As the kernel has them. */
enum { MAX_INTERPRETERS = 5, SCRIPT_LINE_SIZE = 256 };

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

static bool is_program(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0;
}

char *reach_find_program(const char *command)
{
	const char *folders = getenv("PATH");

	if (strchr(command, '/'))
		return is_program(command) ? format_text("%s", command) : NULL;
	for (folders = folders ? folders : "/bin:/usr/bin";; folders++) {
		int length = (int)strcspn(folders, ":");
		char *path = format_text("%.*s%s%s", length, folders, length ? "/" : "", command);

		if (is_program(path))
			return path;
		free(path);
		if (!*(folders += length))
			return NULL;
	}
}

static bool read_at(int fd, void *room, size_t size, uint64_t offset)
{
	return pread(fd, room, size, (off_t)offset) == (ssize_t)size;
}

/* What a script's first line names, as a new string; or NULL. */
static char *interpreter_of(int fd)
{
	char line[SCRIPT_LINE_SIZE + 1] = "";

	if (pread(fd, line, SCRIPT_LINE_SIZE, 0) < 2 || strncmp(line, "#!", 2) != 0)
		return NULL;

	const char *name = line + 2 + strspn(line + 2, " \t");

	return format_text("%.*s", (int)strcspn(name, " \t\n"), name);
}

static bool has_soname(int fd, const Elf64_Phdr *dynamic)
{
	Elf64_Dyn entry;

	for (uint64_t at = 0; at < dynamic->p_filesz; at += sizeof entry) {
		if (!read_at(fd, &entry, sizeof entry, dynamic->p_offset + at) || !entry.d_tag)
			break;
		if (entry.d_tag == DT_SONAME)
			return true;
	}
	return false;
}

/* The loader itself names no interpreter either, but it is a library. */
static bool is_static(int fd, const Elf64_Ehdr *header)
{
	Elf64_Phdr segment;

	for (uint64_t i = 0; i < header->e_phnum; i++)
		if (!read_at(fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment) ||
		    segment.p_type == PT_INTERP ||
		    (segment.p_type == PT_DYNAMIC && has_soname(fd, &segment)))
			return false;
	return true;
}

static const char *fault_of_format(int fd)
{
	Elf64_Ehdr header;

	if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != OWN_MACHINE)
		return "is built for another kind of processor";
	return is_static(fd, &header) ? "is statically linked" : NULL;
}

/* The loader ignores LD_PRELOAD in a program that gains privilege by starting. */
static const char *fault_of_privilege(const char *path)
{
	struct statvfs mount;
	struct stat status;

	if (stat(path, &status) < 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ||
	    (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
		return NULL;
	if ((status.st_mode & S_ISUID) && status.st_uid != getuid())
		return "is setuid";
	if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != getgid())
		return "is setgid";
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";
	return NULL;
}

/* Follows `*path` to the program that the kernel would load. That need not be readable. */
static const char *fault_of(char **path)
{
	for (int depth = 0; depth <= MAX_INTERPRETERS && is_program(*path); depth++) {
		int fd = open(*path, O_RDONLY | O_CLOEXEC);
		char *interpreter = interpreter_of(fd);
		const char *fault = fault_of_format(fd);

		if (fd >= 0)
			close(fd);
		if (!interpreter)
			return fault ? fault : fault_of_privilege(*path);
		free(*path);
		*path = interpreter;
	}
	return NULL;
}

void reach_warn(const char *command)
{
	char *path = reach_find_program(command);
	const char *fault = path ? fault_of(&path) : NULL;

	if (fault)
		complain("warning: %s %s, so it cannot load nohca's library and sees no adapter",
			 path, fault);
	free(path);
}

void reach_check_limits(void)
{
	enum { KIB = 1024 };
	const size_t needed = MAX_OF(sizeof(struct segment), sizeof(struct ring_pair));
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_max < needed)
		die("the hard limit on the size of files (ulimit -Hf) is %ju KiB, and an adapter's "
		    "shared memory needs %zu KiB",
		    (uintmax_t)limit.rlim_max / KIB, (needed + KIB - 1) / KIB);
}
