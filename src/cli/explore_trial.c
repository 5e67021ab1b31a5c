/*
 * One run of the command, in a fabric of its own. We are the subreaper of all that it starts, so
 * whatever it leaves is still our descendant, to be found and killed.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/commands.h"
#include "cli/descendants.h"
#include "cli/environment.h"
#include "cli/explore.h"
#include "cli/failure.h"
#include "cli/follow.h"
#include "cli/json.h"
#include "cli/verdict.h"

/* A process in an uninterruptible sleep outlasts SIGKILL. */
#define KILLING_PATIENCE_NS (10 * NS_PER_S)

#define ASAN_REPORT "==ERROR: AddressSanitizer: "

enum { TAIL_SIZE = 2048, TAIL_LINES = 10, KILLING_PAUSE_US = 500 };

struct proceedings {
	const struct exploration *exploration;
	struct trial *trial;
	struct session session;
	char *witness_path;
	pid_t supervisor; /* the `nohca run`, or 0 once it has ended */
	int output;
	size_t tail_size;
	bool tail_is_cut, has_sanitizer_report;
	char tail[2 * TAIL_SIZE + 1];
};

static bool is_crash(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGABRT || number == SIGSYS || number == SIGTRAP;
}

static json_t *crash_of(const struct trial *trial, pid_t pid)
{
	for (size_t i = 0; i < json_array_size(trial->crashes); i++)
		if (number_in(json_array_get(trial->crashes, i), "pid") == pid)
			return json_array_get(trial->crashes, i);
	return NULL;
}

static void note_death(struct trial *trial, pid_t pid, int number)
{
	if (is_crash(number) && !crash_of(trial, pid))
		json_array_append_new(trial->crashes,
				      json_pack("{si sn si ss}", "pid", pid, "command", "signal",
						number, "cause", strsignal(number)));
}

static void preload_witness(const struct proceedings *proceedings)
{
	char *folder =
		environment_library_folder(&proceedings->session, "lib/nohca/" WITNESS_LIBRARY);
	const char *users = getenv("LD_PRELOAD");

	if (setenv("LD_PRELOAD", format_text("%s:%s/" WITNESS_LIBRARY, users ? users : "", folder),
		   1) < 0 ||
	    setenv(ENV_WITNESS, proceedings->witness_path, 1) < 0)
		die("cannot set LD_PRELOAD: %s", strerror(errno));
}

static char **run_arguments(const struct proceedings *proceedings)
{
	const struct exploration *exploration = proceedings->exploration;
	const char *own[] = { "--fabric", proceedings->session.fabric, "--fault",
			      proceedings->trial->rule };
	size_t count = proceedings->trial->rule ? ARRAY_SIZE(own) : 2, passed = 0;

	while (exploration->run_options[passed])
		passed++;

	size_t operands = exploration->options->operand_count;
	char **arguments = calloc(count + passed + operands + 2, sizeof *arguments);

	if (!arguments)
		die("out of memory");
	memcpy(arguments, exploration->run_options, passed * sizeof *arguments);
	memcpy(arguments + passed, own, count * sizeof *arguments);
	arguments[passed + count] = format_text("--");
	memcpy(arguments + passed + count + 1, exploration->options->operands,
	       operands * sizeof *arguments);
	return arguments;
}

/* In a session of its own, so that a script's `kill 0` and the terminal's ^C each hit one of us. */
_Noreturn static void become_run(const struct proceedings *proceedings, int output)
{
	static const struct command run = { .name = "run", .id = FOR_RUN };
	static struct options options;
	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (setsid() < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
	    dup2(output, STDERR_FILENO) < 0)
		die("cannot start a run: %s", strerror(errno));
	preload_witness(proceedings);
	options_parse(&options, &run, run_arguments(proceedings));
	_exit(command_run(&options));
}

static void start_run(struct proceedings *proceedings)
{
	int ends[2];

	fflush(stdout);
	if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
	    (proceedings->supervisor = fork()) < 0)
		die("cannot start a run: %s", strerror(errno));
	if (proceedings->supervisor == 0)
		become_run(proceedings, ends[1]);
	close(ends[1]);
	proceedings->output = ends[0];
}

