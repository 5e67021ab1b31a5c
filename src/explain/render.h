/* An explanation for a terminal, for programs and for a browser. `name` may hold any bytes. */
#pragma once

#include <stdio.h>

#include "explain/explain.h"

/* Escape sequences, or empty strings. */
struct palette {
	const char *plain, *bold, *dim, *severities[SEVERITIES];
};

void explanation_write_text(FILE *out, const struct explanation *explanation, const char *name,
			    const struct palette *palette);
void explanation_write_json(FILE *out, const struct explanation *explanation, const char *name);
void explanation_write_html(FILE *out, const struct explanation *explanation, const char *name);
