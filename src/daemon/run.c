#include "daemon/run.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/os.h"
#include "control/place.h"
#include "daemon/client.h"
#include "daemon/fabric.h"
#include "daemon/node.h"
#include "daemon/service.h"

/* How long a run is empty before it ends, and before it gives way to one with other options. */
#define GRACE_NS (1000 * NS_PER_MS)
#define SETTLE_NS (250 * NS_PER_MS)

/* `text` is at the start of an entry. */
static const char *value_if_named(const char *text, const char *name)
{
	size_t length = strlen(name);

	return strncmp(text, name, length) == 0 && text[length] == '=' ? text + length + 1 : NULL;
}

static const char *next_entry(const char *text)
{
	return text + strlen(text) + 1;
}

const char *run_option(const struct run_options *options, const char *name, const char *previous)
{
	for (const char *text = previous ? next_entry(previous) : options->text; *text;
	     text = next_entry(text))
		if (value_if_named(text, name))
			return value_if_named(text, name);
	return NULL;
}

int run_option_fd(struct run_options *options, const char *name)
{
	const char *value = run_option(options, name, NULL);
	const char *index = value ? value_if_named(next_entry(value), CORE_OPTION_FD) : NULL;

	return index ? control_take_fd(options->message, strtoul(index, NULL, 10)) : -1;
}

int run_refuse(struct run_options *options, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(options->error, CORE_ERROR_SIZE, format, arguments);
	va_end(arguments);
	return -EINVAL;
}

struct run *run_find(uint64_t id)
{
	list_for_each(run, &fabric.runs, struct run, in_fabric)
		if (run->id == id)
			return run;
	return NULL;
}

static const char *mark_name(const struct run *run, char name[PLACE_ENTRY_SIZE])
{
	snprintf(name, PLACE_ENTRY_SIZE, PLACE_RUN_FORMAT, run->id);
	return name;
}

static int open_mark(const struct run *run, int flags)
{
	char name[PLACE_ENTRY_SIZE];
	int fd = open(mark_name(run, name), flags | O_RDWR | O_CLOEXEC, 0600);

	return fd < 0 ? -errno : fd;
}

static bool is_marked(const struct run *run)
{
	int fd = open_mark(run, 0);
	bool marked;

	if (fd < 0)
		return fd != -ENOENT;
	marked = flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
	close(fd);
	return marked;
}

/* Whether something keeps the run that will tell us when it goes. */
static bool is_attended(const struct run *run)
{
	return run->kept || run->starter || run->command.fd >= 0 ||
	       object_has_children(&run->object);
}

/* Looks at the run now. Gives for how long it has been empty, or 0 with TIME_NEVER noted. */
static uint64_t measure_emptiness(struct run *run, uint64_t now_ns)
{
	if (is_attended(run) || is_marked(run)) {
		run->empty_since_ns = TIME_NEVER;
		return 0;
	}
	run->empty_since_ns = MIN_OF(run->empty_since_ns, now_ns);
	return now_ns - run->empty_since_ns;
}

static void stop_watching_command(struct run *run)
{
	if (run->command.fd >= 0)
		loop_unwatch(&run->command);
	control_close_fd(&run->command.fd);
}

static void dismantle(struct run *run, int service_count)
{
	char name[PLACE_ENTRY_SIZE];

	services_unwind(service_count, run_ended, run);
	unlink(mark_name(run, name));
	stop_watching_command(run);
	timer_stop(&loop_timers, &run->probe);
	timer_stop(&loop_timers, &run->finish);
	list_remove(&run->in_fabric);
	if (run->parent && --run->parent->nested_count == 0)
		timer_start(&loop_timers, &run->parent->probe, 0);
	object_release(&run->of_node);
	object_destroy(&run->object);
}

void run_review(struct run *run)
{
	uint64_t now_ns = os_now_ns();
	uint64_t empty_ns = measure_emptiness(run, now_ns);

	if (is_attended(run))
		timer_stop(&loop_timers, &run->probe);
	else if (empty_ns < GRACE_NS)
		timer_start(&loop_timers, &run->probe, now_ns + GRACE_NS - empty_ns);
	else if (run->nested_count == 0)
		dismantle(run, SERVICE_COUNT);
}

static void probe_expired(struct timer *timer)
{
	run_review(container_of(timer, struct run, probe));
}

static void command_exited(struct watch *watch, uint32_t events)
{
	struct run *run = container_of(watch, struct run, command);

	(void)events;
	stop_watching_command(run);
	run_review(run);
}

static const struct object_type run_type = { "run", object_free_allocation };

static struct run *run_create(struct client *starter, struct node *node, struct run *parent)
{
	static uint32_t last_number;
	struct run *run = malloc(sizeof *run);