/* Keeps the end of the output. False if there is nothing to read now. */
static bool read_output(struct proceedings *proceedings)
{
	if (proceedings->tail_size > TAIL_SIZE) {
		memmove(proceedings->tail, proceedings->tail + proceedings->tail_size - TAIL_SIZE,
			TAIL_SIZE);
		proceedings->tail_size = TAIL_SIZE;
		proceedings->tail_is_cut = true;
	}

	ssize_t got =
		read(proceedings->output, proceedings->tail + proceedings->tail_size, TAIL_SIZE);

	if (got == 0)
		control_close_fd(&proceedings->output);
	proceedings->tail_size += MAX_OF(got, 0);
	/* AddressSanitizer turns a crash into exit status 1. */
	if (memmem(proceedings->tail, proceedings->tail_size, ASAN_REPORT, strlen(ASAN_REPORT)))
		proceedings->has_sanitizer_report = true;
	return got > 0;
}

static json_t *last_lines(struct proceedings *proceedings)
{
	json_t *lines = json_array();
	char *rest = proceedings->tail;

	for (size_t i = 0; i < proceedings->tail_size; i++)
		if (!rest[i])
			rest[i] = '?';
	rest[proceedings->tail_size] = '\0';
	if (proceedings->tail_is_cut && strchr(rest, '\n'))
		strsep(&rest, "\n");
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			json_array_append_new(lines, explore_text(line));
	while (json_array_size(lines) > TAIL_LINES)
		json_array_remove(lines, 0);
	return lines;
}

static void reap(struct proceedings *proceedings)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		if (pid == proceedings->supervisor) {
			proceedings->trial->wait_status = status;
			proceedings->supervisor = 0;
		}
		if (WIFSIGNALED(status))
			note_death(proceedings->trial, pid, WTERMSIG(status));
	}
}

/* Until the command ends or its time is up. Gives 0, or the signal that has interrupted it. */
static int watch(struct proceedings *proceedings, uint64_t deadline_ns)
{
	for (uint64_t now_ns; proceedings->supervisor && (now_ns = os_now_ns()) < deadline_ns;) {
		struct pollfd watched[] = { { proceedings->exploration->signals, POLLIN, 0 },
					    { proceedings->output, POLLIN, 0 } };
		const struct timespec timeout = os_timespec(deadline_ns - now_ns);
		struct signalfd_siginfo caught;

		ppoll(watched, ARRAY_SIZE(watched), &timeout, NULL);
		if (watched[1].revents)
			read_output(proceedings);
		if (watched[0].revents && read(watched[0].fd, &caught, sizeof caught) > 0 &&
		    caught.ssi_signo != SIGCHLD)
			return (int)caught.ssi_signo;
		reap(proceedings);
	}
	return 0;
}

static size_t signal_all(const struct tasks *processes, int number)
{
	size_t count = 0;

	for (size_t i = 0; i < processes->count; i++)
		if (!descendant_is_daemon(&processes->each[i]))
			count += kill(processes->each[i].id, number) == 0;
	return count;
}

/* All are stopped before any is killed, lest one crash because another has gone. */
static void end_processes(struct proceedings *proceedings)
{
	uint64_t deadline_ns = os_now_ns() + KILLING_PATIENCE_NS;

	for (size_t left = 1; left && os_now_ns() < deadline_ns;) {
		struct tasks processes = descendants_find();

		signal_all(&processes, SIGSTOP);
		left = signal_all(&processes, SIGKILL);
		free(processes.each);
		if (left)
			usleep(KILLING_PAUSE_US);
		reap(proceedings);
	}
}

bool trial_hear_witness(FILE *file, struct testimony *testimony, struct site *site)
{
	long start = ftell(file);

	if (fread(testimony, sizeof *testimony, 1, file) != 1 ||
	    (testimony->kind == TESTIMONY_WAITS && fread(site, sizeof *site, 1, file) != 1)) {
		fseek(file, start, SEEK_SET);
		return false;
	}
	testimony->name[WITNESS_NAME_SIZE - 1] = '\0';
	return true;
}

