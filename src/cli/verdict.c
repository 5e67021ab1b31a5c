#include "cli/verdict.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/check.h"
#include "cli/failure.h"
#include "cli/json.h"
#include "cli/ledger.h"
#include "control/account.h"

enum { REPORT_FORMAT = 1 };

static struct {
	int account; /* the file that the daemon writes */
	bool checks, shares_fabric;
	const char *report_path;
	FILE *report;
	uint64_t required_bytes, began_ns;
} verdict = { .account = -1 };

static void ask_for_account(struct options *options)
{
	int daemons;

	if (verdict.account >= 0)
		return;
	verdict.account = memfd_create("nohca-account", MFD_CLOEXEC);
	if (verdict.account < 0 || (daemons = fcntl(verdict.account, F_DUPFD_CLOEXEC, 0)) < 0)
		die("cannot make a file in memory: %s", strerror(errno));
	options_forward_output(options, ACCOUNT_OPTION, NULL, daemons);
}

void verdict_take_check(struct options *options, const char *name, const char *value)
{
	(void)name;
	(void)value;
	verdict.checks = true;
	ask_for_account(options);
}

void verdict_take_report(struct options *options, const char *name, const char *value)
{
	(void)name;
	verdict.report_path = value;
	ask_for_account(options);
}

void verdict_take_requirement(struct options *options, const char *name, const char *value)
{
	verdict.required_bytes = value ? options_size(name, value) : 1;
	ask_for_account(options);
}

void verdict_serve_outer_run(const struct session *session, struct options *options)
{
	/* Where it shares the fabric, only its rules are news, and then it stays as a parent
	 * anyway. */
	if (ledger_is_awaited() && (!session->outer_run_id || options_forwarded(options, "fault")))
		ask_for_account(options);
	verdict.shares_fabric = session->outer_run_id;
}

void verdict_begin(const struct session *session, uint64_t run_id)
{
	/* Found out now, not after an hour's test. A report from before must not pass for this one.
	 */
	if (verdict.report_path) {
		verdict.report = fopen(verdict.report_path, "we");
		if (!verdict.report)
			die("--report: cannot write '%s': %s", verdict.report_path,
			    strerror(errno));
	}
	if (verdict.checks || (verdict.report && check_is_on()))
		check_begin(session, run_id);
	if (verdict.report || verdict.required_bytes)
		ledger_begin(session, run_id);
	verdict.began_ns = os_now_ns();
}

static json_t *describe_command(char *const *command, int wait_status)
{
	json_t *words = json_array();

	while (*command)
		json_array_append_new(words, text_as_json(*command++));
	return json_pack(
		"{si so so so sf}", "format", REPORT_FORMAT, "command", words, "exit_status",
		WIFEXITED(wait_status) ? json_integer(WEXITSTATUS(wait_status)) : json_null(),
		"signal",
		WIFSIGNALED(wait_status) ? json_integer(WTERMSIG(wait_status)) : json_null(),
		"seconds", (double)(os_now_ns() - verdict.began_ns) / NS_PER_S);
}

/* NULL if the daemon did not live to write it. */
static json_t *read_account(void)
{
	FILE *file = fdopen(verdict.account, "r");

	return file && fseek(file, 0, SEEK_SET) == 0 ? json_loadf(file, 0, NULL) : NULL;
}

static bool write_report(const json_t *report)
{
	if (json_dumpf(report, verdict.report, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0 &&
	    fputc('\n', verdict.report) != EOF && fclose(verdict.report) == 0)
		return true;
	complain("--report: cannot write '%s': %s", verdict.report_path, strerror(errno));
	return false;
}

static bool moved_enough(const json_t *account)
{
	uint64_t moved = (uint64_t)number_in(json_object_get(account, "bytes"), "moved");

	if (moved >= verdict.required_bytes)
		return true;
	if (verdict.required_bytes == 1)
		complain("--require-rdma: the command passed, but moved nothing over RDMA");
	else
		complain("--require-rdma: the command passed, but moved %" PRIu64
			 " bytes over RDMA, not %" PRIu64,
			 moved, verdict.required_bytes);
	return false;
}

/* Each end has an ending, whether or not it is listed. */
static json_t *connections_left_out(const json_t *account)
{
	json_int_t ends = 0;
	const char *ending;
	json_t *count;

	if (!account)
		return json_null();
	json_object_foreach(json_object_get(account, "connection_endings"), ending, count)
		ends += json_integer_value(count);
	return json_integer(ends -
			    (json_int_t)json_array_size(json_object_get(account, "connections")));
}

int verdict_finish(char *const *command, int wait_status)
{
	if (verdict.account < 0)
		return EXIT_SUCCESS;

	json_t *report = describe_command(command, wait_status), *account = read_account();

	ledger_finish(account, verdict.shares_fabric);
	json_object_set_new(report, "complete", json_boolean(account));
	json_object_update(report, account);
	json_object_set_new(report, "left_out",
			    json_pack("{so}", "connections", connections_left_out(account)));

	bool has_findings = check_finish(report) && verdict.checks;
	bool is_short = account && wait_status == 0 && !moved_enough(account);

	if ((verdict.report && !write_report(report)) || !account)
		return EXIT_OWN_FAILURE;
	return has_findings ? EXIT_FINDINGS : is_short ? EXIT_TOO_LITTLE_RDMA : EXIT_SUCCESS;
}
