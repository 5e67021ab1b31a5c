/* The folder that holds one user's fabrics. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/*
 * Writes its absolute path, and dies unless it is safe from other users. Gives false if it does not
 * exist and is not to be created.
 */
bool state_dir_find(char path[PATH_MAX], bool create);
