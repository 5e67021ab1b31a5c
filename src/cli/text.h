/* Text that users and programs have written. */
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
