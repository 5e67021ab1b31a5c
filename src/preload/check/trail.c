#include "preload/check/trail.h"

#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct module {
	uintptr_t address; /* that is looked for */
	uintptr_t base;
	off_t offset;	  /* of the address, in the file */
	const char *path; /* empty for the program, NULL if the address is in no module */
};

static int consider(struct dl_phdr_info *info, size_t size, void *argument)
{
	struct module *module = argument;

	(void)size;
	for (unsigned i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

		if (segment->p_type != PT_LOAD ||
		    module->address - info->dlpi_addr - segment->p_vaddr >= segment->p_memsz)
			continue;
		module->base = info->dlpi_addr;
		module->offset = (off_t)(module->address - info->dlpi_addr - segment->p_vaddr +
					 segment->p_offset);
		module->path = info->dlpi_name;
		return 1;
	}
	return 0;
}

/* Not by dladdr(), which waits for any dlopen() that is running constructors. */
static struct module module_at(uintptr_t address)
{
	struct module module = { .address = address };

	dl_iterate_phdr(consider, &module);
	return module;
}

static bool is_named(const struct module *module, const char *start)
{
	return module->path && strncmp(basename(module->path), start, strlen(start)) == 0;
}

/* A sanitizer stands between us and backtrace(). */
static bool is_ours(const struct module *module)
{
	return module->base == module_at((uintptr_t)is_ours).base || is_named(module, "libasan.");
}

bool trail_is_runtime(const void *code)
{
	struct module module = module_at((uintptr_t)code);

	return is_ours(&module) || is_named(&module, "libc.") || is_named(&module, "libc-") ||
	       is_named(&module, "libtsan.");
}

bool trail_read_original(const void *code, void *bytes, size_t size)
{
	struct module module = module_at((uintptr_t)code);
	long fd =
		module.path ? syscall(SYS_openat, AT_FDCWD, module.path, O_RDONLY | O_CLOEXEC) : -1;

	if (fd < 0)
		return false;

	bool is_whole = pread((int)fd, bytes, size, module.offset) == (ssize_t)size;

	syscall(SYS_close, fd);
	return is_whole;
}

bool trail_same_module(const void *code, const void *other)
{
	return module_at((uintptr_t)code).base == module_at((uintptr_t)other).base;
}

void trail_take(struct trail *trail)
{
	trail->depth = backtrace(trail->addresses, TRAIL_DEPTH);
}

static void describe_frame(const struct module *module, struct site_frame *frame)
{
	/* A return address may already belong to the next line. */
	frame->address = module->address - module->base - 1;
	if (module->path[0])
		snprintf(frame->module, sizeof frame->module, "%s", module->path);
	else
		syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", frame->module,
			sizeof frame->module - 1);
}

void trail_describe(const struct trail *trail, struct site *site)
{
	unsigned count = 0;

	memset(site, 0, sizeof *site);
	for (int i = 0; i < trail->depth && count < SITE_FRAMES; i++) {
		struct module module = module_at((uintptr_t)trail->addresses[i]);

		/* Only the start of the process or of a thread lies beyond. */
		if (!module.path || (count && is_named(&module, "libc.")))
			return;
		if (!is_ours(&module) && !is_named(&module, "librdmacm."))
			describe_frame(&module, &site->frames[count++]);
	}
}

bool trail_is_rdmacms(const struct trail *trail)
{
	for (int i = 0; i < trail->depth; i++) {
		struct module module = module_at((uintptr_t)trail->addresses[i]);

		if (!is_ours(&module))
			return is_named(&module, "librdmacm.");
	}
	return false;
}
