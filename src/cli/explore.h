/*
 * What the parts of `nohca explore` share. explore.c plans the trials, explore_trial.c carries one
 * out, explore_hang.c finds out what a hung one waits for, and explore_report.c prints.
 */
#pragma once

#include <jansson.h>

#include "cli/session.h"
#include "control/witness.h"
#include "tap/fault_rule.h"

enum outcome_of_trial { TRIAL_PASSED, TRIAL_FAILED, TRIAL_CRASHED, TRIAL_HUNG, TRIAL_OUTCOMES };

/* What all trials have in common. */
struct exploration {
	const struct options *options;
	char **run_options; /* ends with NULL */
	uint64_t timeout_ns;
	bool checks;
	int signals; /* a signalfd for SIGCHLD and those that end us */
};

struct trial {
	const char *rule; /* NULL for the first, which has no fault */

	enum outcome_of_trial outcome;
	int wait_status; /* of the command, unless it hung */
	bool struck, has_check_findings;
	uint64_t duration_ns;
	/* How many messages of each kind were sent, and the kinds in the order of their first. */
	uint32_t sent[PACKET_DATA];
	uint32_t order[PACKET_DATA], kind_count;
	/* Arrays. The last has the final lines of standard output and error. */
	json_t *crashes, *processes, *output;
};

/* Gives 0, or the signal that has interrupted it. Either way no process of the trial is left. */
int trial_run(const struct exploration *exploration, struct trial *trial);

/* Reads the next record from the witness's file. False, with nothing consumed, if there is none. */
bool trial_hear_witness(FILE *file, struct testimony *testimony, struct site *site);

/* Our descendants, with what each waits for. They do not go on. */
json_t *hang_describe(const struct session *session, const char *witness_path);

/* A JSON string in which all but printable ASCII is written as \xNN. */
json_t *explore_text(const char *text);
/* Takes the trial's arrays. */
json_t *explore_describe(const struct exploration *exploration, struct trial *trial);
const char *explore_outcome_name(enum outcome_of_trial outcome);
void explore_print_progress(FILE *stream, const json_t *run, size_t number, size_t total);
void explore_print_details(FILE *stream, const json_t *run);
