/*
 * nohca explore. The work is done by a child, which has no children but those of the trials, and
 * which outlives even a SIGKILL of its parent for long enough to end them.
 */
#include "cli/explore.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/json.h"
#include "cli/process.h"
#include "cli/verdict.h"
#include "control/device_kind.h"
#include "control/tap_messages.h"

#define DEFAULT_SPEEDUP "100"
#define FIRST_TIMEOUT_NS (60 * NS_PER_S)
/* A trial may take a few times as long as the first run, and wait out three lost messages. */
#define SLACK_NS (3 * NS_PER_S)
#define CM_WAITS_NS (210 * NS_PER_S)
/* Before --speedup. A late MAD is repeated meanwhile; an MPA frame is waited for, or given up. */
#define LATE_MAD_NS (6 * NS_PER_S)
#define LATE_FRAME_NS (2 * NS_PER_S)
#define TOO_LATE_NS (30 * NS_PER_S)
/* Other fabrics that the command has started end a second or two after their programs. */
#define DAEMON_PATIENCE_NS (5 * NS_PER_S)

enum { TIMES_FIRST_RUN = 3, MOST_OF_A_KIND = 16, LOOK_AGAIN_US = 10000 };

struct survey {
	struct exploration exploration;
	uint64_t speedup;
	FILE *progress;
	json_t *messages, *rules, *runs, *findings;
	json_t *first_run;
	size_t counts[TRIAL_OUTCOMES], check_findings, left_out;
};

/* The value of an option for `run`, "" if it has none, or NULL if it is not given. */
static const char *find_run_option(char **options, const char *name)
{
	for (size_t length = strlen(name); *options; options++)
		if (strncmp(*options, name, length) == 0 && strchr("=", (*options)[length]))
			return *options + length + ((*options)[length] == '=');
	return NULL;
}

static void take_options(struct survey *survey, struct options *options)
{
	static const char *const refused[] = { "--fabric", "--pcap", "--report" };

	if (!options->operand_count)
		die("'explore' needs a command to run; see 'nohca explore --help'");
	if (options->timeout_ns == 0)
		die("--timeout must be more than 0");
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if (find_run_option(options->for_run, refused[i]))
			die("%s is for one run, and 'explore' makes many; add it to the line that "
			    "repeats a finding",
			    refused[i]);
	if (!find_run_option(options->for_run, "--speedup"))
		options_keep_for_run(options, "speedup", DEFAULT_SPEEDUP);
	survey->speedup = options_number(
		"--speedup", find_run_option(options->for_run, "--speedup"), 1, TAP_MAX_SPEEDUP);
	survey->progress = options->json ? stderr : stdout;
	survey->exploration = (struct exploration){
		.options = options,
		.run_options = options->for_run,
		.checks = find_run_option(options->for_run, "--check"),
		.timeout_ns = options->timeout_text ? options->timeout_ns : FIRST_TIMEOUT_NS,
	};
}

static void plan_lateness(struct survey *survey, const char *name, uint32_t nth, uint64_t ns)
{
	uint64_t us = ns / survey->speedup / NS_PER_US;
	bool is_whole = us % 1000 == 0;

	json_array_append_new(survey->rules,
			      json_sprintf("delay %s nth=%u by=%" PRIu64 "%s", name, nth,
					   is_whole ? us / 1000 : us, is_whole ? "ms" : "us"));
}

static void plan_message(struct survey *survey, unsigned kind, uint32_t nth)
{
	const char *name = packet_kind_name(kind);
	bool is_mad = kind < CM_MAD_KINDS;
	const char *const actions[] = { is_mad ? "drop" : "close", is_mad ? "duplicate" : "reset",
					"kill", "unplug" };

	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		json_array_append_new(survey->rules,
				      json_sprintf("%s %s nth=%u", actions[i], name, nth));
	plan_lateness(survey, name, nth, is_mad ? LATE_MAD_NS : LATE_FRAME_NS);
	if (!is_mad)
		plan_lateness(survey, name, nth, TOO_LATE_NS);
}

static void plan(struct survey *survey, const struct trial *first)
{
	for (uint32_t i = 0; i < first->kind_count; i++) {
		unsigned kind = first->order[i];
		uint32_t tried = MIN_OF(first->sent[kind], MOST_OF_A_KIND);

		json_array_append_new(survey->messages,
				      json_pack("{ss si si}", "message", packet_kind_name(kind),
						"sent", first->sent[kind], "tried", tried));
		survey->left_out += first->sent[kind] - tried;
		for (uint32_t nth = 1; nth <= tried; nth++)
			plan_message(survey, kind, nth);
		if (kind < CM_MAD_KINDS)
			json_array_append_new(survey->rules,
					      json_sprintf("drop %s", packet_kind_name(kind)));
	}
}

static void await_daemons(void)
{
	uint64_t deadline_ns = os_now_ns() + DAEMON_PATIENCE_NS;

	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0 && os_now_ns() < deadline_ns;)
		if (pid == 0)
			usleep(LOOK_AGAIN_US);
}

/* Gives the trial as JSON. */
static json_t *try(struct survey *survey, struct trial *trial)
{
	int interruption = trial_run(&survey->exploration, trial);

	if (interruption)
		process_exit_like(W_EXITCODE(0, interruption));

	json_t *run = explore_describe(&survey->exploration, trial);

	survey->counts[trial->outcome] += trial->rule || trial->outcome >= TRIAL_CRASHED;
	survey->check_findings += trial->has_check_findings;
	if (trial->outcome >= TRIAL_CRASHED || trial->has_check_findings)
		json_array_append(survey->findings, run);
	return run;
}

