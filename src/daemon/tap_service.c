/*
 * A run's tap has its rules, which last as long as the run, and a stream to `nohca run`, which ends
 * when the command exits. If a stream's queue is full, lines and frames are counted and left out.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os.h"
#include "daemon/adapter_service.h"
#include "daemon/cm_wire.h"
#include "daemon/fabric.h"
#include "daemon/service.h"
#include "daemon/tap.h"

/* Kept free in the queue for the last remarks and TAP_END. */
enum { CLOSING_BYTES = 1 << 16 };

struct list taps = { &taps, &taps };

void tap_emit(struct tap *tap, uint32_t type, const void *body, size_t size)
{
	const struct control_message message = { .type = type, .body = (void *)body, .size = size };
	uint64_t *lost = type == TAP_FRAME ? &tap->losses.lost_frames : &tap->losses.lost_lines;
	bool bulk = type != TAP_REMARK && type != TAP_END;

	if ((bulk && tap->stream.queued_bytes > OUTBOX_MAX_BYTES - CLOSING_BYTES) ||
	    outbox_send(&tap->stream, &message) < 0)
		++*lost;
}

PRINTF_LIKE(2) static void remark(struct tap *tap, const char *format, ...)
{
	char text[FAULT_ERROR_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	tap_emit(tap, TAP_REMARK, text, strlen(text));
}

static void stream_ready(struct watch *watch, uint32_t events)
{
	struct outbox *stream = container_of(watch, struct outbox, watch);

	if (events & (EPOLLHUP | EPOLLERR) || outbox_flush(stream) < 0)
		outbox_close(stream);
}

struct tap *tap_new(const struct run *run)
{
	struct tap *tap = calloc(1, sizeof *tap);

	if (!tap)
		return NULL;
	tap->run = run;
	list_init(&tap->link);
	outbox_init(&tap->stream, stream_ready);
	return tap;
}

void tap_free(struct tap *tap)
{
	outbox_close(&tap->stream);
	list_remove(&tap->link);
	tap_end_outages(tap);
	adapters_update_taps();
	free(tap);
}

static uint64_t points_of(const struct tap *tap)
{
	return fault_set_points(&tap->faults) |
	       (tap->outputs & TAP_WANTS_FRAMES ? TAP_BIT(TAP_AT_CAPTURE) : 0);
}

uint64_t tap_points_of(const struct run *run)
{
	uint64_t points = 0;

	list_for_each(tap, &taps, struct tap, link)
		points |= tap_covers(tap, run) ? points_of(tap) : 0;
	return points;
}

uint64_t tap_points_of_all(void)
{
	uint64_t points = 0;

	list_for_each(tap, &taps, struct tap, link)
		points |= points_of(tap);
	return points;
}

bool tap_given_seed(const struct run *run, uint64_t *seed)
{
	for (; run; run = run->parent) {
		const struct tap *tap = run->state[SERVICE_TAP];

		if (tap && tap->seed_given) {
			*seed = tap->faults.seed;
			return true;
		}
	}
	return false;
}

static void choose_seed(struct tap *tap, const char *given)
{
	tap->faults.seed = given ? strtoull(given, NULL, 10) : (uint32_t)os_random();
	tap->seed_given = given || tap_given_seed(tap->run->parent, &tap->faults.seed);
}

static int take_rules(struct tap *tap, struct run_options *options)
{
	char error[FAULT_ERROR_SIZE];
	struct fault_rule rule;

	for (const char *text = NULL; (text = run_option(options, "fault", text));) {
		if (fault_rule_parse(&rule, text, error) < 0)
			return run_refuse(options, "--fault: %s", error);
		if (fault_rule_check(&rule, fabric.kind, error) < 0)
			return run_refuse(options, "--fault '%s': %s", rule.text, error);
		if (fault_set_add(&tap->faults, &rule) < 0)
			return run_refuse(options, "--fault: a run may have up to %d rules",
					  FAULT_MAX_RULES);
	}
	return 0;
}

static bool plays_dice(const struct fault_set *set)
{
	for (uint32_t i = 0; i < set->count; i++)
		if (set->faults[i].rule.rate_ppm < FAULT_RATE_ALWAYS)
			return true;
	return false;
}

static void run_ended(struct run *run)
{
	if (run->state[SERVICE_TAP])
		tap_free(run->state[SERVICE_TAP]);
	run->state[SERVICE_TAP] = NULL;
}

static int open_stream(struct tap *tap, struct run_options *options)
{
	int fd = run_option_fd(options, TAP_OPTION_STREAM);
	int error = fd < 0 ? 0 : outbox_open(&tap->stream, fd, 0);

	if (fd < 0 || error)
		return error;
	tap->outputs = (run_option(options, "trace", NULL) ? TAP_WANTS_TRACE : 0) |
		       (run_option(options, "pcap", NULL) ? TAP_WANTS_FRAMES : 0);
	list_append(&taps, &tap->link);
	if (!tap->seed_given && plays_dice(&tap->faults))
		remark(tap, "--seed %" PRIu64 " repeats this run's faults", tap->faults.seed);
	return 0;
}

static int run_starting(struct run *run, struct run_options *options)
{
	const char *seed = run_option(options, "seed", NULL);

	if (!seed && !run_option(options, TAP_OPTION_STREAM, NULL))
		return 0;

	struct tap *tap = tap_new(run);

	if (!tap)
		return -ENOMEM;
	run->state[SERVICE_TAP] = tap;
	choose_seed(tap, seed);

	int error = take_rules(tap, options);

	if (!error)
		error = open_stream(tap, options);
	if (error)
		run_ended(run);
	return error;
}

/* A test that injected nothing proves nothing. */
static void report_idle_rules(struct tap *tap)
{
	for (uint32_t i = 0; i < tap->faults.count; i++) {
		const struct fault *fault = &tap->faults.faults[i];

		if (!fault->matches)
			remark(tap, "--fault '%s' never matched", fault->rule.text);
		else if (!fault->hits)
			remark(tap, "--fault '%s' never struck, in %" PRIu64 " match%s",
			       fault->rule.text, fault->matches, fault->matches == 1 ? "" : "es");
	}
}

static void end_stream(struct tap *tap)
{
	tap_emit(tap, TAP_END, &tap->losses, sizeof tap->losses);
	tap->outputs = 0;
	adapters_update_taps();
}

static void run_finishing(struct run *run)
{
	struct tap *tap = run->state[SERVICE_TAP];

	if (!tap)
		return;
	cm_wire_flush();
	report_idle_rules(tap);
	end_stream(tap);
	tap_end_outages(tap);
}

static int follow(struct client *client, struct control_message *message)
{
	const struct tap_follow *request = message->body;

	if (client->state[SERVICE_TAP] || !message->fd_count ||
	    request->scope.node[CORE_NAME_SIZE - 1])
		return -EPROTO;

	struct tap *tap = client->state[SERVICE_TAP] = tap_new(NULL);
	int error = tap ? outbox_open(&tap->stream, control_take_fd(message, 0), 0) : -ENOMEM;

	if (error)
		return error;
	tap->scope = request->scope;
	tap->outputs = request->outputs;
	list_append(&taps, &tap->link);
	return 0;
}

static void on_follow(struct client *client, struct control_message *message)
{
	client_reply_status(client, message->type, follow(client, message));
}

static void on_unfollow(struct client *client, struct control_message *message)
{
	struct tap *tap = client->state[SERVICE_TAP];

	if (tap)
		end_stream(tap);
	client_reply_status(client, message->type, tap ? 0 : -EPROTO);
}

static void client_gone(struct client *client)
{
	if (client->state[SERVICE_TAP])
		tap_free(client->state[SERVICE_TAP]);
	client->state[SERVICE_TAP] = NULL;
}

static const struct handler handlers[] = {
	{ TAP_TRAIN, tap_traffic_on_train, offsetof(struct tap_train, payload),
	  sizeof(struct tap_train) },
	{ TAP_STRIKE, tap_traffic_on_strike, sizeof(struct tap_strike), 0 },
	{ TAP_CALL, tap_traffic_on_call, sizeof(struct tap_call), 0 },
};

static const struct handler cli_handlers[] = {
	{ TAP_ADD_RULE, tap_rules_on_add, sizeof(struct tap_new_rule), 0 },
	{ TAP_LIST_RULES, tap_rules_on_list, sizeof(struct tap_scope), 0 },
	{ TAP_CLEAR_RULES, tap_rules_on_clear, sizeof(struct tap_scope), 0 },
	{ TAP_LIST_KEPT_RULES, tap_rules_on_list_kept, sizeof(struct tap_scope), 0 },
	{ TAP_FOLLOW, on_follow, sizeof(struct tap_follow), 0 },
	{ TAP_UNFOLLOW, on_unfollow, 0, 0 },
};

const struct service tap_service = {
	.handlers = handlers,
	.handler_count = ARRAY_SIZE(handlers),
	.cli_handlers = cli_handlers,
	.cli_handler_count = ARRAY_SIZE(cli_handlers),
	.stop = tap_rules_stop,
	.node_removed = tap_forget_outages,
	.run_starting = run_starting,
	.run_finishing = run_finishing,
	.run_ended = run_ended,
	.client_gone = client_gone,
};
