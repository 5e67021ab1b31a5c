#include "preload/kernel/char_device.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "control/place.h"

enum { DEVICE_MODE = S_IFCHR | 0666 };

/* The verbs never go through uverbsN, but programs check that they can open it. */
static int uverbs_open(const struct char_device *device, int flags, void **state)
{
	int fd = open("/dev/null", O_RDWR | (flags & (O_CLOEXEC | O_NONBLOCK)));

	(void)device;
	*state = NULL;
	return fd < 0 ? -errno : fd;
}

static ssize_t uverbs_write(void *state, int fd, const void *data, size_t size)
{
	(void)state;
	(void)fd;
	(void)data;
	(void)size;
	return -EOPNOTSUPP;
}

static void uverbs_release(void *state)
{
	(void)state;
}

static const struct char_device_ops uverbs_ops = { .open = uverbs_open,
						   .write = uverbs_write,
						   .release = uverbs_release };

#define ADAPTER_DEVICES(n)                                                                         \
	{ "/dev/infiniband/uverbs" #n, UVERBS_MAJOR, UVERBS_FIRST_MINOR + (n), &uverbs_ops },      \
		{ "/dev/infiniband/umad" #n, UMAD_MAJOR, UMAD_FIRST_MINOR + (n),                   \
		  &umad_device_ops },                                                              \
	{                                                                                          \
		"/dev/infiniband/issm" #n, UMAD_MAJOR, ISSM_FIRST_MINOR + (n), &issm_device_ops    \
	}

/* A node has those of them that its tree lists. */
static const struct char_device devices[] = {
	{ "/dev/infiniband/rdma_cm", RDMA_CM_MAJOR, RDMA_CM_MINOR, &rdma_cm_device_ops },
	ADAPTER_DEVICES(0),
	ADAPTER_DEVICES(1),
	ADAPTER_DEVICES(2),
	ADAPTER_DEVICES(3),
	ADAPTER_DEVICES(4),
	ADAPTER_DEVICES(5),
	ADAPTER_DEVICES(6),
	ADAPTER_DEVICES(7),
};

const struct char_device *char_device_at(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
		if (strcmp(path, devices[i].path) == 0)
			return &devices[i];
	return NULL;
}

/* On file system 0, which no real file is, its device number serves as its inode. */
void char_device_describe(const struct char_device *device, struct stat *status)
{
	if (!device)
		return;
	status->st_mode = DEVICE_MODE;
	status->st_ino = status->st_rdev = makedev(device->major, device->minor);
	status->st_dev = 0;
}

void char_device_describe_statx(const struct char_device *device, struct statx *status)
{
	if (!device)
		return;
	status->stx_mode = DEVICE_MODE;
	status->stx_rdev_major = device->major;
	status->stx_rdev_minor = device->minor;
	status->stx_ino = makedev(device->major, device->minor);
	status->stx_dev_major = status->stx_dev_minor = 0;
}
