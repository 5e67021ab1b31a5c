/*
 * What the processes of a hung run wait for. The daemon knows their connections, /proc knows each
 * thread's system call, and the witness knows which function that is in and who has called it.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/descendants.h"
#include "cli/explore.h"
#include "cli/failure.h"
#include "cli/json.h"
#include "cli/source_line.h"
#include "cli/status.h"

#define ANSWER_PATIENCE_NS (2 * NS_PER_S)

enum { LOOK_AGAIN_US = 1000, LINE_SIZE = 256, MOST_THREADS = 16, MOST_FACTS = 8 };

/* The line of a file of the thread that begins with `start`, from there on. Empty if none does. */
static void read_line(pid_t thread, const char *file_name, const char *start, char line[LINE_SIZE])
{
	char *path = format_text("/proc/%d/%s", thread, file_name), whole[LINE_SIZE];
	FILE *file = fopen(path, "re");

	free(path);
	line[0] = '\0';
	if (!file)
		return;
	while (!line[0] && fgets(whole, sizeof whole, file))
		if (strncmp(whole, start, strlen(start)) == 0)
			snprintf(line, LINE_SIZE, "%s", whole + strlen(start));
	fclose(file);
}

static bool has_signal_in(pid_t thread, const char *set)
{
	char line[LINE_SIZE];

	read_line(thread, "status", set, line);
	return strtoull(line, NULL, 16) >> (WITNESS_SIGNAL - 1) & 1;
}

static const char *guess_from_system_call(const struct task *thread)
{
	char line[LINE_SIZE], *end;

	if (thread->state == 'T' || thread->state == 't')
		return "is stopped";
	if (thread->state == 'R')
		return "is running";
	read_line(thread->id, "syscall", "", line);

	long number = strtol(line, &end, 10);

	switch (end == line ? -1 : number) {
	case SYS_futex:
		return "waits for a lock, a semaphore or another thread";
	case SYS_wait4:
	case SYS_waitid:
		return "waits for a child";
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
		return "waits for a child or a signal";
	default:
		return "waits in a system call";
	}
}

