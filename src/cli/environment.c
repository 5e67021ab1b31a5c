#include "cli/environment.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/check.h"
#include "cli/failure.h"
#include "cli/host.h"
#include "control/place.h"

#define LIBRARY_PART "lib/nohca"
#define LIBRARY "libibverbs.so.1"
/* For programs that dlopen this name, which would otherwise get the system's library. */
#define LIBRARY_ALIAS "libibverbs.so"
#define PRELOAD_SEPARATORS " :"

/* An instrumented program refuses to start if anything is loaded before the sanitizer. */
#define ASAN_ANY_ORDER "verify_asan_link_order=0"

#ifdef SANITIZER_RUNTIME
/* The runtime then also checks programs that were never meant for it. */
#define ASAN_DEFAULTS ASAN_ANY_ORDER ":detect_leaks=0"
#else
#define ASAN_DEFAULTS ASAN_ANY_ORDER
#define SANITIZER_RUNTIME ""
#endif

enum { MOST_CHANGES = 16 };

static const char *changed[MOST_CHANGES];
static size_t change_count;

void environment_set(const char *name, char *value)
{
	assert(change_count < MOST_CHANGES);
	if (setenv(name, value, 1) < 0)
		die("cannot set %s: %s", name, strerror(errno));
	changed[change_count++] = name;
	free(value);
}

void environment_each_change(void (*visit)(const char *name, const char *value))
{
	for (size_t i = 0; i < change_count; i++)
		visit(changed[i], getenv(changed[i]));
}

char *environment_library_folder(const struct session *session, const char *part)
{
	char *folder = host_find_part(part);
	struct stat status;
	char *link;

	*strrchr(folder, '/') = '\0';
	if (!strpbrk(folder, PRELOAD_SEPARATORS))
		return folder;
	if (strpbrk(session->folder, PRELOAD_SEPARATORS))
		die("LD_PRELOAD cannot name a path with a space or a colon, and both %s and %s "
		    "have one",
		    folder, session->folder);
	if (stat(folder, &status) < 0)
		die("cannot use %s: %s", folder, strerror(errno));
	link = format_text("%s/lib-%ju", session->folder, (uintmax_t)status.st_ino);
	if (symlink(folder, link) < 0 && errno != EEXIST)
		die("cannot create %s: %s", link, strerror(errno));
	free(folder);
	return link;
}

static void append(char **list, const char *entry)
{
	char *longer = format_text("%s%s%s", *list, **list && *entry ? ":" : "", entry);

	free(*list);
	*list = longer;
}

/* An outer run's libraries have the alias next after them; the system's own has not. */
static bool is_outer_pair(const char *entry, const char *next)
{
	size_t length = strlen(entry);

	return next && strcmp(basename(entry), LIBRARY) == 0 &&
	       strcmp(basename(next), LIBRARY_ALIAS) == 0 &&
	       strncmp(entry, next, length - strlen(LIBRARY)) == 0;
}

/* A sanitizer's runtime, then ours, then the rest of the user's. */
static char *preload_list(const char *folder)
{
	const char *users = getenv("LD_PRELOAD");
	char *entries = format_text("%s", users ? users : "");
	char *ours = format_text("%s/" LIBRARY ":%s/" LIBRARY_ALIAS, folder, folder);
	char *list = format_text("%s", ""), *rest = format_text("%s", "");
	char *position, *entry = strtok_r(entries, PRELOAD_SEPARATORS, &position);

	while (entry) {
		char *next = strtok_r(NULL, PRELOAD_SEPARATORS, &position);

		if (is_outer_pair(entry, next))
			next = strtok_r(NULL, PRELOAD_SEPARATORS, &position);
		else
			append(strstr(basename(entry), "asan") ? &list : &rest, entry);
		entry = next;
	}
	if (!*list)
		append(&list, SANITIZER_RUNTIME);
	append(&list, ours);
	append(&list, rest);
	free(entries);
	free(ours);
	free(rest);
	return list;
}

/* Later settings win, so the user's do. */
static char *asan_options(void)
{
	const char *users = getenv("ASAN_OPTIONS");
	char *options =
		format_text("%s", users && strstr(users, ASAN_DEFAULTS) ? "" : ASAN_DEFAULTS);

	append(&options, users ? users : "");
	return options;
}

void environment_enter_run(const struct session *session, const struct core_run_reply *run)
{
	char *folder = environment_library_folder(
		session, check_is_on() ? LIBRARY_PART "/check/" LIBRARY : LIBRARY_PART "/" LIBRARY);

	environment_set("LD_PRELOAD", preload_list(folder));
	environment_set("ASAN_OPTIONS", asan_options());
	environment_set(ENV_DIR, format_text("%s", session->dir));
	environment_set(ENV_FABRIC, format_text("%s", session->fabric));
	environment_set(ENV_RUN, format_text(ENV_RUN_FORMAT, run->node_number, run->run_id));
	environment_set(ENV_DEVICE_NAME, format_text("%s", run->device_name));
	free(folder);
}
