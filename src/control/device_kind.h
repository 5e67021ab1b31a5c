/* The kinds of adapter, by the names that --device takes. */
#pragma once

#include "base/device_info.h"

const char *device_kind_name(enum device_kind kind);
bool device_kind_parse(const char *name, enum device_kind *kind);
