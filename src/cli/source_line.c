#include "cli/source_line.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/failure.h"
#include "cli/json.h"

/* Where the inline functions of verbs.h and the like are. */
#define SYSTEM_HEADERS "/usr/include/"

/* With no environment, since ours would preload the checker into it. */
static FILE *start_addr2line(const struct site_frame *frame, pid_t *pid)
{
	char address[sizeof "0x" + 2 * sizeof frame->address];
	const char *arguments[] = { "addr2line", "-Cfie", frame->module, address, NULL };
	posix_spawn_file_actions_t actions;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return NULL;
	snprintf(address, sizeof address, "0x%" PRIx64, frame->address);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	if (posix_spawnp(pid, arguments[0], &actions, NULL, (char **)arguments,
			 (char *[]){ NULL }) != 0)
		*pid = 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	return fdopen(ends[0], "r");
}

static bool read_line(FILE *stream, char *line, int size)
{
	if (!fgets(line, size, stream))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

static void append(json_t *lines, char *text)
{
	json_array_append_new(lines, text_as_json(text));
	free(text);
}

/* The output has two lines for each function that was inlined there: its name, and FILE:LINE. */
static json_t *look_up(const struct site_frame *frame)
{
	char function[PATH_MAX], place[PATH_MAX];
	json_t *lines = json_array();
	pid_t pid = 0;
	FILE *output = start_addr2line(frame, &pid);

	while (output && read_line(output, function, sizeof function) &&
	       read_line(output, place, sizeof place)) {
		char *note = strstr(place, " (discriminator");

		if (note)
			*note = '\0';
		/* Without a line, the name is merely that of the nearest exported symbol. */
		if (!strchr(place, '?') &&
		    strncmp(place, SYSTEM_HEADERS, strlen(SYSTEM_HEADERS)) != 0)
			append(lines, format_text("%s (%s)", function, basename(place)));
	}
	if (output)
		fclose(output);
	if (pid)
		waitpid(pid, NULL, 0);
	if (!json_array_size(lines))
		append(lines,
		       format_text("%s+0x%" PRIx64, basename(frame->module), frame->address));
	return lines;
}

json_t *source_lines_of(const struct site *site)
{
	static json_t *known;
	json_t *lines = json_array();

	if (!known)
		known = json_object();
	for (unsigned i = 0; i < SITE_FRAMES && site->frames[i].module[0]; i++) {
		const struct site_frame *frame = &site->frames[i];
		char *key = format_text("%" PRIx64 " %s", frame->address, frame->module);

		if (!json_object_get(known, key))
			json_object_set_new_nocheck(known, key, look_up(frame));
		json_array_extend(lines, json_object_get(known, key));
		free(key);
	}
	while (json_array_size(lines) > SITE_FRAMES)
		json_array_remove(lines, SITE_FRAMES);
	return lines;
}
