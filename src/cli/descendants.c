#include "cli/descendants.h"

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/failure.h"

enum { STAT_START_SIZE = 128 };

/* "PID (NAME) STATE PARENT ...", where the name may hold anything. False if the task has gone. */
static bool read_task(const char *folder, const char *entry, struct task *task)
{
	char *path = format_text("%s/%s/stat", folder, entry), line[STAT_START_SIZE] = "";
	FILE *file = fopen(path, "re");

	free(path);
	if (!file)
		return false;
	line[fread(line, 1, sizeof line - 1, file)] = '\0';
	fclose(file);

	const char *open = strchr(line, '('), *close = strrchr(line, ')');

	if (!open || !close || strlen(close) < strlen(") S 1"))
		return false;
	task->id = (pid_t)strtol(line, NULL, 10);
	task->state = close[strlen(") ")];
	task->parent = (pid_t)strtol(close + strlen(") S "), NULL, 10);
	snprintf(task->name, sizeof task->name, "%.*s", (int)(close - open - 1), open + 1);
	return true;
}

static struct tasks list(const char *folder)
{
	struct tasks tasks = { 0 };
	DIR *listing = opendir(folder);
	struct task task;

	if (!listing)
		return tasks;
	for (struct dirent *entry; (entry = readdir(listing));) {
		if (!isdigit((unsigned char)entry->d_name[0]) ||
		    !read_task(folder, entry->d_name, &task))
			continue;

		struct task *longer = reallocarray(tasks.each, tasks.count + 1, sizeof task);

		if (!longer)
			die("out of memory");
		tasks.each = longer;
		tasks.each[tasks.count++] = task;
	}
	closedir(listing);
	return tasks;
}

/* Moves the children of `parent` up behind the first `found` tasks. Gives the new count. */
static size_t gather_children(struct tasks *all, size_t found, pid_t parent)
{
	for (size_t i = found; i < all->count; i++) {
		struct task task = all->each[i];

		if (task.parent == parent) {
			all->each[i] = all->each[found];
			all->each[found++] = task;
		}
	}
	return found;
}

struct tasks descendants_find(void)
{
	struct tasks all = list("/proc");
	size_t found = gather_children(&all, 0, getpid());

	for (size_t i = 0; i < found; i++)
		found = gather_children(&all, found, all.each[i].id);
	all.count = found;
	return all;
}

struct tasks descendants_threads_of(pid_t pid)
{
	char *folder = format_text("/proc/%d/task", pid);
	struct tasks threads = list(folder);

	free(folder);
	return threads;
}

bool descendant_is_daemon(const struct task *process)
{
	return strcmp(process->name, "nohcad") == 0;
}
