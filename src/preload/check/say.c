#include "preload/check/say.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const kinds[TOPIC_COUNT] = {
	[TOPIC_UNACKNOWLEDGED_EVENT] = "unacknowledged-event",
	[TOPIC_UNANSWERED_DISCONNECT] = "unanswered-disconnect",
	[TOPIC_UNMAPPED_MEMORY] = "unmapped-memory",
	[TOPIC_NOTHING_SIGNALLED] = "nothing-signalled",
	[TOPIC_CQ_OVERFLOW] = "cq-overflow",
	[TOPIC_NO_RECEIVE] = "no-receive",
	[TOPIC_CHANGED_BUFFER] = "changed-buffer",
	[TOPIC_ERROR_COMPLETION] = "error-completion",
	[TOPIC_REFUSED_REQUEST] = "refused-request",
	[TOPIC_REFUSED_VERB] = "refused-verb",
	[TOPIC_LEAK] = "leak",
};

static char pipe_path[PATH_MAX];

bool say_start(void)
{
	const char *path = getenv(ENV_CHECK);

	snprintf(pipe_path, sizeof pipe_path, "%s", path ? path : "");
	return pipe_path[0];
}

static bool is_news(const struct statement *statement)
{
	uint32_t bit = UINT32_C(1) << statement->topic;

	return !statement->subject || statement->repeats ||
	       !(atomic_fetch_or(&statement->subject->said[statement->level], bit) & bit);
}

void say(const struct statement *statement, const char *format, ...)
{
	if (!is_news(statement))
		return;

	int callers_errno = errno;
	struct remark remark = { .level = (uint8_t)statement->level, .pid = getpid() };
	va_list arguments;

	snprintf(remark.program, sizeof remark.program, "%s", program_invocation_short_name);
	snprintf(remark.kind, sizeof remark.kind, "%s", kinds[statement->topic]);
	va_start(arguments, format);
	vsnprintf(remark.text, sizeof remark.text, format, arguments);
	va_end(arguments);
	if (statement->subject) {
		snprintf(remark.object, sizeof remark.object, "%s", statement->subject->name);
		trail_describe(&statement->subject->created, &remark.created);
	}
	if (statement->called)
		trail_describe(statement->called, &remark.called);
	remark_send(pipe_path, &remark);
	errno = callers_errno;
}
