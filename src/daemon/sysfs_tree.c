#include "daemon/sysfs_tree.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/place.h"
#include "daemon/identity.h"

#define DRAFT "sysfs.new" /* in the fabric's folder, where no program looks */

enum { NUMBER_SIZE = sizeof "-2147483648" };

static void note(struct tree *tree, int result)
{
	if (result < 0 && !tree->error)
		tree->error = -errno;
}

/* The path of `name` in the current folder, until the next call. */
static const char *path_of(struct tree *tree, const char *name)
{
	snprintf(tree->path + tree->length, TREE_PATH_SIZE - tree->length, "/%s", name);
	return tree->path;
}

static const char *path_of_number(struct tree *tree, int number)
{
	snprintf(tree->path + tree->length, TREE_PATH_SIZE - tree->length, "/%d", number);
	return tree->path;
}

struct tree tree_of(const struct node *node, bool exists)
{
	struct tree tree = { .path = ".", .length = 1, .exists = exists };
	char name[PLACE_ENTRY_SIZE];

	snprintf(name, sizeof name, PLACE_NODE_FORMAT, node->first->object.number);
	enter(&tree, name);
	return tree;
}

void enter(struct tree *tree, const char *name)
{
	const char *path = path_of(tree, name);

	if (!tree->exists && mkdir(path, 0755) < 0 && errno != EEXIST)
		note(tree, -1);
	tree->length = strlen(tree->path);
}

void leave(struct tree *tree)
{
	tree->length = (char *)memrchr(tree->path, '/', tree->length) - tree->path;
}

void put(struct tree *tree, const char *name, const char *format, ...)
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

void put_numbered(struct tree *tree, int number, const char *line)
{
	char name[NUMBER_SIZE];

	snprintf(name, sizeof name, "%d", number);
	if (line)
		put(tree, name, "%s\n", line);
	else
		unlink(path_of(tree, name));
}

/* They can be links because a change replaces a file, and never writes into one. */
void put_copies(struct tree *tree, int first, int end)
{
	char original[TREE_PATH_SIZE];

	memcpy(original, path_of_number(tree, first), sizeof original);
	for (int number = first + 1; number < end; number++)
		note(tree, link(original, path_of_number(tree, number)));
}

void put_gid(struct tree *tree, int index, const struct gid *gid)
{
	char prefix[GUID_TEXT_SIZE], suffix[GUID_TEXT_SIZE], line[2 * GUID_TEXT_SIZE];
	uint64_t halves[2];

	memcpy(halves, gid, sizeof halves);
	snprintf(line, sizeof line, "%s:%s", guid_text(be64toh(halves[0]), prefix),
		 guid_text(be64toh(halves[1]), suffix));
	put_numbered(tree, index, line);
}

void put_device_file(struct tree *tree, const char *name)
{
	note(tree, symlink("/dev/null", path_of(tree, name)));
}
