#include "cli/state_dir.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/failure.h"
#include "control/place.h"

/* `unshare -r` makes every user root, and they must not all meet in /tmp/nohca-0. */
static unsigned long outside_uid(void)
{
	FILE *map = fopen("/proc/self/uid_map", "re");
	unsigned long uid = geteuid();
	char line[64];

	if (!map)
		return uid;
	while (fgets(line, sizeof line, map)) {
		char *rest = line;
		unsigned long inside = strtoul(rest, &rest, 10);
		unsigned long outside = strtoul(rest, &rest, 10);

		if (uid >= inside && uid - inside < strtoul(rest, NULL, 10)) {
			uid += outside - inside;
			break;
		}
	}
	fclose(map);
	return uid;
}

/* After su or sudo the variable may still name the former user's folder. */
static const char *own_runtime_dir(void)
{
	const char *path = getenv("XDG_RUNTIME_DIR");
	struct stat status;

	if (!path || path[0] != '/' || stat(path, &status) < 0)
		return NULL;
	return S_ISDIR(status.st_mode) && status.st_uid == geteuid() ? path : NULL;
}

static char *wanted_path(void)
{
	const char *chosen = getenv(ENV_DIR);
	const char *runtime;

	if (chosen && *chosen)
		return format_text("%s", chosen);
	runtime = own_runtime_dir();
	return runtime ? format_text("%s/nohca", runtime)
		       : format_text("/tmp/nohca-%lu", outside_uid());
}

/* Like mkdir -p. */
static int make_folders(char *path)
{
	if (mkdir(path, S_IRWXU) == 0 || errno == EEXIST)
		return 0;
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, S_IRWXU);
		*slash = '/';
	}
	return mkdir(path, S_IRWXU) == 0 || errno == EEXIST ? 0 : -errno;
}

static bool is_empty(const char *path)
{
	DIR *folder = opendir(path);
	int entries = 0;

	if (!folder)
		return false;
	while (readdir(folder))
		entries++;
	closedir(folder);
	return entries <= 2;
}

static void check_owner(const char *path, const struct stat *status)
{
	if (status->st_uid != geteuid())
		die("state folder %s belongs to user %u, not to you (%u); set " ENV_DIR
		    " to one of your own",
		    path, status->st_uid, geteuid());
}

/*
 * The fabrics' own folders are always 0700, so others may read this one. Its mode is left alone if
 * it holds anything, for it may be a folder that the user has other plans for.
 */
static void check_safe(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		die("cannot use state folder %s: %s", path, strerror(errno));
	if (!S_ISDIR(status.st_mode))
		die("state folder %s is not a folder", path);
	check_owner(path, &status);
	if (status.st_mode & (S_IWGRP | S_IWOTH))
		die("other users can write to state folder %s (mode %04o); it must have mode 0700",
		    path, status.st_mode & ALLPERMS);
	if ((status.st_mode & (S_IRWXG | S_IRWXO)) && is_empty(path))
		chmod(path, S_IRWXU);
}

bool state_dir_find(char path[PATH_MAX], bool create)
{
	char *wanted = wanted_path();
	int error = create ? make_folders(wanted) : 0;
	struct stat link;

	if (error)
		die("cannot create state folder %s: %s", wanted, strerror(-error));
	if (lstat(wanted, &link) < 0 || !realpath(wanted, path)) {
		if (create || errno != ENOENT)
			die("cannot use state folder %s: %s", wanted, strerror(errno));
		free(wanted);
		return false;
	}
	/* Another user could have planted a link in /tmp. */
	if (S_ISLNK(link.st_mode) && link.st_uid != 0)
		check_owner(wanted, &link);
	free(wanted);
	if (strlen(path) > PLACE_MAX_DIR)
		die("the path of the state folder is longer than %d bytes", PLACE_MAX_DIR);
	check_safe(path);
	return true;
}
