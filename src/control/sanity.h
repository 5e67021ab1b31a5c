/*
 * What a control message must be like before any code reads it. A body is a plain struct, so a
 * `bool` in it may hold any byte, and an index or a count any number. Whether a sane request can be
 * granted is for its handler to say.
 */
#pragma once

#include "control/message.h"

/* Of a request that has the size which its handler asks for. */
bool request_is_sane(const struct control_message *request);

bool reply_is_sane(const struct control_message *reply);
bool notice_is_sane(const struct control_message *notice);
