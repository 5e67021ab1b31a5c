/* A trial as JSON. The text is made from that, so the two always agree. */
#include <ctype.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "cli/colour.h"
#include "cli/explore.h"
#include "cli/failure.h"
#include "cli/json.h"

enum { RULE_COLUMN = 32 };

static bool is_printable(char letter)
{
	return letter >= ' ' && letter <= '~';
}

struct writing {
	FILE *stream;
	char *text;
	size_t size;
};

static void begin_writing(struct writing *writing)
{
	writing->stream = open_memstream(&writing->text, &writing->size);
	if (!writing->stream)
		die("out of memory");
}

static json_t *finish_writing(struct writing *writing)
{
	fclose(writing->stream);

	json_t *string = json_string(writing->text);

	free(writing->text);
	return string;
}

static void write_inert(FILE *stream, const char *text, const char *also_escaped)
{
	for (; *text; text++) {
		if (is_printable(*text) && !strchr(also_escaped, *text))
			fputc(*text, stream);
		else
			fprintf(stream, "\\x%02x", (unsigned char)*text);
	}
}

json_t *explore_text(const char *text)
{
	struct writing writing;

	begin_writing(&writing);
	write_inert(writing.stream, text, "");
	return finish_writing(&writing);
}

/* One word for a shell, after a space. Only one with unprintable bytes needs the $'...' form. */
static void write_word(FILE *stream, const char *word)
{
	bool is_plain = *word, is_readable = true;

	for (const char *letter = word; *letter; letter++) {
		is_plain &= isalnum((unsigned char)*letter) || strchr("_-+=.,:/@%", *letter);
		is_readable &= is_printable(*letter);
	}
	fputs(is_plain ? " " : is_readable ? " '" : " $'", stream);
	if (!is_readable)
		write_inert(stream, word, "'\\");
	for (; is_readable && *word; word++) {
		if (*word == '\'')
			fputs("'\\''", stream);
		else
			fputc(*word, stream);
	}
	fputs(is_plain ? "" : "'", stream);
}

static json_t *repeating_line(const struct exploration *exploration, const char *rule)
{
	struct writing writing;

	begin_writing(&writing);
	fputs("nohca run --private", writing.stream);
	for (char **option = exploration->run_options; *option; option++)
		write_word(writing.stream, *option);
	if (rule) {
		write_word(writing.stream, "--fault");
		write_word(writing.stream, rule);
	}
	write_word(writing.stream, "--");
	for (char **operand = exploration->options->operands; *operand; operand++)
		write_word(writing.stream, *operand);
	return finish_writing(&writing);
}

const char *explore_outcome_name(enum outcome_of_trial outcome)
{
	static const char *const names[TRIAL_OUTCOMES] = { "passed", "failed", "crashed", "hung" };

	return names[outcome];
}

json_t *explore_describe(const struct exploration *exploration, struct trial *trial)
{
	int status = WIFEXITED(trial->wait_status)
			     ? WEXITSTATUS(trial->wait_status)
			     : EXIT_SIGNAL_BASE + WTERMSIG(trial->wait_status);

	return json_pack("{ss? ss so sb sb sI so so so so}", "fault", trial->rule, "outcome",
			 explore_outcome_name(trial->outcome), "exit_status",
			 trial->processes ? json_null() : json_integer(status), "struck",
			 trial->struck, "check_findings", trial->has_check_findings, "duration_ms",
			 (json_int_t)(trial->duration_ns / NS_PER_MS), "repeat",
			 repeating_line(exploration, trial->rule), "crashes", trial->crashes,
			 "processes", trial->processes ? trial->processes : json_array(), "output",
			 trial->output);
}

static bool has_outcome(const json_t *run, enum outcome_of_trial outcome)
{
	return strcmp(text_in(run, "outcome"), explore_outcome_name(outcome)) == 0;
}

