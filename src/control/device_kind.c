#include "control/device_kind.h"

#include "base/util.h"

static const char *const names[] = {
	[DEVICE_ROCE] = "roce",
	[DEVICE_IWARP] = "iwarp",
	[DEVICE_IB] = "ib",
};

const char *device_kind_name(enum device_kind kind)
{
	return names[kind];
}

bool device_kind_parse(const char *name, enum device_kind *kind)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcmp(name, names[i]) == 0) {
			*kind = (enum device_kind)i;
			return true;
		}
	}
	return false;
}
