/*
 * The calls that list a folder. Three real folders have emulated paths directly in them. Their
 * listings leave out the host's own entries of such names, and end with the node's.
 */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "control/place.h"
#include "preload/kernel/hook.h"
#include "preload/kernel/path.h"

_Static_assert(sizeof(struct dirent) == sizeof(struct dirent64), "dirent and dirent64 are one");

static struct parent {
	const char *path;
	struct stat status;
} parents[] = { { .path = "/sys/class" }, { .path = "/sys/class/misc" }, { .path = "/dev" } };

/* They are reused and never freed, so that no lock is needed, which a fork could leave held. */
static struct listing {
	DIR *_Atomic hosts;
	DIR *_Atomic nodes; /* NULL in a free one */
	const char *path;
	struct listing *next;
} * _Atomic listings;

static atomic_int listing_count;

static int begin(int fd, struct listing **listing);
static void end(struct listing *listing);
static struct dirent *next_entry(struct listing *listing, struct dirent *(*next)(DIR *));
static struct listing *listing_of(const DIR *folder);

#define READ_HOOK(name)                                                                            \
	HOOK(struct dirent *, name, (DIR * folder))                                                \
	{                                                                                          \
		struct listing *listing = listing_of(folder);                                      \
                                                                                                   \
		return listing ? next_entry(listing, NEXT(name)) : NEXT(name)(folder);             \
	}

READ_HOOK(readdir)
READ_HOOK(readdir64)

HOOK(void, rewinddir, (DIR * folder))
{
	struct listing *listing = listing_of(folder);

	if (listing)
		NEXT(rewinddir)(listing->nodes);
	NEXT(rewinddir)(folder);
}

HOOK(int, closedir, (DIR * folder))
{
	struct listing *listing = listing_of(folder);

	if (listing)
		end(listing);
	return NEXT(closedir)(folder);
}

HOOK(DIR *, opendir, (const char *path))
{
	DIR *folder = NEXT(opendir)(ROUTE(AT_FDCWD, path).path);
	struct listing *listing = NULL;
	int error = folder ? begin(dirfd(folder), &listing) : 0;

	if (error) {
		NEXT(closedir)(folder);
		errno = -error;
		return NULL;
	}
	if (listing)
		listing->hosts = folder;
	return folder;
}

/* Ours comes first, because a failure must leave `fd` open. */
HOOK(DIR *, fdopendir, (int fd))
{
	struct listing *listing = NULL;

	if (hook_result(begin(fd, &listing)))
		return NULL;

	DIR *folder = NEXT(fdopendir)(fd);

	if (listing && folder)
		listing->hosts = folder;
	else if (listing)
		end(listing);
	return folder;
}

static void find_parents(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(parents); i++)
		syscall(SYS_newfstatat, AT_FDCWD, parents[i].path, &parents[i].status, 0);
}

/* Which of the three that is, by whatever name it was reached; or NULL. Keeps errno. */
static const char *parent_at(int at, const char *path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const char *found = NULL;
	struct stat status;
	int saved = errno;

	if (place_of_process() && syscall(SYS_newfstatat, at, path, &status, AT_EMPTY_PATH) == 0) {
		pthread_once(&once, find_parents);
		for (size_t i = 0; i < ARRAY_SIZE(parents); i++)
			if (status.st_dev == parents[i].status.st_dev &&
			    status.st_ino == parents[i].status.st_ino)
				found = parents[i].path;
	}
	errno = saved;
	return found;
}

static struct listing *take_listing(DIR *nodes)
{
	struct listing *listing = listings;

	while (listing && !atomic_compare_exchange_strong(&listing->nodes, &(DIR *){ NULL }, nodes))
		listing = listing->next;
	if (!listing && (listing = calloc(1, sizeof *listing))) {
		listing->nodes = nodes;
		listing->next = listings;
		while (!atomic_compare_exchange_weak(&listings, &listing->next, listing))
			;
	}
	return listing;
}

