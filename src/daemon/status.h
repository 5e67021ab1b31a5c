/* The answer to `nohca status`. */
#pragma once

#include "base/util.h"

/* Gives the descriptor of an anonymous file of JSON, positioned at its start. */
MUST_USE int status_report(void);