_Noreturn static void refuse_command(const struct survey *survey, const struct trial *first)
{
	int status = WIFEXITED(first->wait_status) ? WEXITSTATUS(first->wait_status) : 0;
	const json_t *output = json_object_get(survey->first_run, "output");

	for (size_t i = 0; i < json_array_size(output); i++)
		fprintf(stderr, "%s\n", json_string_value(json_array_get(output, i)));
	await_daemons();
	if (status >= EXIT_OWN_FAILURE && status <= EXIT_NOT_FOUND)
		exit(status);
	if (first->outcome == TRIAL_FAILED)
		die("the command fails even without a fault, so there is nothing to explore");
	die("the command sent no connection message on its fabric, so there is nothing to explore: "
	    "it must start both ends, by rdma_cm, with no --private or --fabric of its own");
}

static void announce(const struct survey *survey)
{
	fputs("The command sends", survey->progress);
	for (size_t i = 0; i < json_array_size(survey->messages); i++) {
		const json_t *message = json_array_get(survey->messages, i);

		fprintf(survey->progress, "%s %lld %s", i ? "," : "", number_in(message, "sent"),
			text_in(message, "message"));
	}
	fprintf(survey->progress, ". Trying %zu faults, for up to %.1f s each.\n",
		json_array_size(survey->rules), (double)survey->exploration.timeout_ns / NS_PER_S);
	if (survey->left_out)
		fprintf(survey->progress,
			"Only the first %d of each kind are tried; %zu are not.\n", MOST_OF_A_KIND,
			survey->left_out);
	fflush(survey->progress);
}

static void learn(struct survey *survey)
{
	struct trial first = { 0 };

	survey->first_run = try(survey, &first);
	if (first.outcome >= TRIAL_CRASHED)
		return;
	if (first.outcome == TRIAL_FAILED || !first.kind_count)
		refuse_command(survey, &first);
	if (!survey->exploration.options->timeout_text)
		survey->exploration.timeout_ns = SLACK_NS + TIMES_FIRST_RUN * first.duration_ns +
						 CM_WAITS_NS / survey->speedup;
	plan(survey, &first);
	announce(survey);
}

static void print_json(const struct survey *survey)
{
	json_t *summary = json_object();

	for (int outcome = 0; outcome < TRIAL_OUTCOMES; outcome++)
		json_object_set_new(summary, explore_outcome_name(outcome),
				    json_integer((json_int_t)survey->counts[outcome]));

	json_t *all =
		json_pack("{ss sI sI sO sO sO sO so}", "device",
			  device_kind_name(survey->exploration.options->kind), "speedup",
			  (json_int_t)survey->speedup, "timeout_ms",
			  (json_int_t)(survey->exploration.timeout_ns / NS_PER_MS), "first_run",
			  survey->first_run, "messages", survey->messages, "runs", survey->runs,
			  "findings", survey->findings, "summary", summary);

	print_as_json(all);
	json_decref(all);
}

static void print_text(const struct survey *survey)
{
	const size_t *counts = survey->counts;

	for (size_t i = 0; i < json_array_size(survey->findings); i++)
		explore_print_details(stdout, json_array_get(survey->findings, i));
	printf("\n%zu passed, %zu failed cleanly, %zu crashed, %zu hung", counts[TRIAL_PASSED],
	       counts[TRIAL_FAILED], counts[TRIAL_CRASHED], counts[TRIAL_HUNG]);
	if (survey->check_findings)
		printf("; --check has findings in %zu", survey->check_findings);
	puts(".");
}

static int work(struct survey *survey)
{
	survey->messages = json_array();
	survey->rules = json_array();
	survey->runs = json_array();
	survey->findings = json_array();
	learn(survey);
	for (size_t i = 0, total = json_array_size(survey->rules); i < total; i++) {
		struct trial trial = { .rule = json_string_value(
					       json_array_get(survey->rules, i)) };
		json_t *run = try(survey, &trial);

		explore_print_progress(survey->progress, run, i + 1, total);
		json_array_append_new(survey->runs, run);
	}
	if (survey->exploration.options->json)
		print_json(survey);
	else
		print_text(survey);
	await_daemons();
	if (survey->counts[TRIAL_CRASHED] || survey->counts[TRIAL_HUNG])
		return EXIT_FAILURE;
	return survey->check_findings ? EXIT_FINDINGS : EXIT_SUCCESS;
}

/* One that our caller ignores, as nohup does, is left alone. SIGTERM also tells of our parent. */
static void signals_to_catch(sigset_t *set)
{
	static const int ending[] = { SIGINT, SIGHUP, SIGQUIT, SIGPIPE };
	struct sigaction action;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(set);
	sigaddset(set, SIGCHLD);
	sigaddset(set, SIGTERM);
	for (size_t i = 0; i < ARRAY_SIZE(ending); i++)
		if (sigaction(ending[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(set, ending[i]);
}

_Noreturn static void stand_in_for(pid_t worker, const sigset_t *caught)
{
	int status = 0;

	while (waitpid(worker, &status, WNOHANG) == 0) {
		int number = sigwaitinfo(caught, NULL);

		if (number > 0 && number != SIGCHLD)
			kill(worker, number);
	}
	process_exit_like(status);
}

int command_explore(struct options *options)
{
	static struct survey survey;
	pid_t parent = getpid(), worker;
	sigset_t caught;

	take_options(&survey, options);
	signals_to_catch(&caught);
	sigprocmask(SIG_BLOCK, &caught, NULL);
	worker = fork();
	if (worker > 0)
		stand_in_for(worker, &caught);
	survey.exploration.signals = signalfd(-1, &caught, SFD_CLOEXEC);
	if (worker < 0 || survey.exploration.signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGTERM) < 0)
		die("cannot supervise the command: %s", strerror(errno));
	return getppid() == parent ? work(&survey) : EXIT_OWN_FAILURE;
}