static json_t *explain_call(const struct testimony *testimony, bool is_running)
{
	static const char *const meanings[][2] = {
		{ "rdma_get_cm_event", "a connection event" },
		{ "rdma_get_request", "a connection request" },
		{ "rdma_connect", "the peer's answer" },
		{ "rdma_accept", "the peer to confirm" },
		{ "rdma_disconnect", "the peer to confirm" },
		{ "rdma_destroy_id", "its events to be acknowledged" },
		{ "rdma_destroy_ep", "its events to be acknowledged" },
		{ "rdma_destroy_qp", "its events to be acknowledged" },
		{ "ibv_destroy_cq", "its events to be acknowledged" },
		{ "ibv_destroy_qp", "its events to be acknowledged" },
		{ "ibv_get_cq_event", "a completion" },
		{ "ibv_get_async_event", "an asynchronous event" },
		{ "wait", "a child" },
		{ "waitpid", "a child" },
		{ "wait3", "a child" },
		{ "wait4", "a child" },
		{ "sigsuspend", "a child or a signal" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if (strcmp(testimony->name, meanings[i][0]) == 0)
			return json_sprintf("waits in %s for %s", meanings[i][0], meanings[i][1]);
	if (testimony->is_in_verbs && !testimony->name[0])
		return json_string(is_running ? "polls for a completion" : "waits in a verb");
	if (!testimony->name[0])
		return NULL;

	json_t *name = explore_text(testimony->name);
	json_t *text = json_sprintf("%s in %s", is_running ? "is running" : "waits",
				    json_string_value(name));

	json_decref(name);
	return text;
}

/* Gives how many of `asked`, threads by their ids, have answered. */
static size_t take_answers(FILE *witness, json_t *asked)
{
	struct testimony testimony;
	struct site site;
	size_t count = 0;

	while (trial_hear_witness(witness, &testimony, &site)) {
		char key[sizeof "-2147483648"];

		snprintf(key, sizeof key, "%d", testimony.pid);

		json_t *thread = json_object_get(asked, key);

		if (testimony.kind != TESTIMONY_WAITS || !thread)
			continue;

		json_t *meaning =
			explain_call(&testimony, json_is_true(json_object_get(thread, "running")));

		if (meaning)
			json_object_set_new(thread, "waits", meaning);
		if (testimony.name[0])
			json_object_set_new(thread, "call", explore_text(testimony.name));
		for (int i = 0; i < SITE_FRAMES; i++)
			site.frames[i].module[SITE_MODULE_SIZE - 1] = '\0';
		json_object_set_new(thread, "called_from", source_lines_of(&site));
		count++;
	}
	return count;
}

/* Leaves out our own, which only serve the program's. Adds those that can answer to `asked`. */
static json_t *describe_threads(const struct task *process, json_t *asked, int *left_out)
{
	struct tasks threads = descendants_threads_of(process->id);
	json_t *described = json_array();

	for (size_t i = 0; i < threads.count; i++) {
		const struct task *thread = &threads.each[i];

		if (thread->id != process->id &&
		    strncmp(thread->name, "nohca", strlen("nohca")) == 0)
			continue;
		if (json_array_size(described) == MOST_THREADS) {
			++*left_out;
			continue;
		}

		json_t *entry = json_pack("{si si sb ss sn s[]}", "pid", process->id, "tid",
					  thread->id, "running", thread->state == 'R', "waits",
					  guess_from_system_call(thread), "call", "called_from");
		char *key = format_text("%d", thread->id);

		if (strchr("RS", thread->state) && has_signal_in(thread->id, "SigCgt:") &&
		    !has_signal_in(thread->id, "SigBlk:"))
			json_object_set(asked, key, entry);
		json_array_append_new(described, entry);
		free(key);
	}
	free(threads.each);
	return described;
}

static void ask_threads(json_t *asked, const char *witness_path)
{
	uint64_t deadline_ns = os_now_ns() + ANSWER_PATIENCE_NS;
	FILE *witness = fopen(witness_path, "re");
	size_t expected = 0;
	const char *key;
	json_t *thread;

	if (!witness)
		return;
	json_object_foreach(asked, key, thread)
		expected += syscall(SYS_tgkill, (pid_t)number_in(thread, "pid"),
				    (pid_t)number_in(thread, "tid"), WITNESS_SIGNAL) == 0;
	for (size_t answers = 0; answers < expected && os_now_ns() < deadline_ns;) {
		usleep(LOOK_AGAIN_US);
		answers += take_answers(witness, asked);
	}
	fclose(witness);
}

static json_t *describe_listener(const json_t *row)
{
	return json_sprintf("listens on %s", text_in(row, "address"));
}

static json_t *describe_connection(const json_t *row)
{
	return json_sprintf("has a connection with %s in %s", text_in(row, "remote"),
			    text_in(row, "state"));
}

static json_t *describe_qp(const json_t *row)
{
	return json_sprintf("has QP 0x%06llx in %s", number_in(row, "qpn"), text_in(row, "state"));
}

/* Gives how many it has left out. */
static int add_rows(json_t *facts, const json_t *rows, pid_t pid,
		    json_t *(*describe)(const json_t *row))
{
	int found = 0;

	for (size_t i = 0; i < json_array_size(rows); i++)
		if (number_in(json_array_get(rows, i), "pid") == pid && found++ < MOST_FACTS)
			json_array_append_new(facts, describe(json_array_get(rows, i)));
	return MAX_OF(found - MOST_FACTS, 0);
}

static json_t *facts_of(const json_t *status, pid_t pid, int *left_out)
{
	const json_t *nodes = json_object_get(status, "nodes");
	const json_t *dying = json_object_get(status, "dying");
	char *prefix = format_text("process %d: ", pid);
	json_t *facts = json_array();

	for (size_t i = 0; i < json_array_size(nodes); i++) {
		const json_t *node = json_array_get(nodes, i);

		*left_out +=
			add_rows(facts, json_object_get(node, "listeners"), pid, describe_listener);
		*left_out += add_rows(facts, json_object_get(node, "connections"), pid,
				      describe_connection);
		*left_out += add_rows(facts, json_object_get(node, "qps"), pid, describe_qp);
	}
	for (size_t i = 0; i < json_array_size(dying); i++) {
		const char *text = json_string_value(json_array_get(dying, i));

		if (text && strncmp(text, prefix, strlen(prefix)) == 0)
			json_array_append_new(facts,
					      json_sprintf("destroys %s", text + strlen(prefix)));
	}
	free(prefix);
	return facts;
}

/* A `nohca run` that stays only waits for its command. */
static bool is_worth_telling(const struct tasks *processes, const struct task *process)
{
	if (descendant_is_daemon(process) || process->state == 'Z')
		return false;
	for (size_t i = 0; strcmp(process->name, "nohca") == 0 && i < processes->count; i++)
		if (processes->each[i].parent == process->id)
			return false;
	return true;
}

static json_t *describe_process(const struct task *process, const json_t *status, json_t *asked)
{
	int more_threads = 0, more_facts = 0;
	json_t *threads = describe_threads(process, asked, &more_threads);
	json_t *facts = facts_of(status, process->id, &more_facts);

	return json_pack("{si so so so s{si si}}", "pid", process->id, "command",
			 explore_text(process->name), "threads", threads, "facts", facts,
			 "left_out", "threads", more_threads, "facts", more_facts);
}

json_t *hang_describe(const struct session *session, const char *witness_path)
{
	json_t *status = status_ask(session, &(struct control_message){ .type = CORE_STATUS });
	json_t *described = json_array(), *asked = json_object();
	struct tasks processes = descendants_find();

	for (size_t i = 0; i < processes.count; i++) {
		const struct task *process = &processes.each[i];

		if (is_worth_telling(&processes, process))
			json_array_append_new(described, describe_process(process, status, asked));
	}
	ask_threads(asked, witness_path);
	free(processes.each);
	json_decref(asked);
	json_decref(status);
	return described;
}