static void print_verdict(FILE *stream, const json_t *run)
{
	bool has_findings = json_is_true(json_object_get(run, "check_findings"));
	enum colour colour = has_outcome(run, TRIAL_FAILED)    ? COLOUR_PLAIN
			     : !has_outcome(run, TRIAL_PASSED) ? COLOUR_RED
			     : has_findings		       ? COLOUR_YELLOW
							       : COLOUR_GREEN;

	fprintf(stream, "%s%s", colour_code(stream, colour), text_in(run, "outcome"));
	if (has_outcome(run, TRIAL_FAILED))
		fprintf(stream, " cleanly, with status %lld", number_in(run, "exit_status"));
	if (has_findings)
		fputs(", but --check has findings", stream);
	fputs(colour_code(stream, COLOUR_PLAIN), stream);
	if (text_in(run, "fault") && !json_is_true(json_object_get(run, "struck")))
		fputs(" (the fault never struck)", stream);
	fputc('\n', stream);
}

static const char *fault_of(const json_t *run)
{
	return text_in(run, "fault") ? text_in(run, "fault") : "no fault";
}

void explore_print_progress(FILE *stream, const json_t *run, size_t number, size_t total)
{
	int width = snprintf(NULL, 0, "%zu", total);

	fprintf(stream, "[%*zu/%zu] %-*s ", width, number, total, RULE_COLUMN, fault_of(run));
	print_verdict(stream, run);
	fflush(stream);
}

static void print_lines(FILE *stream, const char *indent, const json_t *lines)
{
	for (size_t i = 0; i < json_array_size(lines); i++) {
		fputs(indent, stream);
		print_escaped(stream, json_string_value(json_array_get(lines, i)));
		fputc('\n', stream);
	}
}

static void print_name(FILE *stream, const json_t *process)
{
	json_int_t pid = number_in(process, "pid");

	fprintf(stream, "  %s",
		text_in(process, "command") ? text_in(process, "command") : "a process");
	if (pid)
		fprintf(stream, " (pid %lld)", pid);
}

static void print_left_out(FILE *stream, const json_t *process, const char *what)
{
	json_int_t count = number_in(json_object_get(process, "left_out"), what);

	if (count)
		fprintf(stream, "    (%s not shown: %lld)\n", what, count);
}

static void print_process(FILE *stream, const json_t *process)
{
	const json_t *threads = json_object_get(process, "threads");

	for (size_t i = 0; i < json_array_size(threads); i++) {
		const json_t *thread = json_array_get(threads, i);

		if (i == 0)
			print_name(stream, process);
		else
			fprintf(stream, "    and its thread %lld", number_in(thread, "tid"));
		fprintf(stream, " %s\n", text_in(thread, "waits"));
		/* Where a shell waits tells nobody anything. */
		if (!strstr(text_in(thread, "waits"), "a child"))
			print_lines(stream, "      from ", json_object_get(thread, "called_from"));
	}
	print_left_out(stream, process, "threads");
	print_lines(stream, "    it ", json_object_get(process, "facts"));
	print_left_out(stream, process, "facts");
}

void explore_print_details(FILE *stream, const json_t *run)
{
	const json_t *crashes = json_object_get(run, "crashes");
	const json_t *processes = json_object_get(run, "processes");

	fprintf(stream, "\n%s%s%s: ", colour_code(stream, COLOUR_BOLD), fault_of(run),
		colour_code(stream, COLOUR_PLAIN));
	print_verdict(stream, run);
	for (size_t i = 0; i < json_array_size(crashes); i++) {
		print_name(stream, json_array_get(crashes, i));
		fprintf(stream, " died: %s\n", text_in(json_array_get(crashes, i), "cause"));
	}
	for (size_t i = 0; i < json_array_size(processes); i++)
		print_process(stream, json_array_get(processes, i));
	print_lines(stream, "  | ", json_object_get(run, "output"));
	fprintf(stream, "  To repeat it:\n    %s\n", text_in(run, "repeat"));
}
