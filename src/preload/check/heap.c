/*
 * Blocks of the heap that are freed with a region inside. A region that reaches beyond the block is
 * somebody's registration of whole pages, and goes on being right.
 *
 * Every free() of the process comes here, so regions are kept by the page that they begin in. The
 * loader frees under its own lock, so ours is another than the dossiers', and nothing is called
 * under it.
 */
#include <dlfcn.h>

#include "preload/check/check.h"
#include "preload/kernel/hook.h"

enum { BUCKETS = 4096, BUCKET_BYTES = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list buckets[BUCKETS];
static _Atomic uint32_t in_bucket[BUCKETS], in_all;
/* NULL if the allocator cannot tell. */
static size_t (*size_of_block)(void *block);

void heap_start(void)
{
	void *usable_size = dlsym(RTLD_NEXT, "malloc_usable_size");

	if (trail_same_module(usable_size, dlsym(RTLD_NEXT, "free")))
		size_of_block = (size_t(*)(void *))usable_size;
}

void heap_after_fork(void)
{
	pthread_mutex_init(&lock, NULL);
}

void heap_add(struct pinning *pinning)
{
	size_t bucket = pinning->memory.start / BUCKET_BYTES % BUCKETS;

	pthread_mutex_lock(&lock);
	if (!in_bucket[bucket]++)
		list_init(&buckets[bucket]);
	list_append(&buckets[bucket], &pinning->in_bucket);
	in_all++;
	pthread_mutex_unlock(&lock);
}

void heap_remove(struct pinning *pinning)
{
	if (!list_is_linked(&pinning->in_bucket))
		return;
	pthread_mutex_lock(&lock);
	list_remove(&pinning->in_bucket);
	in_bucket[pinning->memory.start / BUCKET_BYTES % BUCKETS]--;
	in_all--;
	pthread_mutex_unlock(&lock);
}

static bool bucket_has_one_in(size_t bucket, struct stretch block)
{
	bool found = false;

	pthread_mutex_lock(&lock);
	list_for_each(pinning, &buckets[bucket], struct pinning, in_bucket)
		found |= stretch_holds(block, pinning->memory);
	pthread_mutex_unlock(&lock);
	return found;
}

/* The block at `start` if it holds a region, and else an empty one. */
static struct stretch registered_block(void *start)
{
	if (!start || !in_all || !size_of_block)
		return (struct stretch){ 0 };

	struct stretch block = { (uintptr_t)start, (uintptr_t)start + size_of_block(start) };
	size_t first = block.start / BUCKET_BYTES;
	size_t last = MIN_OF(block.end / BUCKET_BYTES, first + BUCKETS - 1);

	for (size_t page = first; page <= last; page++)
		if (in_bucket[page % BUCKETS] && bucket_has_one_in(page % BUCKETS, block))
			return block;
	return (struct stretch){ 0 };
}

HOOK(void, free, (void *start))
{
	static _Thread_local bool is_looking_up __attribute__((tls_model("initial-exec")));
	struct stretch block = registered_block(start);

	if (block.end)
		regions_freed(block);
	/* Looking for the next free() may free the last error of dlsym(), which is then lost. */
	if (unlikely(!free_slot)) {
		if (is_looking_up)
			return;
		is_looking_up = true;
		free_resolve();
	}
	NEXT(free)(start);
}

HOOK(void *, realloc, (void *start, size_t size))
{
	struct stretch block = registered_block(start);
	void *moved = NEXT(realloc)(start, size);

	if (block.end && (uintptr_t)moved != block.start && (moved || !size))
		regions_freed(block);
	return moved;
}
