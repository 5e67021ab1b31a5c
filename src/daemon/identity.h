/* A node's adapter, GUID and GID table, which follow from its name and address alone. */
#pragma once

#include "daemon/node.h"

/* Fills in the rest of an `id` that has its name, its addressing and any address of its own. */
void identity_equip(struct node_identity *id, const char *device_name,
		    const struct core_namespace *netns);

bool identity_equal(const struct node_identity *a, const struct node_identity *b);

enum { GUID_TEXT_SIZE = sizeof "0000:0000:0000:0000" };

/* Writes a GUID as sysfs and ibv_devinfo do, and returns `text`. */
const char *guid_text(uint64_t guid, char text[GUID_TEXT_SIZE]);
