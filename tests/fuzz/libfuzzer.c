/* A target under libFuzzer. It first saves its seeds in the folder that FUZZ_SEEDS names, if any.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

EXPORT int LLVMFuzzerInitialize(int *argc, char ***argv);
EXPORT int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const char *folder;

void seed(const void *bytes, size_t size)
{
	static unsigned count;
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/seed-%u", folder, count++);

	FILE *file = fopen(path, "we");

	if (!file || fwrite(bytes, 1, size, file) != size || fclose(file)) {
		perror(path);
		exit(EXIT_FAILURE);
	}
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc;
	(void)argv;
	folder = getenv("FUZZ_SEEDS");
	if (folder)
		fuzz_seeds();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	fuzz_one(reader_over(bytes, size));
	return 0;
}
