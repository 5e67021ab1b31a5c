/* Reading the output of `ibv_devinfo -v`, as people save and paste it. */
#pragma once

#include <jansson.h>

/*
 * An object with a member for each card, in order. A card has a string for each "name: value" line,
 * of its first port where it has several. The words under such a line are added to its value, each
 * after a space. Dies if the file cannot be read.
 */
json_t *devinfo_read(const char *path);
