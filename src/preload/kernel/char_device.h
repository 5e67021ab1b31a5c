/* The device files in /dev/infiniband. */
#pragma once

#include <sys/stat.h>

#include "preload/kernel/descriptor.h"

struct char_device {
	const char *path;
	unsigned major, minor;
	const struct char_device_ops *ops;
};

/* `path` is absolute and has no needless parts. */
const struct char_device *char_device_at(const char *path);

/* Each makes the status of a stand-in that of the device, and does nothing if that is NULL. */
void char_device_describe(const struct char_device *device, struct stat *status);
void char_device_describe_statx(const struct char_device *device, struct statx *status);
