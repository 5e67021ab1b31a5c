/* The answer to `nohca status`. */
#pragma once

#include <jansson.h>

#include "base/util.h"

/* Gives the descriptor of an anonymous file of JSON, positioned at its start. */
MUST_USE int status_report(void);
/* The same for any answer, which it takes. */
MUST_USE int status_file_of(json_t *answer);
