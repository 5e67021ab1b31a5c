/* Following all that happens on a fabric, for `nohca trace` and `nohca explore`. */
#pragma once

#include <stdio.h>

#include "cli/session.h"
#include "control/tap_messages.h"

/* Gives the stream, or dies. */
int follow_begin(const struct session *session, const struct tap_follow *request);

/* Has the daemon end the stream with TAP_END. If it has gone, the stream has ended anyway. */
void follow_end(const struct session *session);

/* A line of the ladder, with a fault in red on a terminal. */
void follow_print_line(FILE *stream, const char *prefix, const char *line, size_t length);