/* A node that has gone has no entries. A shortage is an error, since the list would be false. */
static __attribute__((noinline)) int open_nodes_folder(const char *path, struct listing **listing)
{
	char in_node[2 * PATH_MAX];
	int saved = errno, error = 0;

	snprintf(in_node, sizeof in_node, "%s%s", place_of_process()->node_root, path);

	DIR *nodes = NEXT(opendir)(in_node);

	if (!nodes) {
		error = errno == EMFILE || errno == ENFILE || errno == ENOMEM ? -errno : 0;
	} else if ((*listing = take_listing(nodes))) {
		(*listing)->path = path;
		listing_count++;
	} else {
		NEXT(closedir)(nodes);
		error = -ENOMEM;
	}
	errno = saved;
	return error;
}

/* Leaves `listing` alone for a folder with nothing to add. */
static int begin(int fd, struct listing **listing)
{
	const char *path = parent_at(fd, "");

	return path ? open_nodes_folder(path, listing) : 0;
}

static void end(struct listing *listing)
{
	int saved = errno;

	listing->hosts = NULL;
	listing_count--;
	NEXT(closedir)(atomic_exchange(&listing->nodes, NULL));
	errno = saved;
}

static struct listing *listing_of(const DIR *folder)
{
	if (likely(!listing_count) || !folder)
		return NULL;

	struct listing *listing = listings;

	while (listing && listing->hosts != folder)
		listing = listing->next;
	return listing;
}

static bool is_emulated_in(const struct listing *listing, const struct dirent *entry)
{
	char path[sizeof "/sys/class/misc/" + NAME_MAX];

	snprintf(path, sizeof path, "%s/%s", listing->path, entry->d_name);
	return path_is_emulated(path);
}

static struct dirent *next_entry(struct listing *listing, struct dirent *(*next)(DIR *))
{
	struct dirent *entry;

	while ((entry = next(listing->hosts)))
		if (!is_emulated_in(listing, entry))
			return entry;
	while ((entry = next(listing->nodes)) && !is_emulated_in(listing, entry))
		;
	return entry;
}

/* libc's scandir calls its own readdir. */
struct scan {
	struct dirent ***list;
	int (*filter)(const struct dirent *entry);
	int (*compare)(const void *left, const void *right);
};

static int add_entry(struct dirent ***list, int count, const struct dirent *entry)
{
	size_t size = offsetof(struct dirent, d_name) + strlen(entry->d_name) + 1;
	struct dirent **longer = reallocarray(*list, (size_t)count + 1, sizeof(struct dirent *));

	if (longer)
		*list = longer;
	if (longer && (longer[count] = malloc(sizeof *entry))) {
		memcpy(longer[count], entry, size);
		return count + 1;
	}
	while (count)
		free((*list)[--count]);
	free(*list);
	return -ENOMEM;
}

static int scan_parent(const char *path, struct scan scan)
{
	DIR *folder = hook_opendir(path);
	struct dirent **list = NULL;
	int count = 0;

	if (!folder)
		return -1;
	for (const struct dirent *entry; count >= 0 && (entry = hook_readdir(folder));)
		if (!scan.filter || scan.filter(entry))
			count = add_entry(&list, count, entry);
	hook_closedir(folder);
	if (count > 0 && scan.compare)
		qsort(list, (size_t)count, sizeof(struct dirent *), scan.compare);
	if (count >= 0)
		*scan.list = list;
	return (int)hook_result(count);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter and argument lists
#define SCAN_HOOK(name, at, parameters, arguments)                                                 \
	HOOK(int, name, parameters)                                                                \
	{                                                                                          \
		path = ROUTE(at, path).path;                                                       \
                                                                                                   \
		const char *parent = path && *path ? parent_at(at, path) : NULL;                   \
                                                                                                   \
		return parent ? scan_parent(parent, (struct scan){ list, filter, compare })        \
			      : NEXT(name) arguments;                                              \
	}
// NOLINTEND(bugprone-macro-parentheses)

#define SCAN_PARAMETERS const char *path, void *list, void *filter, void *compare
#define SCAN_ARGUMENTS path, list, filter, compare

SCAN_HOOK(scandir, AT_FDCWD, (SCAN_PARAMETERS), (SCAN_ARGUMENTS))
SCAN_HOOK(scandir64, AT_FDCWD, (SCAN_PARAMETERS), (SCAN_ARGUMENTS))
SCAN_HOOK(scandirat, at, (int at, SCAN_PARAMETERS), (at, SCAN_ARGUMENTS))
SCAN_HOOK(scandirat64, at, (int at, SCAN_PARAMETERS), (at, SCAN_ARGUMENTS))
