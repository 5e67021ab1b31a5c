/*
 * What a node's programs see of /sys and /dev: a tree of plain files in the fabric's folder, to
 * which the kernel face redirects them. An InfiniBand port is left to subnet_sysfs.h.
 */
#pragma once

#include "daemon/node.h"

MUST_USE int sysfs_create(struct node *node);
/* A reader sees each file whole, as it was or as it is. */
void sysfs_update(struct node *node);
void sysfs_remove(struct node *node);
