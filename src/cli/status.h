#pragma once

#include <jansson.h>

#include "cli/session.h"

/* Makes a call that the daemon answers with a file of JSON, such as CORE_STATUS, or dies. */
json_t *status_ask(const struct session *session, const struct control_message *request);
