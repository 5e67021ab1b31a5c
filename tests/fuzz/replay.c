/* A target without libFuzzer. It runs its seeds, and then the files that are named. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

static unsigned inputs;

void seed(const void *bytes, size_t size)
{
	uint8_t *copy = exact_copy(bytes, size);

	fuzz_one(reader_over(copy, size));
	free(copy);
	inputs++;
}

int main(int argc, char **argv)
{
	fuzz_seeds();
	printf("%u seeds\n", inputs);
	for (int i = 1; i < argc; i++) {
		puts(argv[i]);
		fflush(stdout);
		seed_from_file(argv[i]);
	}
	return inputs ? EXIT_SUCCESS : EXIT_FAILURE;
}
