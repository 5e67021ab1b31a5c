/* What only /proc tells of an interface, on all but the newest kernels. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "netif/tun.h"

enum { LINE_SIZE = 256, SCOPE_INTERFACE = 1 };

/* A line that starts with an interface's index is followed by an indented one for each group. */
static size_t read_ipv4_groups(FILE *file, uint32_t index, struct gid *groups, size_t most)
{
	char line[LINE_SIZE];
	bool ours = false;
	size_t count = 0;

	while (count < most && fgets(line, sizeof line, file)) {
		if (line[0] != '\t')
			ours = strtoul(line, NULL, 10) == index;
		else if (ours)
			groups[count++] = gid_from_ipv4(&(uint32_t){ strtoul(line, NULL, 16) });
	}
	return count;
}

static bool parse_ipv6(const char *digits, struct gid *address)
{
	if (strspn(digits, "0123456789abcdef") != 2 * sizeof *address)
		return false;
	for (size_t i = 0; i < sizeof *address; i++)
		address->raw[i] =
			strtoul((char[]){ digits[2 * i], digits[2 * i + 1], '\0' }, NULL, 16);
	return true;
}

/* A line has an interface's index and name, and then a group. */
static size_t read_ipv6_groups(FILE *file, uint32_t index, struct gid *groups, size_t most)
{
	char line[LINE_SIZE], digits[2 * sizeof(struct gid) + 1];
	size_t count = 0;

	while (count < most && fgets(line, sizeof line, file))
		if (strtoul(line, NULL, 10) == index && sscanf(line, "%*s %*s %32s", digits) == 1 &&
		    parse_ipv6(digits, &groups[count]) &&
		    (groups[count].raw[1] & 0x0f) > SCOPE_INTERFACE)
			count++;
	return count;
}

size_t tun_read_groups(const struct tun *tun, struct gid *groups, size_t most)
{
	FILE *ipv6 = fopen("/proc/self/net/igmp6", "re");
	FILE *ipv4 = fopen("/proc/self/net/igmp", "re");
	size_t count = 0;

	if (ipv6) {
		count += read_ipv6_groups(ipv6, tun->index, groups, most);
		fclose(ipv6);
	}
	if (ipv4) {
		count += read_ipv4_groups(ipv4, tun->index, groups + count, most - count);
		fclose(ipv4);
	}
	return count;
}

bool tun_forwards_ipv6(const struct tun_link *link)
{
	char path[PATH_MAX];
	bool forwards;
	FILE *file;

	snprintf(path, sizeof path, "/proc/sys/net/ipv6/conf/%s/forwarding", link->name);
	file = fopen(path, "re");
	if (!file)
		return false;
	forwards = fgetc(file) != '0';
	fclose(file);
	return forwards;
}
