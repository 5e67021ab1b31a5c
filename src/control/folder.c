#include "control/folder.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 8 };

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	(void)status;
	(void)type;
	if (where->level > 0)
		remove(path);
	return 0;
}

void folder_empty(const char *path)
{
	nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void folder_remove(const char *path)
{
	folder_empty(path);
	rmdir(path);
}
