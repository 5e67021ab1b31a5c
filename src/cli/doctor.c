/* nohca doctor: runs each probe apart, so that one that dies or hangs is only a finding. */
#include "cli/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/colour.h"
#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/json.h"

/* A probe tells its health by its exit status, from this on, and its finding and remedy by lines.
 */
enum { EXIT_PROBED = 80, PROBE_LIMIT_S = 30, OUTPUT_SIZE = 2048, NAME_WIDTH = 18, STATE_WIDTH = 9 };

#define FINDING_MARK "finding: "
#define REMEDY_MARK "remedy: "

struct result {
	enum health health;
	char *finding, *remedy;
};

static const char *const health_names[] = { "ok", "limited", "failed" };

void probe_ends(enum health health, const char *remedy, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs(FINDING_MARK, stdout);
	vprintf(format, arguments);
	va_end(arguments);
	if (remedy)
		printf("\n" REMEDY_MARK "%s", remedy);
	putchar('\n');
	fflush(stdout);
	_exit(EXIT_PROBED + (int)health);
}

static const char *text_after(const char *output, const char *mark)
{
	const char *start = strstr(output, mark);

	return start ? start + strlen(mark) : NULL;
}

static char *first_line(const char *text)
{
	return format_text("%.*s", (int)strcspn(text, "\n"), text);
}

static struct result read_result(const struct probe *probe, int status, const char *output)
{
	struct result result = { .health = probe->essential ? HEALTH_FAILED : HEALTH_LIMITED };
	int health = WIFEXITED(status) ? WEXITSTATUS(status) - EXIT_PROBED : -1;
	const char *finding = text_after(output, FINDING_MARK);
	const char *remedy = text_after(output, REMEDY_MARK);

	if (health >= HEALTH_OK && health <= HEALTH_FAILED && finding)
		return (struct result){ health, first_line(finding),
					remedy ? first_line(remedy) : NULL };
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		result.finding = format_text("no result after %d s", PROBE_LIMIT_S);
	else if (WIFSIGNALED(status))
		result.finding =
			format_text("the probe was killed: %s", strsignal(WTERMSIG(status)));
	else
		result.finding = first_line(text_after(output, "nohca: ") ?: output);
	return result;
}

/* A file and not a pipe takes the output, since a daemon that the probe starts outlives it. */
static struct result run_probe(const struct probe *probe)
{
	FILE *spare = NULL;
	int fd = memfd_create("probe", MFD_CLOEXEC), status;
	char output[OUTPUT_SIZE] = "";
	pid_t child;

	if (fd < 0 && (spare = tmpfile()))
		fd = fileno(spare);
	fflush(stdout);
	child = fd < 0 ? -1 : fork();
	if (child < 0)
		die("cannot start a probe: %s", strerror(errno));
	if (!child) {
		dup2(fd, STDOUT_FILENO);
		dup2(fd, STDERR_FILENO);
		signal(SIGALRM, SIG_DFL);
		alarm(PROBE_LIMIT_S);
		probe->run(probe->name);
		abort();
	}
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 ||
	    pread(fd, output, sizeof output - 1, 0) < 0)
		die("cannot follow a probe: %s", strerror(errno));
	if (spare)
		fclose(spare);
	else
		close(fd);
	return read_result(probe, status, output);
}

static void print_result(const struct probe *probe, const struct result *result)
{
	static const enum colour colours[] = { COLOUR_GREEN, COLOUR_YELLOW, COLOUR_RED };

	printf("%s%-*s%s%-*s", colour_code(stdout, colours[result->health]), STATE_WIDTH,
	       health_names[result->health], colour_code(stdout, COLOUR_PLAIN), NAME_WIDTH,
	       probe->name);
	print_escaped(stdout, result->finding);
	if (result->remedy) {
		printf("\n%*s-> ", STATE_WIDTH + NAME_WIDTH - 3, "");
		print_escaped(stdout, result->remedy);
	}
	putchar('\n');
}

int command_doctor(struct options *options)
{
	unsigned counts[ARRAY_SIZE(health_names)] = { 0 };
	json_t *checks = json_array();

	if (getenv(ENV_DOCTOR_INSIDE))
		doctor_transfer();
	signal(SIGCHLD, SIG_DFL);
	for (const struct probe *probe = doctor_probes; probe < doctor_probes + doctor_probe_count;
	     probe++) {
		struct result result = run_probe(probe);

		counts[result.health]++;
		if (!options->json)
			print_result(probe, &result);
		json_array_append_new(
			checks,
			json_pack("{ss ss so so}", "name", probe->name, "state",
				  health_names[result.health], "finding",
				  text_as_json(result.finding), "remedy",
				  result.remedy ? text_as_json(result.remedy) : json_null()));
		free(result.finding);
		free(result.remedy);
	}

	json_t *all = json_pack("{sb so}", "works", !counts[HEALTH_FAILED], "checks", checks);

	if (options->json)
		json_dumpf(all, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	else if (counts[HEALTH_FAILED])
		printf("\nnohca does not work here yet: mend the first failure, as the others may "
		       "follow from it.");
	else
		printf("\nnohca works here%s.",
		       counts[HEALTH_LIMITED] ? ", with the limits above" : "");
	putchar('\n');
	json_decref(all);
	return counts[HEALTH_FAILED] ? EXIT_FAILURE : EXIT_SUCCESS;
}
