#include "daemon/sysfs.h"

#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <stdio.h>

#include "control/place.h"
#include "daemon/identity.h"
#include "daemon/janitor.h"
#include "daemon/sysfs_tree.h"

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

/* A card's PCI function lists its network interface. Ours is the one that has the IPv4 address. */
static void put_interface(struct tree *tree, const struct node_identity *id)
{
	const char *name = id->interfaces[id->device.netdev ? 0 : 1];

	/* The label of an address may be any text, and must not lead out of the tree. */
	if (tree->exists || !name[0] || name[0] == '.' || strchr(name, '/'))
		return;
	enter(tree, "device");
	enter(tree, "net");
	enter(tree, name);
	put(tree, "dev_port", "0\n");
	leave(tree);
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
	if (id->device.kind != DEVICE_IB)
		put_port(tree, id);
	put_interface(tree, id);
	leave(tree);
	leave(tree);
}

static const char *verbs_name(const struct node_identity *id, char name[PLACE_ENTRY_SIZE])
{
	snprintf(name, PLACE_ENTRY_SIZE, "uverbs%u", id->device.index);
	return name;
}

/* What a host has once comes with its first adapter. */
static void put_classes(struct tree *tree, const struct node_identity *id)
{
	char name[PLACE_ENTRY_SIZE];

	enter(tree, "sys");
	enter(tree, "class");
	put_adapter(tree, id);

	enter(tree, "infiniband_verbs");
	if (!id->device.index)
		put(tree, "abi_version", "%d\n", IB_USER_VERBS_ABI_VERSION);
	enter(tree, verbs_name(id, name));
	put(tree, "abi_version", "1\n");
	put(tree, "ibdev", "%s\n", id->device.name);
	put(tree, "dev", "%d:%u\n", UVERBS_MAJOR, UVERBS_FIRST_MINOR + id->device.index);
	leave(tree);
	leave(tree);

	if (!id->device.index) {
		enter(tree, "misc");
		enter(tree, "rdma_cm");
		put(tree, "abi_version", "%d\n", RDMA_USER_CM_ABI_VERSION);
		put(tree, "dev", "%d:%d\n", RDMA_CM_MAJOR, RDMA_CM_MINOR);
		leave(tree);
		leave(tree);
	}
	leave(tree);
	leave(tree);
}

static void put_device_files(struct tree *tree, const struct node_identity *id)
{
	char name[PLACE_ENTRY_SIZE];

	enter(tree, "dev");
	enter(tree, "infiniband");
	put_device_file(tree, verbs_name(id, name));
	if (!id->device.index)
		put_device_file(tree, "rdma_cm");
	leave(tree);
	leave(tree);
}

int sysfs_create(struct node *node)
{
	struct tree tree = tree_of(node, false);

	put_classes(&tree, &node->id);
	put_device_files(&tree, &node->id);
	if (tree.error)
		sysfs_remove(node);
	return tree.error;
}

void sysfs_update(struct node *node)
{
	struct tree tree = tree_of(node, true);

	put_classes(&tree, &node->id);
}

void sysfs_remove(struct node *node)
{
	struct tree tree = tree_of(node, true);

	if (node == node->first)
		janitor_remove(tree.path);
}
