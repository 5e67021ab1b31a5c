#include "cli/colour.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_welcome(int fd)
{
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0) && isatty(fd);
}

const char *colour_code(FILE *stream, enum colour colour)
{
	static const char *const codes[] = {
		[COLOUR_PLAIN] = "\033[0m",  [COLOUR_BOLD] = "\033[1m",
		[COLOUR_DIM] = "\033[2m",    [COLOUR_RED] = "\033[31m",
		[COLOUR_GREEN] = "\033[32m", [COLOUR_YELLOW] = "\033[33m",
		[COLOUR_CYAN] = "\033[36m",
	};
	/* Asked once for each stream, since a long listing has millions of colours. */
	static enum { UNKNOWN, WELCOME, UNWELCOME } answers[STDERR_FILENO + 1];
	int fd = fileno(stream);

	if (fd != STDOUT_FILENO && fd != STDERR_FILENO)
		return "";
	if (answers[fd] == UNKNOWN)
		answers[fd] = is_welcome(fd) ? WELCOME : UNWELCOME;
	return answers[fd] == WELCOME ? codes[colour] : "";
}
