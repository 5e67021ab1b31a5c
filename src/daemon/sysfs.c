#include "daemon/sysfs.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/folder.h"
#include "control/place.h"
#include "daemon/identity.h"

#define DRAFT "sysfs.new" /* in the fabric's folder, where no program looks */

enum { PATH_SIZE = 256 };

/* Writes into one folder at a time. It keeps the first error, so one check serves. */
struct tree {
	char path[PATH_SIZE];
	size_t length;
	int error;
	bool exists; /* and may have readers */
};

static void note(struct tree *tree, int result)
{
	if (result < 0 && !tree->error)
		tree->error = -errno;
}

/* The path of `name` in the current folder, until the next call. */
static const char *path_of(struct tree *tree, const char *name)
{
	snprintf(tree->path + tree->length, PATH_SIZE - tree->length, "/%s", name);
	return tree->path;
}

static void enter(struct tree *tree, const char *name)
{
	const char *path = path_of(tree, name);

	if (!tree->exists)
		note(tree, mkdir(path, 0755));
	tree->length = strlen(tree->path);
}

static void leave(struct tree *tree)
{
	tree->length = (char *)memrchr(tree->path, '/', tree->length) - tree->path;
}

PRINTF_LIKE(3) static void put(struct tree *tree, const char *name, const char *format, ...)
{
	const char *path = path_of(tree, name);
	int fd = open(tree->exists ? DRAFT : path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
	va_list arguments;

	note(tree, fd);
	if (fd < 0)
		return;
	va_start(arguments, format);
	note(tree, vdprintf(fd, format, arguments));
	va_end(arguments);
	close(fd);
	if (tree->exists && rename(DRAFT, path) < 0)
		unlink(DRAFT);
}

/* A NULL `line` stands for no file. */
static void put_numbered(struct tree *tree, int number, const char *line)
{
	char name[sizeof "-2147483648"];

	snprintf(name, sizeof name, "%d", number);
	if (line)
		put(tree, name, "%s\n", line);
	else
		unlink(path_of(tree, name));
}

static void put_gid(struct tree *tree, int index, const struct gid *gid)
{
	char prefix[GUID_TEXT_SIZE], suffix[GUID_TEXT_SIZE], line[2 * GUID_TEXT_SIZE];
	uint64_t halves[2];

	memcpy(halves, gid, sizeof halves);
	snprintf(line, sizeof line, "%s:%s", guid_text(be64toh(halves[0]), prefix),
		 guid_text(be64toh(halves[1]), suffix));
	put_numbered(tree, index, line);
}

static bool is_iwarp(const struct node_identity *id)
{
	return id->device.kind == DEVICE_IWARP;
}

static void put_gids(struct tree *tree, const struct node_identity *id)
{
	const char *type = is_iwarp(id) ? "IB/RoCE v1" : "RoCE v2";
	int count = (int)device_gid_table_length(&id->device);
	struct device_gid gids[DEVICE_MAX_GIDS];

	device_shown_gids(&id->device, gids);
	enter(tree, "gids");
	for (int i = 0; i < count; i++)
		put_gid(tree, i, &gids[i].gid);
	leave(tree);
	enter(tree, "gid_attrs");
	enter(tree, "types");
	for (int i = 0; i < MIN_OF(count, id->device.gid_count); i++)
		put_numbered(tree, i, gid_is_zero(&gids[i].gid) ? NULL : type);
	leave(tree);
	enter(tree, "ndevs");
	for (int i = 0; i < MIN_OF(count, id->device.gid_count); i++)
		put_numbered(tree, i, gid_is_zero(&gids[i].gid) ? NULL : id->interfaces[i]);
	leave(tree);
	leave(tree);
}

static void put_port(struct tree *tree, const struct node_identity *id)
{
	static const char *const fixed[][2] = {
		{ "link_layer", "Ethernet" },
		{ "rate", "100 Gb/sec (4X EDR)" },
		{ "lid", "0x0" },
		{ "lid_mask_count", "0" },
		{ "sm_lid", "0x0" },
		{ "sm_sl", "0" },
	};

	enter(tree, "ports");
	enter(tree, "1");
	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		put(tree, fixed[i][0], "%s\n", fixed[i][1]);
	put(tree, "state", "%s\n", id->device.port_down ? "1: DOWN" : "4: ACTIVE");
	put(tree, "phys_state", "%s\n", id->device.port_down ? "3: Disabled" : "5: LinkUp");
	put(tree, "cap_mask", "%s\n", is_iwarp(id) ? "0x00010000" : "0x04010000");
	put_gids(tree, id);
	if (!is_iwarp(id)) {
		enter(tree, "pkeys");
		put(tree, "0", "0x%04x\n", DEVICE_PKEY);
		leave(tree);
	}
	leave(tree);
	leave(tree);
}

static void put_adapter(struct tree *tree, const struct node_identity *id)
{
	char guid[GUID_TEXT_SIZE];

	enter(tree, "infiniband");
	enter(tree, id->device.name);
	put(tree, "node_type", "%s\n", is_iwarp(id) ? "4: RNIC" : "1: CA");
	put(tree, "node_guid", "%s\n", guid_text(id->device.guid, guid));
	put(tree, "sys_image_guid", "%s\n", guid);
	put(tree, "node_desc", "%s %s\n", id->name, id->device.name);
	put(tree, "fw_ver", NOHCA_VERSION "\n");
	put(tree, "hca_type", "nohca\n");
	put(tree, "board_id", "nohca\n");
	put(tree, "hw_rev", "0\n");
	put_port(tree, id);
	leave(tree);
	leave(tree);
}

static void put_classes(struct tree *tree, const struct node_identity *id)
{
	enter(tree, "sys");
	enter(tree, "class");
	put_adapter(tree, id);

	enter(tree, "infiniband_verbs");
	put(tree, "abi_version", "%d\n", IB_USER_VERBS_ABI_VERSION);
	enter(tree, "uverbs0");
	put(tree, "abi_version", "1\n");
	put(tree, "ibdev", "%s\n", id->device.name);
	put(tree, "dev", "%d:%d\n", UVERBS_MAJOR, UVERBS_FIRST_MINOR);
	leave(tree);
	leave(tree);

	enter(tree, "misc");
	enter(tree, "rdma_cm");
	put(tree, "abi_version", "%d\n", RDMA_USER_CM_ABI_VERSION);
	put(tree, "dev", "%d:%d\n", RDMA_CM_MAJOR, RDMA_CM_MINOR);
	leave(tree);
	leave(tree);
	leave(tree);
	leave(tree);
}

/* Only privilege makes a device file. These fill the listing; the kernel face does the rest. */
static void put_device_files(struct tree *tree)
{
	enter(tree, "dev");
	enter(tree, "infiniband");
	note(tree, symlink("/dev/null", path_of(tree, "uverbs0")));
	note(tree, symlink("/dev/null", path_of(tree, "rdma_cm")));
	leave(tree);
	leave(tree);
}

static const char *root_name(const struct node *node, char name[PLACE_ENTRY_SIZE])
{
	snprintf(name, PLACE_ENTRY_SIZE, PLACE_NODE_FORMAT, node->object.number);
	return name;
}

int sysfs_create(struct node *node)
{
	struct tree tree = { .path = ".", .length = 1 };
	char name[PLACE_ENTRY_SIZE];

	enter(&tree, root_name(node, name));
	put_classes(&tree, &node->id);
	put_device_files(&tree);
	if (tree.error)
		sysfs_remove(node);
	return tree.error;
}

void sysfs_update(struct node *node)
{
	struct tree tree = { .path = ".", .length = 1, .exists = true };
	char name[PLACE_ENTRY_SIZE];

	enter(&tree, root_name(node, name));
	put_classes(&tree, &node->id);
}

void sysfs_remove(struct node *node)
{
	char name[PLACE_ENTRY_SIZE];

	folder_remove(root_name(node, name));
}
