/* The daemon's side of the umad and issm devices: a program's agents on a port of its node. */
#pragma once

#include "daemon/service.h"

enum { UMAD_HANDLERS = 4 };

extern const struct handler umad_handlers[UMAD_HANDLERS];

void umad_client_gone(struct client *client);
