/* The words that the text, the JSON and the page have in common. */
#pragma once

#include "explain/explain.h"

const char *severity_name(enum severity severity);
const char *severity_heading(enum severity severity); /* "Note:" */
const char *outcome_name(enum outcome outcome);
const char *protocol_name(enum protocol protocol); /* "roce" */
const char *kind_name(enum kind kind);		   /* "RC" */

/* "11 packets in 4.22 s, 1 connection: 1 with warnings". */
struct phrase explanation_caption(const struct explanation *explanation);

struct phrase story_title(const struct story *story);	/* "Connection 1" */
struct phrase story_caption(const struct story *story); /* "RoCEv2 RC, 192.0.2.12 to ..." */
struct phrase story_status(const struct story *story);	/* "closed, with warnings" */

/* What stands above a side of the ladder. */
struct phrase story_column(const struct story *story, enum side side);

/* "the client asked for 3 sends (48 bytes); the server ...", or nothing. */
struct phrase traffic_caption(const struct story *story, const struct tally *tally);

struct phrase rung_packets(const struct rung *rung); /* "9-23" */
struct phrase rung_label(const struct rung *rung);   /* "DREQ x15" */
struct phrase rung_detail(const struct story *story, const struct rung *rung);
enum severity rung_severity(const struct rung *rung);
