/* Clearing a fabric's folder, which its daemon does on leaving and the CLI after a crash. */
#pragma once

/* Removes all that is in the folder `path`, without following links, as far as it can. */
void folder_empty(const char *path);

/* The same, and then the folder. */
void folder_remove(const char *path);
