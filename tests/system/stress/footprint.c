#include "footprint.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/*
 * How much each may grow. A heap is as large as its busiest moment has made it, and a program keeps
 * a descriptor and some mappings for each peer that it has met since that last died.
 */
static const struct {
	const char *unit;
	long slack;
} holdings[HOLDING_COUNT] = {
	[HOLDS_MEMORY] = { "KiB", 512 },
	[HOLDS_DESCRIPTORS] = { "descriptors", 2 },
	[HOLDS_MAPPINGS] = { "mappings", 8 },
	[HOLDS_THREADS] = { "threads", 0 },
};

/* The number after `label` in /proc/PID/FILE, or with no label the number of lines. */
static long read_figure(pid_t pid, const char *name, const char *label)
{
	char path[64], *line = NULL;
	size_t room = 0;
	long figure = 0;
	FILE *file;

	snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
	must(file = fopen(path, "re"));
	while (getline(&line, &room, file) > 0) {
		if (!label)
			figure++;
		else if (strncmp(line, label, strlen(label)) == 0)
			figure = strtol(line + strlen(label), NULL, 10);
	}
	free(line);
	fclose(file);
	return figure;
}

static long count_descriptors(pid_t pid)
{
	char path[64];
	long count = 0;
	DIR *folder;

	snprintf(path, sizeof path, "/proc/%d/fd", pid);
	must(folder = opendir(path));
	for (const struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

void footprint_note(struct footprint *footprint)
{
	must(footprint->samples = reallocarray(footprint->samples, footprint->count + 1,
					       sizeof *footprint->samples));

	long *sample = footprint->samples[footprint->count++];

	sample[HOLDS_MEMORY] = read_figure(footprint->pid, "status", "RssAnon:");
	sample[HOLDS_DESCRIPTORS] = count_descriptors(footprint->pid);
	sample[HOLDS_MAPPINGS] = read_figure(footprint->pid, "maps", NULL);
	sample[HOLDS_THREADS] = read_figure(footprint->pid, "status", "Threads:");
	must(sample[HOLDS_MEMORY] && sample[HOLDS_MAPPINGS] && sample[HOLDS_THREADS]);
}

static int compare(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static long median(const struct footprint *footprint, enum holding holding, size_t first,
		   size_t count)
{
	long *values = calloc(count, sizeof *values);

	must(values);
	for (size_t i = 0; i < count; i++)
		values[i] = footprint->samples[first + i][holding];
	qsort(values, count, sizeof *values, compare);

	const long middle = values[count / 2];

	free(values);
	return middle;
}

bool footprint_report(const struct footprint *footprint, const char *prefix)
{
	const size_t third = footprint->count / LEAST_SAMPLES;
	bool flat = true;

	printf("%s: %s holds", prefix, footprint->name);
	for (enum holding holding = 0; holding < HOLDING_COUNT; holding++) {
		const long early = median(footprint, holding, 0, third);
		const long late = median(footprint, holding, footprint->count - third, third);
		const bool grown = late > early + holdings[holding].slack;

		printf("%s %ld -> %ld %s%s", holding ? "," : "", early, late,
		       holdings[holding].unit, grown ? " (GROWN)" : "");
		flat &= !grown;
	}
	printf("\n");
	return flat;
}

double cpu_seconds_of(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	must(!clock_getcpuclockid(pid, &clock) && !clock_gettime(clock, &time));
	return (double)time.tv_sec + (double)time.tv_nsec / NS_PER_S;
}
