/* Listing devices. A device stays at one address for the life of the process: librdmacm needs that.
 */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload/verbs/face.h"

#define SYSFS "/sys"

struct device {
	struct ibv_device verbs;
	/* libmlx5 and libefa look just past the structure, to recognise their own devices. */
	uint8_t zeroes[64];
	struct device_info info;
};

static struct device devices[CORE_MAX_ADAPTERS];
static _Atomic int device_count;

static void describe(struct device *device, const struct device_info *info)
{
	struct ibv_device *verbs = &device->verbs;

	device->info = *info;
	verbs->node_type = info->kind == DEVICE_IWARP ? IBV_NODE_RNIC : IBV_NODE_CA;
	verbs->transport_type = info->kind == DEVICE_IWARP ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
	memcpy(verbs->name, info->name, sizeof verbs->name);
	snprintf(verbs->dev_name, sizeof verbs->dev_name, "uverbs%u", info->index);
	snprintf(verbs->dev_path, sizeof verbs->dev_path, SYSFS "/class/infiniband_verbs/uverbs%u",
		 info->index);
	snprintf(verbs->ibdev_path, sizeof verbs->ibdev_path, SYSFS "/class/infiniband/%.*s",
		 DEVICE_NAME_SIZE, info->name);
}

/* A node's adapters do not change while a process runs on it, so the daemon is asked once. */
static int find_devices(void)
{
	static struct lock describing;
	struct device_info infos[CORE_MAX_ADAPTERS];

	if (device_count)
		return device_count;

	int count = control_list_devices(infos);

	if (count <= 0)
		return count;
	lock_acquire(&describing);
	for (int i = 0; !device_count && i < count; i++)
		describe(&devices[i], &infos[i]);
	device_count = count;
	lock_release(&describing);
	return count;
}

EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
	int count = find_devices();
	struct ibv_device **list;

	if (num_devices)
		*num_devices = 0;
	/* Outside a run the machine simply has no adapter. */
	if (count == -ENODEV)
		count = 0;
	if (count < 0) {
		errno = -count;
		return NULL;
	}
	list = calloc((size_t)count + 1, sizeof(struct ibv_device *));
	for (int i = 0; list && i < count; i++)
		list[i] = &devices[i].verbs;
	if (list && num_devices)
		*num_devices = count;
	return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const struct device_info *device_info_of(struct ibv_device *device)
{
	return &container_of(device, struct device, verbs)->info;
}

EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
	return htobe64(device_info_of(device)->guid);
}

/* The index is a kernel's, and a program that gets one goes on to ask the kernel about it. */
EXPORT int ibv_get_device_index(struct ibv_device *device)
{
	(void)device;
	return -1;
}

/* These two are for the other libraries of rdma-core, and no header declares them. */
EXPORT const char *ibv_get_sysfs_path(void);
EXPORT int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size);

const char *ibv_get_sysfs_path(void)
{
	return SYSFS;
}

/* Gives the length of the text, without its newline, or -1. */
int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof path, "%s/%s", dir, file) >= (int)sizeof path)
		return verb_status(-ENAMETOOLONG);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -1;

	ssize_t length = read(fd, buf, size);

	close(fd);
	if (length > 0 && buf[length - 1] == '\n')
		length--;
	if (length < 0 || (size_t)length == size)
		return length < 0 ? -1 : verb_status(-EOVERFLOW);
	buf[length] = '\0';
	return (int)length;
}