	if (!run)
		return NULL;
	*run = (struct run){ .id = os_random() | 1,
			     .pid = starter->pid,
			     .node = node,
			     .parent = parent,
			     .starter = starter,
			     .command = { -1, command_exited },
			     .empty_since_ns = TIME_NEVER };
	object_init(&run->object, &run_type, &fabric.objects, ++last_number);
	timer_init(&run->probe, probe_expired);
	list_append(&fabric.runs, &run->in_fabric);
	if (parent)
		parent->nested_count++;
	return run;
}

static int create_mark(const struct run *run)
{
	int fd = open_mark(run, O_CREAT | O_EXCL);

	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

int run_start(struct client *starter, struct node *node, struct run *parent,
	      struct run_options *options, struct run **started)
{
	struct run *run = run_create(starter, node, parent);
	int error, ready = 0;

	if (!run)
		return -ENOMEM;
	error = object_attach(&run->of_node, &node->object, &run->object, "run");
	if (!error)
		error = create_mark(run);
	while (!error && ready < SERVICE_COUNT) {
		if (services[ready]->run_starting)
			error = services[ready]->run_starting(run, options);
		ready += !error;
	}
	if (error) {
		dismantle(run, ready);
		return error;
	}
	*started = run;
	return 0;
}

int run_watch_command(struct run *run, int pidfd)
{
	int error;

	stop_watching_command(run);
	run->command.fd = pidfd;
	error = loop_watch(&run->command, EPOLLIN);
	if (error)
		control_close_fd(&run->command.fd);
	return error;
}

static void finish_expired(struct timer *timer)
{
	struct run *run = container_of(timer, struct run, finish);

	/* What the command said before it exited, and its exit, belong in the output. */
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (client->run && run_is_within(client->run, run))
			client_drain(client);
	clients_reap();
	services_unwind(SERVICE_COUNT, run_finishing, run);
	if (run->starter)
		client_reply_status(run->starter, CORE_FINISH_RUN, 0);
}

/* From a timer, because clients are neither drained nor freed from inside a handler. */
void run_finish(struct run *run)
{
	run->finished = true;
	timer_init(&run->finish, finish_expired);
	timer_start(&loop_timers, &run->finish, 0);
}

bool run_is_within(const struct run *run, const struct run *outer)
{
	while (run && run != outer)
		run = run->parent;
	return run != NULL;
}

static bool is_attended_within(const struct run *outer)
{
	list_for_each(run, &fabric.runs, struct run, in_fabric)
		if (run_is_within(run, outer) && is_attended(run))
			return true;
	return false;
}

/* Newest first, so that a nested run ends before its parent. */
static void end_with_nested(struct run *outer)
{
	struct list *link = fabric.runs.prev;

	while (link != &outer->in_fabric) {
		struct run *run = container_of(link, struct run, in_fabric);

		link = link->prev;
		if (run_is_within(run, outer))
			dismantle(run, SERVICE_COUNT);
	}
	dismantle(outer, SERVICE_COUNT);
}

/* Whether the run, or one that it is nested in, is on the node. */
static bool depends_on(const struct run *run, const struct node *node)
{
	while (run && run->node != node)
		run = run->parent;
	return run != NULL;
}

/* Of the runs but `except` that depend on `node`, or of all if that is NULL. */
static int any_in_use(const struct node *node, const struct run *except)
{
	uint64_t now_ns = os_now_ns();
	int answer = 0;

	list_for_each(run, &fabric.runs, struct run, in_fabric) {
		if (run == except || (node && !depends_on(run, node)))
			continue;
		if (measure_emptiness(run, now_ns) < SETTLE_NS)
			answer = -EAGAIN;
		if (run->empty_since_ns == TIME_NEVER)
			return 1;
	}
	return answer;
}

int run_has_company(const struct run *run)
{
	return any_in_use(NULL, run);
}

int runs_use_node(const struct node *node)
{
	return any_in_use(node, NULL);
}

void runs_evict_node(struct node *node)
{
	struct list *link = fabric.runs.prev;

	if (!node)
		return;

	/* Newest first, so that a nested run ends before its parent. */
	while (link != &fabric.runs) {
		struct run *run = container_of(link, struct run, in_fabric);

		link = link->prev;
		if (depends_on(run, node))
			dismantle(run, SERVICE_COUNT);
	}
	node_remove(node);
}

/* Its marks do not count: the shell's children have them, and `nohca down` is one. */
static void stop_keeping(const struct node *node)
{
	struct list *link = fabric.runs.prev;

	while (link != &fabric.runs) {
		struct run *run = container_of(link, struct run, in_fabric);

		link = link->prev;
		if (!run->kept || (node && run->node != node))
			continue;
		run->kept = false;
		if (is_attended_within(run))
			run_review(run);
		else
			end_with_nested(run);
	}
}

int runs_let_go(const struct node *node)
{
	stop_keeping(node);
	if (node)
		return !list_is_empty(&fabric.runs);

	int in_use = any_in_use(NULL, NULL);

	while (!in_use && !list_is_empty(&fabric.runs))
		end_with_nested(list_first(&fabric.runs, struct run, in_fabric));
	return in_use;
}
