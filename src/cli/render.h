/*
 * JSON as text for people. A member is a "name: value" line, with what it holds indented below it.
 * An array of flat objects is a table. Members that hold nothing are left out, and
 * counters at zero are removed from the object.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

void render_json(FILE *stream, json_t *object);
