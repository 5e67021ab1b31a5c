/* Making, reading and printing the JSON from which the CLI also makes its text. */
#pragma once

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* A JSON string of any bytes. If they are not UTF-8, those beyond ASCII become '?'. */
static inline json_t *text_as_json(const char *text)
{
	json_t *string = json_string(text);
	char *copy;

	if (string || !(copy = strdup(text)))
		return string;
	for (char *byte = copy; *byte; byte++)
		if (*byte & 0x80)
			*byte = '?';
	string = json_string(copy);
	free(copy);
	return string;
}

/* On standard output, as `--json` has it. */
static inline void print_as_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2));
	putchar('\n');
}

/* NULL if there is no such string. */
static inline const char *text_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* 0 if there is no such integer. */
static inline json_int_t number_in(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}