/* `nohca run` ends as its command did, which is no second crash. */
static void collect_crashes(struct trial *trial, FILE *witness, pid_t run)
{
	struct testimony testimony;
	struct site site;

	while (trial_hear_witness(witness, &testimony, &site))
		if (testimony.kind == TESTIMONY_KILLED)
			note_death(trial, testimony.pid, testimony.signal);
	rewind(witness);
	if (crash_of(trial, run))
		json_object_set_new(crash_of(trial, run), "command", json_string("the command"));
	while (trial_hear_witness(witness, &testimony, &site))
		if (testimony.kind == TESTIMONY_STARTED && crash_of(trial, testimony.pid))
			json_object_set_new(crash_of(trial, testimony.pid), "command",
					    explore_text(testimony.name));
	for (size_t i = json_array_size(trial->crashes); i-- > 0;) {
		const char *command = text_in(json_array_get(trial->crashes, i), "command");

		if (command && strcmp(command, "nohca") == 0 && json_array_size(trial->crashes) > 1)
			json_array_remove(trial->crashes, i);
	}
}

static void collect_sightings(struct trial *trial, const struct session *session, int stream)
{
	union {
		struct tap_sighting sighting;
		struct tap_end end;
	} body;

	follow_end(session);
	for (;;) {
		struct control_message message = CONTROL_BUFFER(&body);

		if (control_receive(stream, &message, 0) || message.type != TAP_SIGHTING)
			break;
		trial->struck |= body.sighting.is_struck;
		if (body.sighting.kind < PACKET_DATA && trial->sent[body.sighting.kind]++ == 0)
			trial->order[trial->kind_count++] = body.sighting.kind;
	}
	close(stream);
}

static void end_fabric(struct proceedings *proceedings)
{
	pid_t daemon = proceedings->session.daemon_pid;

	control_close_fd(&proceedings->session.fd);
	if (waitpid(daemon, NULL, WNOHANG) == 0 && kill(daemon, SIGTERM) == 0)
		waitpid(daemon, NULL, 0);
}

static FILE *open_fabric(struct proceedings *proceedings)
{
	struct options options = { .private = true,
				   .kind = proceedings->exploration->options->kind };
	FILE *witness;

	session_open(&proceedings->session, &options, true);
	proceedings->witness_path = format_text("%s/witness", proceedings->session.folder);
	witness = fopen(proceedings->witness_path, "w+e");
	if (!witness)
		die("cannot create %s: %s", proceedings->witness_path, strerror(errno));
	return witness;
}

static void judge(const struct exploration *exploration, struct trial *trial)
{
	int status = trial->wait_status;

	trial->has_check_findings = exploration->checks && !trial->processes && WIFEXITED(status) &&
				    WEXITSTATUS(status) == EXIT_FINDINGS;
	if (json_array_size(trial->crashes))
		trial->outcome = TRIAL_CRASHED;
	else if (trial->processes)
		trial->outcome = TRIAL_HUNG;
	else
		trial->outcome = !status || trial->has_check_findings ? TRIAL_PASSED : TRIAL_FAILED;
}

int trial_run(const struct exploration *exploration, struct trial *trial)
{
	struct proceedings proceedings = { .exploration = exploration, .trial = trial };
	FILE *witness = open_fabric(&proceedings);
	int stream = follow_begin(&proceedings.session,
				  &(struct tap_follow){ .outputs = TAP_WANTS_SIGHTINGS });
	uint64_t start_ns = os_now_ns();

	trial->crashes = json_array();
	start_run(&proceedings);

	pid_t run = proceedings.supervisor;
	int interruption = watch(&proceedings, start_ns + exploration->timeout_ns);

	trial->duration_ns = os_now_ns() - start_ns;
	collect_sightings(trial, &proceedings.session, stream);
	if (proceedings.supervisor && !interruption)
		trial->processes = hang_describe(&proceedings.session, proceedings.witness_path);
	end_processes(&proceedings);
	while (read_output(&proceedings))
		;
	trial->output = last_lines(&proceedings);
	collect_crashes(trial, witness, run);
	if (proceedings.has_sanitizer_report && !json_array_size(trial->crashes))
		json_array_append_new(trial->crashes,
				      json_pack("{sn sn sn ss}", "pid", "command", "signal",
						"cause", "a report of AddressSanitizer"));
	judge(exploration, trial);
	fclose(witness);
	control_close_fd(&proceedings.output);
	free(proceedings.witness_path);
	end_fabric(&proceedings);
	return interruption;
}
