#include "base/refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool wanted;
/* Another model would make the library need the loader by name. */
static _Thread_local char reason[REFUSAL_SIZE] __attribute__((tls_model("initial-exec")));

void refusals_want(void)
{
	wanted = true;
}

void refusal_leave(const char *format, ...)
{
	va_list arguments;

	if (!wanted)
		return;
	va_start(arguments, format);
	vsnprintf(reason, sizeof reason, format, arguments);
	va_end(arguments);
}

bool refusal_take(char text[REFUSAL_SIZE])
{
	memcpy(text, reason, sizeof reason);
	reason[0] = '\0';
	return text[0];
}
