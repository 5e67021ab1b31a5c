/* The answer to `nohca status`. */
#pragma once

#include <jansson.h>

#include "daemon/client.h"

void status_on_call(struct client *client, struct control_message *message);

/* Answers a call with an anonymous file that holds `answer`, which it takes. */
void status_reply(struct client *client, uint32_t type, json_t *answer);

/* Makes text for JSON of bytes that are not trusted: all but printable ASCII becomes '?'. */
char *status_printable(char *text);
