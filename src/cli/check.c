#include "cli/check.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/colour.h"
#include "cli/failure.h"
#include "cli/json.h"
#include "cli/source_line.h"

enum {
	/* Of one kind from one place, as when a thousand QPs share a mistake. */
	MOST_ALIKE = 3,
	MOST_KEPT = 1000,
	END_OF_REMARKS = REMARK_LEVELS,
};

static struct {
	char *path;
	const char *outer_path;
	int pipe;
	pthread_t thread;
	json_t *kept[REMARK_LEVELS], *alike;
	uint64_t count[REMARK_LEVELS], without_room[REMARK_LEVELS];
} check = { .pipe = -1 };

static const char *const level_names[] = { "findings", "notes", "leaks" };

bool check_is_on(void)
{
	const char *path = getenv(ENV_CHECK);

	return path && *path;
}

static void print_site(FILE *out, const char *label, const json_t *lines)
{
	for (size_t i = 0; i < json_array_size(lines); i++) {
		fprintf(out, i ? ", from " : "    %s in ", label);
		print_escaped(out, json_string_value(json_array_get(lines, i)));
	}
	if (json_array_size(lines))
		fputc('\n', out);
}

/* In one write, since the command shares the stream. */
static void print(enum remark_level level, const json_t *remark)
{
	static const char *const labels[] = { "finding", "note", "leak" };
	char *text;
	size_t size;
	FILE *out = check.outer_path ? NULL : open_memstream(&text, &size);

	if (!out)
		return;
	fprintf(out, "nohca: %s%s%s: ",
		colour_code(stderr, level == REMARK_FINDING ? COLOUR_RED : COLOUR_DIM),
		labels[level], colour_code(stderr, COLOUR_PLAIN));
	print_escaped(out, text_in(remark, "program"));
	fprintf(out, "[%" JSON_INTEGER_FORMAT "]: ", number_in(remark, "pid"));
	if (text_in(remark, "object")) {
		print_escaped(out, text_in(remark, "object"));
		fputs(": ", out);
	}
	print_escaped(out, text_in(remark, "text"));
	fputc('\n', out);
	print_site(out, "created", json_object_get(remark, "created"));
	print_site(out, "called", json_object_get(remark, "called"));
	fclose(out);
	fputs(text, stderr);
	free(text);
}

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

static void terminate_texts(struct remark *remark)
{
	TERMINATE(remark->program);
	TERMINATE(remark->kind);
	TERMINATE(remark->object);
	TERMINATE(remark->text);
	for (unsigned i = 0; i < SITE_FRAMES; i++) {
		TERMINATE(remark->created.frames[i].module);
		TERMINATE(remark->called.frames[i].module);
	}
}

static json_t *describe(const struct remark *remark)
{
	return json_pack("{so so si so so so so}", "kind", text_as_json(remark->kind), "program",
			 text_as_json(remark->program), "pid", remark->pid, "object",
			 remark->object[0] ? text_as_json(remark->object) : json_null(), "text",
			 text_as_json(remark->text), "created", source_lines_of(&remark->created),
			 "called", source_lines_of(&remark->called));
}

static bool is_worth_keeping(const struct remark *remark)
{
	const struct site_frame *created = remark->created.frames, *called = remark->called.frames;
	char *key = format_text("%d %s %" PRIx64 " %" PRIx64 " %" PRIx64 " %s", remark->level,
				remark->kind, created[0].address, created[1].address,
				called->address, created->module);
	json_int_t before = number_in(check.alike, key);
	bool worth = before < MOST_ALIKE && json_array_size(check.kept[remark->level]) < MOST_KEPT;

	check.without_room[remark->level] += before < MOST_ALIKE && !worth;
	if (worth)
		json_object_set_new_nocheck(check.alike, key, json_integer(before + 1));
	free(key);
	return worth;
}

static void *listen_to_programs(void *unused)
{
	struct remark remark;

	(void)unused;
	while (read(check.pipe, &remark, sizeof remark) == sizeof remark &&
	       remark.level < REMARK_LEVELS) {
		terminate_texts(&remark);
		if (check.outer_path)
			remark_send(check.outer_path, &remark);
		check.count[remark.level]++;
		if (is_worth_keeping(&remark)) {
			json_t *json = describe(&remark);

			json_array_append_new(check.kept[remark.level], json);
			if (remark.level != REMARK_LEAK)
				print(remark.level, json);
		}
	}
	return NULL;
}

void check_begin(const struct session *session, uint64_t run_id)
{
	const char *outer = getenv(ENV_CHECK);
	int error;

	if (outer && access(outer, F_OK) == 0)
		check.outer_path = format_text("%s", outer);
	/* The daemon clears it away with its folder if we are killed. */
	check.path = format_text("%s/check-%016" PRIx64, session->folder, run_id);
	if (mkfifo(check.path, S_IRUSR | S_IWUSR) < 0 ||
	    (check.pipe = open(check.path, O_RDWR | O_CLOEXEC)) < 0 ||
	    setenv(ENV_CHECK, check.path, 1) < 0)
		die("--check: cannot make %s: %s", check.path, strerror(errno));
	check.alike = json_object();
	for (int level = 0; level < REMARK_LEVELS; level++)
		check.kept[level] = json_array();
	error = os_start_thread(&check.thread, "nohca-check", listen_to_programs, NULL);
	if (error)
		die("cannot start a thread: %s", strerror(-error));
}

static uint64_t left_out(int level)
{
	return check.count[level] - json_array_size(check.kept[level]);
}

static void sum_up(void)
{
	const json_t *leaks = check.kept[REMARK_LEAK];
	uint64_t findings = check.count[REMARK_FINDING], unshown = 0;

	if (json_array_size(leaks))
		complain("--check: these were never destroyed, which does not change the exit "
			 "status:");
	for (size_t i = 0; i < json_array_size(leaks); i++)
		print(REMARK_LEAK, json_array_get(leaks, i));
	for (int level = 0; level < REMARK_LEVELS; level++) {
		unshown += left_out(level) - check.without_room[level];
		if (check.without_room[level])
			complain("--check: only %d %s are shown, and %" PRIu64 " more left out",
				 MOST_KEPT, level_names[level], check.without_room[level]);
	}
	if (unshown)
		complain("--check: %" PRIu64 " more like those above are not shown", unshown);
	if (findings)
		complain("--check: %" PRIu64 " finding%s", findings, findings == 1 ? "" : "s");
}

uint64_t check_finish(json_t *report)
{
	const struct remark end = { .level = END_OF_REMARKS };

	if (check.pipe >= 0) {
		if (write(check.pipe, &end, sizeof end) == sizeof end)
			pthread_join(check.thread, NULL);
		unlink(check.path);
		if (!check.outer_path)
			sum_up();
	}
	for (int level = 0; level < REMARK_LEVELS; level++) {
		json_t *kept = check.kept[level];

		json_object_set_new(json_object_get(report, "left_out"), level_names[level],
				    kept ? json_integer((json_int_t)left_out(level)) : json_null());
		json_object_set_new(report, level_names[level], kept ? kept : json_null());
	}
	return check.count[REMARK_FINDING];
}
