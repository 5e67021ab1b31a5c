#include "daemon/subnet_sysfs.h"

#include <rdma/ib_user_mad.h>
#include <stdio.h>

#include "control/place.h"
#include "daemon/sysfs_tree.h"

static const char *const state_names[] = {
	[PORT_DOWN] = "DOWN", [PORT_INIT] = "INIT", [PORT_ARMED] = "ARMED", [PORT_ACTIVE] = "ACTIVE"
};
static const char *const physical_names[] = {
	[PHYSICAL_POLLING] = "Polling",
	[PHYSICAL_DISABLED] = "Disabled",
	[PHYSICAL_LINK_UP] = "LinkUp",
};

static struct tree port_tree(const struct node *node, const struct device_info *device, bool exists)
{
	const char *const folders[] = { "sys", "class", "infiniband", device->name, "ports", "1" };
	struct tree tree = tree_of(node, exists);

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		enter(&tree, folders[i]);
	return tree;
}

static bool is_news(const struct tree *tree, uint32_t *shown, uint32_t value)
{
	bool news = !tree->exists || *shown != value;

	*shown = value;
	return news;
}

static void put_pkeys(struct tree *tree, const struct port_table *table, struct shown_port *shown)
{
	char line[sizeof "0xffff"];

	enter(tree, "pkeys");
	if (!tree->exists) {
		put_numbered(tree, 0, "0x0000");
		put_copies(tree, 0, SUBNET_PKEYS);
		tree->exists = true;
	}
	for (int i = 0; i < SUBNET_PKEYS; i++) {
		if (shown->pkeys[i] == table->pkeys[i])
			continue;
		shown->pkeys[i] = table->pkeys[i];
		snprintf(line, sizeof line, "0x%04x", shown->pkeys[i]);
		put_numbered(tree, i, line);
	}
	leave(tree);
}

/* The state comes last: a reader that finds the port ACTIVE finds its LID too. */
static void put_changes(struct tree *tree, const struct port_table *table, struct shown_port *shown)
{
	struct tree pkeys = *tree;

	put_pkeys(&pkeys, table, shown);
	tree->error = pkeys.error;
	if (!tree->exists || shown->gid_prefix != table->gid_prefix) {
		struct gid gid = port_gid(table);

		shown->gid_prefix = table->gid_prefix;
		enter(tree, "gids");
		put_gid(tree, 0, &gid);
		leave(tree);
	}
	if (is_news(tree, &shown->lid, table->lid))
		put(tree, "lid", "0x%x\n", shown->lid);
	if (is_news(tree, &shown->lmc, table->lmc))
		put(tree, "lid_mask_count", "%u\n", shown->lmc);
	if (is_news(tree, &shown->sm_lid, table->sm_lid))
		put(tree, "sm_lid", "0x%x\n", shown->sm_lid);
	if (is_news(tree, &shown->sm_sl, table->sm_sl))
		put(tree, "sm_sl", "%u\n", shown->sm_sl);
	if (is_news(tree, &shown->capabilities, table->capabilities))
		put(tree, "cap_mask", "0x%08x\n", shown->capabilities);
	if (is_news(tree, &shown->physical_state, table->physical_state))
		put(tree, "phys_state", "%u: %s\n", shown->physical_state,
		    physical_names[shown->physical_state]);
	if (is_news(tree, &shown->state, table->state))
		put(tree, "state", "%u: %s\n", shown->state, state_names[shown->state]);
}

const char *port_state_name(enum port_state state)
{
	return state_names[state];
}

static int put_mad_device(const struct node *node, const struct device_info *device,
			  const char *kind, unsigned first_minor)
{
	struct tree class = tree_of(node, false), dev = class;
	char name[PLACE_ENTRY_SIZE];

	snprintf(name, sizeof name, "%s%u", kind, device->index);
	enter(&class, "sys");
	enter(&class, "class");
	enter(&class, "infiniband_mad");
	if (first_minor + device->index == UMAD_FIRST_MINOR)
		put(&class, "abi_version", "%d\n", IB_USER_MAD_ABI_VERSION);
	enter(&class, name);
	put(&class, "ibdev", "%s\n", device->name);
	put(&class, "port", "%d\n", DEVICE_PORT);
	put(&class, "dev", "%d:%u\n", UMAD_MAJOR, first_minor + device->index);

	enter(&dev, "dev");
	enter(&dev, "infiniband");
	put_device_file(&dev, name);
	return class.error ? class.error : dev.error;
}

int subnet_sysfs_create(const struct node *node, const struct device_info *device,
			const struct port_table *table, struct shown_port *shown)
{
	struct tree tree = port_tree(node, device, false);
	int error;

	*shown = (struct shown_port){ 0 };
	put(&tree, "link_layer", "InfiniBand\n");
	put(&tree, "rate", "100 Gb/sec (4X EDR)\n");
	put_changes(&tree, table, shown);
	enter(&tree, "gid_attrs");
	enter(&tree, "types");
	put_numbered(&tree, 0, "IB/RoCE v1");
	error = tree.error;
	if (!error)
		error = put_mad_device(node, device, "umad", UMAD_FIRST_MINOR);
	return error ? error : put_mad_device(node, device, "issm", ISSM_FIRST_MINOR);
}

void subnet_sysfs_update(const struct node *node, const struct device_info *device,
			 const struct port_table *table, struct shown_port *shown)
{
	struct tree tree = port_tree(node, device, true);

	put_changes(&tree, table, shown);
}
