/* In place of daemon/sysfs_tree.c, whose files would take most of the time. Text is still made. */
#include <stdarg.h>
#include <stdio.h>

#include "daemon/sysfs_tree.h"
#include "fuzz.h"

static void check_name(const char *name)
{
	assert(name[0] && strcmp(name, "..") != 0 && !strchr(name, '/'));
}

/* It has no path, so there is nothing to remove. */
struct tree tree_of(const struct node *node, bool exists)
{
	(void)node;
	return (struct tree){ .exists = exists };
}

void enter(struct tree *tree, const char *name)
{
	check_name(name);
	tree->length++;
}

void leave(struct tree *tree)
{
	assert(tree->length);
	tree->length--;
}

void put(struct tree *tree, const char *name, const char *format, ...)
{
	va_list arguments;

	(void)tree;
	check_name(name);
	va_start(arguments, format);
	vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
}

void put_numbered(struct tree *tree, int number, const char *line)
{
	(void)tree;
	assert(number >= 0 && (!line || strlen(line) < TREE_PATH_SIZE));
}

void put_copies(struct tree *tree, int first, int end)
{
	(void)tree;
	assert(first <= end);
}

void put_gid(struct tree *tree, int index, const struct gid *gid)
{
	(void)gid;
	put_numbered(tree, index, NULL);
}

void put_device_file(struct tree *tree, const char *name)
{
	(void)tree;
	check_name(name);
}
