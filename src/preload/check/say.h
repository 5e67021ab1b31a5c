/* Sending remarks. Nothing here allocates, takes a lock of ours or changes errno. */
#pragma once

#include "preload/check/trail.h"

/* Each is said once at most about one object. */
enum topic {
	TOPIC_UNACKNOWLEDGED_EVENT,
	TOPIC_UNANSWERED_DISCONNECT,
	TOPIC_UNMAPPED_MEMORY,
	TOPIC_NOTHING_SIGNALLED,
	TOPIC_CQ_OVERFLOW,
	TOPIC_NO_RECEIVE,
	TOPIC_CHANGED_BUFFER,
	TOPIC_ERROR_COMPLETION,
	TOPIC_REFUSED_REQUEST,
	TOPIC_REFUSED_VERB,
	TOPIC_LEAK,
	TOPIC_COUNT,
};

struct subject {
	char name[sizeof((struct remark *)0)->object];
	struct trail created;
	_Atomic uint32_t said[REMARK_LEVELS]; /* a bit for each topic */
};

struct statement {
	enum remark_level level;
	enum topic topic;
	struct subject *subject;    /* may be NULL */
	const struct trail *called; /* may be NULL */
	bool repeats;		    /* the caller sees to it that it is news */
};

#define FINDING(about, ...)                                                                        \
	(&(struct statement){ REMARK_FINDING, TOPIC_##about, .subject = __VA_ARGS__ })
#define NOTE(about, ...) (&(struct statement){ REMARK_NOTE, TOPIC_##about, .subject = __VA_ARGS__ })

/* Returns false if this process is not being checked. */
bool say_start(void);

PRINTF_LIKE(2) void say(const struct statement *statement, const char *format, ...);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
