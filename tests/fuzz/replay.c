/*
 * fuzz_NAME MUTANTS [FILE...]: a target without libFuzzer, for any compiler. It runs its seeds, the
 * files, and then that many mutants of those. They are the same on every run, and the one that was
 * running when it failed is left in a file.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz.h"
#include "mutate.h"

enum { MOST_PARENTS = 1024, LARGEST_PARENT = 16384 };

static struct reader parents[MOST_PARENTS];
static unsigned inputs, parent_count;

static void run(const void *bytes, size_t size)
{
	uint8_t *copy = exact_copy(bytes, size);

	fuzz_one(reader_over(copy, size));
	free(copy);
}

void seed(const void *bytes, size_t size)
{
	run(bytes, size);
	inputs++;
	if (size && size <= LARGEST_PARENT && parent_count < MOST_PARENTS)
		parents[parent_count++] = reader_over(exact_copy(bytes, size), size);
}

static void run_mutants(unsigned long count)
{
	static uint8_t mutant[2 * LARGEST_PARENT];
	struct rng rng = { 1 };
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s.mutant", program_invocation_short_name);

	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	printf("%lu mutants; if one fails, it is in %s\n", count, path);
	fflush(stdout);
	for (unsigned long i = 0; i < count; i++) {
		size_t size = mutate(&rng, mutant, sizeof mutant, parents[i % parent_count],
				     parents[rng_below(&rng, parent_count)]);

		if (pwrite(fd, mutant, size, 0) < 0 || ftruncate(fd, (off_t)size) < 0) {
			perror(path);
			exit(EXIT_FAILURE);
		}
		run(mutant, size);
	}
	close(fd);
	unlink(path);
}

int main(int argc, char **argv)
{
	char *end = NULL;
	unsigned long mutants = argc > 1 ? strtoul(argv[1], &end, 10) : 0;

	if (!end || end == argv[1] || *end) {
		fprintf(stderr, "usage: %s MUTANTS [FILE...]\n", argv[0]);
		return 2;
	}
	fuzz_seeds();
	printf("%u seeds\n", inputs);
	assert(parent_count);
	for (int i = 2; i < argc; i++) {
		puts(argv[i]);
		fflush(stdout);
		seed_from_file(argv[i]);
	}
	if (mutants)
		run_mutants(mutants);
	return EXIT_SUCCESS;
}
