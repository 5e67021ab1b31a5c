/*
 * Memory that goes while it is registered. A card goes on using the old pages, which the program
 * can no longer see; we would use whatever is mapped there next.
 *
 * munmap() is caught in the act. free() unmaps without calling it, so regions are also looked at
 * when they are used, when they are deregistered, and from time to time.
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/check/check.h"
#include "preload/kernel/hook.h"

static bool is_mapped(const void *start, size_t length)
{
	size_t lead = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
	int callers_errno = errno;
	bool mapped =
		syscall(SYS_msync, (const char *)start - lead, lead + length, MS_ASYNC) == 0 ||
		errno != ENOMEM;

	errno = callers_errno;
	return mapped;
}

/* NULL unless it is a region of the program's own memory. */
static const struct ibv_mr *region_of(const struct dossier *dossier)
{
	if (!dossier->pins_memory)
		return NULL;

	const struct ibv_mr *mr = &container_of(dossier->handle, struct face_mr, handle)->verbs;

	return mr->addr ? mr : NULL;
}

static void say_unmapped(struct dossier *dossier, const struct trail *called)
{
	const struct ibv_mr *mr = region_of(dossier);

	say(FINDING(UNMAPPED_MEMORY, &dossier->subject, .called = called),
	    "memory among its %zu bytes at %p was %s while registered; call ibv_dereg_mr first",
	    mr->length, mr->addr, called ? "unmapped" : "unmapped or freed");
}

void region_look(struct dossier *dossier)
{
	const struct ibv_mr *mr = region_of(dossier);

	if (mr && !is_mapped(mr->addr, mr->length))
		say_unmapped(dossier, NULL);
}

void regions_look(void)
{
	dossiers_lock();
	list_for_each(dossier, &dossiers, struct dossier, in_process)
		region_look(dossier);
	dossiers_unlock();
}

bool regions_vouch_for(const struct span *memory)
{
	for (uint32_t i = 0; i < memory->count; i++) {
		if (!is_mapped(memory->parts[i].iov_base, memory->parts[i].iov_len)) {
			regions_look();
			return false;
		}
	}
	return true;
}

static void look_at_range(uintptr_t start, size_t length)
{
	dossiers_lock();
	list_for_each(dossier, &dossiers, struct dossier, in_process) {
		const struct ibv_mr *mr = region_of(dossier);
		struct trail trail;

		if (!mr || start >= (uintptr_t)mr->addr + mr->length ||
		    start + length <= (uintptr_t)mr->addr)
			continue;
		trail_take(&trail);
		say_unmapped(dossier, &trail);
	}
	dossiers_unlock();
}

HOOK(int, munmap, (void *start, size_t length))
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	/* Beforehand, so that the watchdog, which cannot say where, does not speak first. */
	if (checker && (uintptr_t)start % page == 0)
		look_at_range((uintptr_t)start, align_up(length, page));
	return NEXT(munmap)(start, length);
}
