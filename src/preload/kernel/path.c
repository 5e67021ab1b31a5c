#include "preload/kernel/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "control/place.h"

static const char *after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static bool is_within(const char *path, const char *folder)
{
	const char *rest = after(path, folder);

	return rest && (*rest == '\0' || *rest == '/');
}

/* The first also takes in infiniband_verbs, infiniband_mad and the like. */
bool path_is_emulated(const char *path)
{
	return after(path, "/sys/class/infiniband") || is_within(path, "/sys/class/misc/rdma_cm") ||
	       is_within(path, "/dev/infiniband");
}

/* ".." is how a program that walks a tree gets out of ours again. */
bool path_may_be_ours(const char *path)
{
	return path &&
	       (strstr(path, "infiniband") || strstr(path, "rdma_cm") || strstr(path, "uverbs") ||
		strstr(path, "umad") || strstr(path, "issm") || strcmp(path, "..") == 0);
}

char *path_disguise(char *path)
{
	const struct place *place = path ? place_of_process() : NULL;
	const char *rest = place ? after(path, place->node_root) : NULL;

	if (rest && path_is_emulated(rest))
		memmove(path, rest, strlen(rest) + 1);
	return path;
}

/* Writes the path of the folder `at`. snprintf is not safe in a signal handler. */
static bool find_base(int at, char base[PATH_MAX])
{
	static const char links[] = "/proc/self/fd/";
	char link[sizeof links + sizeof "2147483647"];
	char *start = link + sizeof link - 1;
	long length;

	if (at == AT_FDCWD)
		return syscall(SYS_getcwd, base, PATH_MAX) > 0 && base[0] == '/';
	if (at < 0)
		return false;
	*start = '\0';
	do
		*--start = (char)('0' + at % 10);
	while (at /= 10);
	start -= sizeof links - 1;
	memcpy(start, links, sizeof links - 1);
	length = syscall(SYS_readlinkat, AT_FDCWD, start, base, PATH_MAX - 1);
	base[MAX_OF(length, 0)] = '\0';
	return base[0] == '/';
}

/*
 * Follows `path` from the folder in `place`, by its text alone; the root is "". Gives whether it
 * touched an emulated path on the way, and the result fits.
 */
static bool walk(char place[PATH_MAX], const char *path)
{
	bool touched = path_is_emulated(place);
	size_t length = strlen(place);

	while (*(path += strspn(path, "/"))) {
		size_t step = strcspn(path, "/");

		if (step == 2 && after(path, "..")) {
			while (length && place[--length] != '/')
				;
		} else if (step != 1 || *path != '.') {
			if (length + step + sizeof "//" > PATH_MAX)
				return false;
			place[length++] = '/';
			memcpy(place + length, path, step);
			length += step;
		}
		place[length] = '\0';
		touched |= path_is_emulated(place);
		path += step;
	}
	/* A final slash asks for a folder. */
	if (!length || path[-1] == '/')
		memcpy(place + length, "/", sizeof "/");
	return touched;
}

static struct route route_of(const struct place *place, int at, const char *path,
			     char room[PATH_MAX])
{
	struct route unchanged = { path, false, NULL };
	size_t root_length = strlen(place->node_root), length;
	const struct char_device *device;

	room[0] = '\0';
	if (path[0] != '/' && !find_base(at, room))
		return unchanged;
	if (strcmp(room, "/") == 0)
		room[0] = '\0';
	if (!walk(path_disguise(room), path))
		return unchanged;
	/* It went in and came out again by "..". */
	if (!path_is_emulated(room))
		return (struct route){ room, false, NULL };
	device = char_device_at(room);
	length = strlen(room);
	if (root_length + length >= PATH_MAX)
		return unchanged;
	memmove(room + root_length, room, length + 1);
	memcpy(room, place->node_root, root_length);
	if (device && syscall(SYS_faccessat, AT_FDCWD, room, F_OK) == 0)
		return (struct route){ "/dev/null", true, device };
	return (struct route){ room, true, NULL };
}

struct route path_route(int at, const char *path, char room[PATH_MAX])
{
	int saved = errno;
	const struct place *place = place_of_process();
	struct route route = { path, false, NULL };

	if (place)
		route = route_of(place, at, path, room);
	errno = saved;
	return route;
}
