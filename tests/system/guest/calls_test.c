/* Each of libc's ways to start a program or list a folder, which a script cannot choose among. */
#include "testing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

#define SHELL "/bin/sh"
/* Exits with 42 if it has the adapter, the other library, and its last argument. */
#define SCRIPT "[ -d /sys/class/infiniband ] && grep -q /libm.so /proc/$$/maps && exit $0"
#define WORDS "sh", "-c", SCRIPT, "42"

enum way {
	EXECVE,
	EXECVPE,
	FEXECVE,
	EXECVEAT,
	EXECV,
	EXECVP,
	EXECL,
	EXECLP,
	EXECLE,
	SPAWN,
	SPAWNP,
	SYSTEM,
	POPEN,
	WAY_COUNT
};

static int wait_for(pid_t child)
{
	int status = 0;

	waitpid(child, &status, 0);
	return status;
}

/* Gives a wait status, if it returns at all. */
static int start_shell(enum way way)
{
	const char *list[] = { WORDS, NULL };
	char **words = (char **)list;
	pid_t child = -1;

	// NOLINTBEGIN(cert-env33-c): these are under test
	switch (way) {
	case EXECVE:
		return execve(SHELL, words, environ);
	case EXECVPE:
		return execvpe("sh", words, environ);
	case FEXECVE:
		return fexecve(open(SHELL, O_RDONLY), words, environ);
	case EXECVEAT:
		return execveat(AT_FDCWD, SHELL, words, environ, 0);
	case EXECV:
		return execv(SHELL, words);
	case EXECVP:
		return execvp("sh", words);
	case EXECL:
		return execl(SHELL, WORDS, NULL);
	case EXECLP:
		return execlp("sh", WORDS, NULL);
	case EXECLE:
		return execle(SHELL, WORDS, NULL, environ);
	case SPAWN:
		return posix_spawn(&child, SHELL, NULL, NULL, words, environ) ?: wait_for(child);
	case SPAWNP:
		return posix_spawnp(&child, "sh", NULL, NULL, words, environ) ?: wait_for(child);
	case SYSTEM:
		return system("sh -c '" SCRIPT "' 42");
	default:
		return pclose(popen("sh -c '" SCRIPT "' 42", "r"));
	}
	// NOLINTEND(cert-env33-c)
}

static void an_overwritten_preload_list_keeps_the_adapter(void **state)
{
	const char *runtime = getenv("SANITIZER_RUNTIME");
	char theirs[PATH_MAX];

	(void)state;
	snprintf(theirs, sizeof theirs, "%s libm.so.6", runtime ? runtime : "");
	for (enum way way = 0; way < WAY_COUNT; way++) {
		pid_t child = fork();

		if (child == 0) {
			setenv("LD_PRELOAD", theirs, 1);

			int status = start_shell(way);

			_exit(WEXITSTATUS(status));
		}

		int status = wait_for(child);

		if (WEXITSTATUS(status) != 42)
			fail_msg("way %d ended with %#x", way, status);
	}
}

static int is_about_rdma(const struct dirent *entry)
{
	return strstr(entry->d_name, "infiniband") != NULL;
}

static void scandir_and_glob_see_the_nodes_classes(void **state)
{
	struct dirent **list;
	glob_t found;

	(void)state;
	assert_int_equal(scandir("/sys/class", &list, is_about_rdma, alphasort), 2);
	assert_string_equal(list[0]->d_name, "infiniband");
	assert_string_equal(list[1]->d_name, "infiniband_verbs");
	free(list[0]);
	free(list[1]);
	free(list);
	assert_int_equal(glob("/sys/class/*/nohca0", 0, NULL, &found), 0);
	assert_string_equal(found.gl_pathv[0], "/sys/class/infiniband/nohca0");
	globfree(&found);
}

static int count_about_rdma(DIR *folder)
{
	int count = 0;

	for (const struct dirent *entry; (entry = readdir(folder));)
		count += is_about_rdma(entry);
	return count;
}

static void any_number_of_listings_end_and_rewind(void **state)
{
	DIR *folders[200];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		assert_non_null(folders[i] = fdopendir(open("/sys/class", O_RDONLY | O_DIRECTORY)));
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		assert_int_equal(count_about_rdma(folders[i]), 2);
		assert_int_equal(count_about_rdma(folders[i]), 0);
		rewinddir(folders[i]);
		assert_int_equal(count_about_rdma(folders[i]), 2);
		assert_int_equal(closedir(folders[i]), 0);
	}
}

/* It takes a second descriptor, for the node's entries. */
static void a_listing_is_whole_or_refused(void **state)
{
	const int last = open("/sys/class", O_RDONLY | O_DIRECTORY);
	struct rlimit usual;

	(void)state;
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ last + 1, usual.rlim_max }), 0);
	assert_null(fdopendir(last));
	assert_int_equal(errno, EMFILE);
	assert_int_equal(close(last), 0);
	assert_null(opendir("/sys/class"));
	assert_int_equal(errno, EMFILE);
	assert_int_equal(closedir(opendir("/")), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);

	DIR *folder = opendir("/sys/class");

	assert_int_equal(count_about_rdma(folder), 2);
	assert_int_equal(closedir(folder), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_overwritten_preload_list_keeps_the_adapter),
		cmocka_unit_test(scandir_and_glob_see_the_nodes_classes),
		cmocka_unit_test(any_number_of_listings_end_and_rewind),
		cmocka_unit_test(a_listing_is_whole_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
