/*
 * Memory that goes while it is registered. A card goes on using the old pages, which the program
 * can no longer see; we would use whatever is mapped there next.
 *
 * munmap() and free() are caught in the act. Memory has other ways to go, so regions are also
 * looked at when they are used, when they are deregistered, and from time to time.
 *
 * A registration cache lets memory go first, on purpose, and deregisters when it gets round to it.
 * So in a process that can have one, the mistake is only to use such a region again.
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/check/check.h"
#include "preload/kernel/hook.h"

/* The regions whose `gone` is known. */
static struct list stale = { &stale, &stale };

/* Not by msync(), for which valgrind would blame the program if the pages have a heap block's edge.
 */
static bool is_mapped(uintptr_t start, size_t length)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uintptr_t end = start + length;
	int callers_errno = errno;
	uint8_t resident[1024];
	size_t step = sizeof resident * page;
	bool mapped = true;

	for (start -= start % page; mapped && start < end; start += step)
		mapped = syscall(SYS_mincore, start, MIN_OF(end - start, step), resident) == 0 ||
			 errno != ENOMEM;
	errno = callers_errno;
	return mapped;
}

static bool overlap(struct stretch a, struct stretch b)
{
	return MAX_OF(a.start, b.start) < MIN_OF(a.end, b.end);
}

void region_open(struct dossier *dossier)
{
	struct pinning *pinning = &dossier->pinning;

	*pinning = (struct pinning){ 0 };
	list_init(&pinning->in_stale);
	list_init(&pinning->in_bucket);
	if (dossier->handle->type->kind != HANDLE_MR)
		return;

	const struct mr *mr = container_of(dossier->handle, struct face_mr, handle)->mr;
	const struct region *region = &mr->region;

	if (!region->length || (region->access & (IBV_ACCESS_ON_DEMAND | ACCESS_ON_DEVICE)))
		return;
	pinning->memory = (struct stretch){ region->address, region->address + region->length };
	pinning->iova = region->iova;
	pinning->key = mr->key;
	heap_add(pinning);
}

void region_close(struct dossier *dossier)
{
	list_remove(&dossier->pinning.in_stale);
	heap_remove(&dossier->pinning);
}

void region_changed(struct handle *handle)
{
	if (!handle->dossier)
		return;
	dossiers_lock();
	region_close(handle->dossier);
	region_open(handle->dossier);
	dossiers_unlock();
}

static void say_gone(struct dossier *dossier, enum remark_level level, const struct trail *called,
		     const char *how, const char *advice)
{
	struct stretch memory = dossier->pinning.memory;

	say(&(struct statement){ level, TOPIC_UNMAPPED_MEMORY, &dossier->subject, called, false },
	    "memory among its %zu bytes at %p was %s while registered%s",
	    (size_t)(memory.end - memory.start), (void *)memory.start, how, advice);
}

static void judge(struct dossier *dossier, const struct trail *called, const char *how)
{
	if (unmapping_is_monitored())
		say_gone(dossier, REMARK_NOTE, called, how,
			 ", as a registration cache lets happen; it must not be used again");
	else
		say_gone(dossier, REMARK_FINDING, called, how, "; call ibv_dereg_mr first");
}

void region_look(struct dossier *dossier)
{
	struct pinning *pinning = &dossier->pinning;
	struct stretch memory = pinning->memory;

	if (!memory.end || pinning->is_judged || is_mapped(memory.start, memory.end - memory.start))
		return;
	pinning->is_judged = true;
	judge(dossier, NULL, "unmapped or freed");
}

void regions_look(void)
{
	dossiers_lock();
	list_for_each(dossier, &dossiers, struct dossier, in_process)
		region_look(dossier);
	dossiers_unlock();
}

bool regions_are_mapped(const struct span *memory)
{
	for (uint32_t i = 0; i < memory->count; i++)
		if (!is_mapped((uintptr_t)memory->parts[i].iov_base, memory->parts[i].iov_len))
			return false;
	return true;
}

static void say_used(struct dossier *dossier, const char *how)
{
	struct trail trail;

	trail_take(&trail);
	say_gone(dossier, REMARK_FINDING, &trail, how, ", and a request now names it");
}

/* Where the entry lies in the region's memory. It is empty if it has another key. */
static struct stretch named_by(const struct ibv_sge *sge, const struct pinning *pinning)
{
	uintptr_t start = pinning->memory.start + (sge->addr - pinning->iova);

	return (struct stretch){ start, sge->lkey == pinning->key ? start + sge->length : start };
}

void regions_posted(const struct ibv_sge *sges, int count)
{
	dossiers_lock();
	list_for_each(dossier, &stale, struct dossier, pinning.in_stale)
		for (int i = 0; i < count; i++)
			if (overlap(named_by(&sges[i], &dossier->pinning), dossier->pinning.gone))
				say_used(dossier, "unmapped");
	dossiers_unlock();
}

void regions_posted_in_vain(const struct ibv_sge *sges, int count)
{
	dossiers_lock();
	list_for_each(dossier, &dossiers, struct dossier, in_process) {
		for (int i = 0; i < count && dossier->pinning.memory.end; i++) {
			struct stretch named = named_by(&sges[i], &dossier->pinning);

			if (named.end != named.start && !is_mapped(named.start, sges[i].length))
				say_used(dossier, "unmapped or freed");
		}
	}
	dossiers_unlock();
}

void regions_freed(struct stretch block)
{
	struct trail trail;

	/* A cache may go on using what is freed and not unmapped: the pages are the same. */
	if (unmapping_is_monitored())
		return;
	trail_take(&trail);
	dossiers_lock();
	list_for_each(dossier, &dossiers, struct dossier, in_process) {
		if (!dossier->pinning.memory.end || !stretch_holds(block, dossier->pinning.memory))
			continue;
		dossier->pinning.is_judged = true;
		judge(dossier, &trail, "freed");
	}
	dossiers_unlock();
}

static void unmapping(struct stretch pages)
{
	dossiers_lock();
	list_for_each(dossier, &dossiers, struct dossier, in_process) {
		struct pinning *pinning = &dossier->pinning;
		struct trail trail;

		if (!overlap(pages, pinning->memory) || list_is_linked(&pinning->in_stale))
			continue;
		pinning->gone = pages;
		pinning->is_judged = true;
		list_append(&stale, &pinning->in_stale);
		trail_take(&trail);
		judge(dossier, &trail, "unmapped");
	}
	dossiers_unlock();
}

HOOK(int, munmap, (void *start, size_t length))
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uintptr_t first = (uintptr_t)start;

	/* Beforehand, so that the watchdog, which cannot say where, does not speak first. */
	if (checker && first % page == 0)
		unmapping((struct stretch){ first, first + align_up(length, page) });
	return NEXT(munmap)(start, length);
}
