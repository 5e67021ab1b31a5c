/*
 * The calls that start another program. A script or a launcher that has a library of its own to
 * preload often sets LD_PRELOAD without a look at what it holds, so ours is put back in front. One
 * that removes or empties the variable, or removes the run's, means it and is left alone.
 *
 * These run in children of vfork, so they take memory only from the stack.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control/place.h"
#include "preload/kernel/hook.h"

#define PRELOAD "LD_PRELOAD="
#define ALIAS "libibverbs.so"
#define VERSION_SUFFIX ".1"

/* The path by which this library was loaded. Without the suffix it is that of the alias. */
static const char *library;

__attribute__((constructor)) static void find_library(void)
{
	Dl_info self;

	if (place_of_process() && dladdr(&library, &self) &&
	    strcmp(basename(self.dli_fname), ALIAS VERSION_SUFFIX) == 0)
		library = self.dli_fname;
}

/* The last entry for a variable, which is the one that the loader takes; or NULL. */
static const char *entry_of(char *const *environment, const char *start)
{
	const char *found = NULL;

	for (; environment && *environment; environment++)
		if (strncmp(*environment, start, strlen(start)) == 0)
			found = *environment;
	return found;
}

/* What LD_PRELOAD has in place of ours, or NULL if nothing is to be done. */
static const char *usurper_in(char *const *environment)
{
	const char *entry = library ? entry_of(environment, PRELOAD) : NULL;

	if (!entry || !entry[strlen(PRELOAD)] || strstr(entry, ALIAS) ||
	    !entry_of(environment, ENV_RUN "="))
		return NULL;
	return entry + strlen(PRELOAD);
}

static size_t entry_size(const char *usurper)
{
	return sizeof PRELOAD "::" + 2 * strlen(library) + strlen(usurper);
}

static char *write_entry(char *entry, const char *usurper)
{
	char *end = stpcpy(stpcpy(entry, PRELOAD), library);

	end = stpcpy(stpcpy(end, ":"), library) - strlen(VERSION_SUFFIX);
	stpcpy(stpcpy(end, ":"), usurper);
	return entry;
}

static size_t list_size(char *const *list)
{
	size_t count = 1;

	while (*list++)
		count++;
	return count * sizeof *list;
}

static char *const *with_entry(char **copy, char *const *environment, char *entry)
{
	memcpy(copy, environment, list_size(environment));
	for (char **at = copy; *at; at++)
		if (strncmp(*at, PRELOAD, strlen(PRELOAD)) == 0)
			*at = entry;
	return copy;
}

/* The environment, or a mended copy in the caller's frame. */
#define MENDED(environment)                                                                        \
	({                                                                                         \
		const char *usurper_ = usurper_in(environment);                                    \
		char **copy_ = usurper_ ? alloca(list_size(environment)) : NULL;                   \
		char *entry_ = usurper_ ? alloca(entry_size(usurper_)) : NULL;                     \
		usurper_ ? with_entry(copy_, environment, write_entry(entry_, usurper_))           \
			 : (environment);                                                          \
	})

HOOK(int, execve, (const char *path, char *const *words, char *const *environment))
{
	return NEXT(execve)(path, words, MENDED(environment));
}

HOOK(int, execvpe, (const char *file, char *const *words, char *const *environment))
{
	return NEXT(execvpe)(file, words, MENDED(environment));
}

HOOK(int, fexecve, (int fd, char *const *words, char *const *environment))
{
	return NEXT(fexecve)(fd, words, MENDED(environment));
}

HOOK(int, execveat,
     (int at, const char *path, char *const *words, char *const *environment, int flags))
{
	return NEXT(execveat) ? NEXT(execveat)(at, path, words, MENDED(environment), flags)
			      : (int)hook_result(-ENOSYS);
}

HOOK(int, execv, (const char *path, char *const *words))
{
	return usurper_in(environ) ? hook_execve(path, words, environ) : NEXT(execv)(path, words);
}

HOOK(int, execvp, (const char *file, char *const *words))
{
	return usurper_in(environ) ? hook_execvpe(file, words, environ) : NEXT(execvp)(file, words);
}

static size_t count_words(const char *first, va_list rest)
{
	size_t count = 1;

	for (const char *word = first; word; word = va_arg(rest, const char *))
		count++;
	return count;
}

/* `call` has the list in `words`, and what follows its NULL in `rest`. */
#define LIST_HOOK(name, call)                                                                      \
	EXPORT_AS(int, name, (const char *path, const char *first, ...))                           \
	{                                                                                          \
		va_list rest;                                                                      \
                                                                                                   \
		va_start(rest, first);                                                             \
		size_t count = count_words(first, rest);                                           \
		va_end(rest);                                                                      \
                                                                                                   \
		char **words = alloca(count * sizeof *words);                                      \
                                                                                                   \
		va_start(rest, first);                                                             \
		words[0] = (char *)first;                                                          \
		for (size_t i = 1; i < count; i++)                                                 \
			words[i] = va_arg(rest, char *);                                           \
		int result = call;                                                                 \
		va_end(rest);                                                                      \
		return result;                                                                     \
	}

LIST_HOOK(execl, hook_execv(path, words))
LIST_HOOK(execlp, hook_execvp(path, words))
LIST_HOOK(execle, hook_execve(path, words, va_arg(rest, char *const *)))

#define SPAWN_HOOK(name)                                                                           \
	HOOK(int, name,                                                                            \
	     (pid_t * child, const char *path, const posix_spawn_file_actions_t *actions,          \
	      const posix_spawnattr_t *attributes, char *const *words, char *const *environment))  \
	{                                                                                          \
		return NEXT(name)(child, path, actions, attributes, words, MENDED(environment));   \
	}

SPAWN_HOOK(posix_spawn)
SPAWN_HOOK(posix_spawnp)

/* For the calls that take no environment, and reach the ones above only inside libc. */
static void mend_own_environment(void)
{
	const char *usurper = usurper_in(environ);

	if (usurper)
		setenv("LD_PRELOAD",
		       write_entry(alloca(entry_size(usurper)), usurper) + strlen(PRELOAD), 1);
}

HOOK(int, system, (const char *command))
{
	mend_own_environment();
	return NEXT(system)(command);
}

HOOK(FILE *, popen, (const char *command, const char *mode))
{
	mend_own_environment();
	return NEXT(popen)(command, mode);
}
