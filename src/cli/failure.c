#include "cli/failure.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_SIZE = 8192 };

void print_escaped(FILE *stream, const char *text)
{
	for (; *text; text++) {
		if (iscntrl((unsigned char)*text))
			fprintf(stream, "\\x%02x", *text);
		else
			fputc(*text, stream);
	}
}

__attribute__((format(printf, 1, 0))) static void write_line(const char *format, va_list arguments)
{
	static char buffer[LINE_SIZE];
	char line[LINE_SIZE];

	vsnprintf(line, sizeof line, format, arguments);
	/* In one write, so that the lines of runs that fail together do not mix. */
	setvbuf(stderr, buffer, _IOLBF, sizeof buffer);
	fputs("nohca: ", stderr);
	print_escaped(stderr, line);
	fputc('\n', stderr);
}

void complain(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(format, arguments);
	va_end(arguments);
}

void die(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(format, arguments);
	va_end(arguments);
	_Exit(EXIT_OWN_FAILURE);
}

char *format_text(const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		die("out of memory");
	return text;
}
