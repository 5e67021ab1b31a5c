/* Writes a node's tree of files, one folder at a time. It keeps the first error for one check. */
#pragma once

#include "daemon/node.h"

enum { TREE_PATH_SIZE = 256 };

struct tree {
	char path[TREE_PATH_SIZE];
	size_t length;
	int error;
	bool exists; /* and may have readers, who see each file whole */
};

/* In the node's root. */
struct tree tree_of(const struct node *node, bool exists);

/* Makes the folder if it is missing. */
void enter(struct tree *tree, const char *name);
void leave(struct tree *tree);

PRINTF_LIKE(3) void put(struct tree *tree, const char *name, const char *format, ...);
/* A NULL `line` stands for no file. */
void put_numbered(struct tree *tree, int number, const char *line);
/* In a new tree: makes the files from `first` + 1 to before `end` the same as `first`, cheaply. */
void put_copies(struct tree *tree, int first, int end);
void put_gid(struct tree *tree, int index, const struct gid *gid);
/* Only privilege makes a device file. This fills the listing; the kernel face does the rest. */
void put_device_file(struct tree *tree, const char *name);
