#include "resident.h"

#include <stdio.h>
#include <string.h>

#include "ends.h"

/* The number after `label`, at the start of a line. */
static long read_number(FILE *file, const char *label)
{
	char line[256];

	must(file);
	do
		must(fgets(line, sizeof line, file));
	while (strncmp(line, label, strlen(label)) != 0);
	return strtol(line + strlen(label), NULL, 10);
}

long resident_kib(pid_t pid)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/status", pid);

	FILE *file = fopen(path, "re");
	const long kib = read_number(file, "VmRSS:");

	fclose(file);
	return kib;
}

long daemon_resident_kib(void)
{
	static pid_t daemon;

	if (!daemon) {
		// NOLINTNEXTLINE(cert-env33-c): the command is the test's own
		FILE *output = popen("nohca status --json | jq .daemon_pid", "r");

		daemon = (pid_t)read_number(output, "");
		pclose(output);
	}
	return resident_kib(daemon);
}
