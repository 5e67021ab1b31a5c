/*
 * What the files of the tap service share. A tap is a set of rules and a stream of output. It is a
 * run's, the fabric's (the rules of `nohca fault`), or a follower's (`nohca trace`).
 *
 * tap_service.c has the taps' lives, tap_packets.c asks their rules, tap_trace.c draws,
 * tap_capture.c captures, tap_traffic.c answers adapters, tap_rules.c is `nohca fault`, and
 * tap_strikes.c kills and unplugs.
 */
#pragma once

#include "control/tap_messages.h"
#include "daemon/run.h"
#include "daemon/tap_service.h"

struct tap {
	struct list link;
	const struct run *run; /* NULL if it covers the whole fabric */
	struct tap_scope scope;
	struct outbox stream;
	struct tap_end losses;
	uint32_t outputs; /* enum tap_output */
	bool seed_given;
	struct fault_set faults;
	struct ladder ladder;
};

/* Those that have a rule or a stream, oldest first. */
extern struct list taps;

static inline bool tap_covers(const struct tap *tap, const struct run *run)
{
	return !tap->run || run_is_within(run, tap->run);
}

static inline bool tap_covers_owner(const struct tap *tap, uint64_t owner)
{
	return tap_covers(tap, run_find(owner));
}

static inline bool tap_concerns(struct tap_parties parties, const struct tap *tap)
{
	return tap_covers_owner(tap, parties.one) ? !parties.one_has_seen
						  : tap_covers_owner(tap, parties.other);
}

static inline struct tap_parties tap_parties_of(const struct tapped_packet *packet)
{
	return (struct tap_parties){ .one = packet->sender, .other = packet->recipient };
}

/* tap_service.c. A new tap is not on the list. NULL without memory. */
struct tap *tap_new(const struct run *run);
void tap_free(struct tap *tap);
void tap_emit(struct tap *tap, uint32_t type, const void *body, size_t size);

/* tap_traffic.c */
void tap_traffic_on_train(struct client *client, struct control_message *message);
void tap_traffic_on_strike(struct client *client, struct control_message *message);
void tap_traffic_on_call(struct client *client, struct control_message *message);

/* tap_rules.c */
void tap_rules_on_add(struct client *client, struct control_message *message);
void tap_rules_on_list(struct client *client, struct control_message *message);
void tap_rules_on_list_kept(struct client *client, struct control_message *message);
void tap_rules_on_clear(struct client *client, struct control_message *message);
void tap_rules_stop(void);

/* tap_strikes.c. An outage waits for tap_strike_sender(). With 0 it lasts as long as the tap. */
void tap_plan_outage(const struct tap *tap, struct node *node, uint64_t duration_ns);
/* The packet has left: kills the process, unless that is 0, and begins the planned outages. */
void tap_strike_sender(const struct node *node, pid_t pid);
/* Plugs in what the tap's rules have pulled. */
void tap_end_outages(const struct tap *tap);
void tap_forget_outages(struct node *node);
