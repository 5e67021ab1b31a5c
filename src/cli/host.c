#include "cli/host.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/failure.h"
#include "control/place.h"

uint64_t host_namespace_inode(void)
{
	struct stat status;

	/* A kernel may be built without namespaces, and then there is but one. */
	return stat("/proc/self/ns/net", &status) == 0 ? status.st_ino : 0;
}

/* The list names each interface's index too, which saves asking. An alias is "eth0:1". */
static void find_interface(struct core_address *address, const struct ifaddrs *all,
			   const char *label)
{
	snprintf(address->interface, sizeof address->interface, "%.*s", (int)strcspn(label, ":"),
		 label);
	for (; all; all = all->ifa_next)
		if (all->ifa_addr && all->ifa_addr->sa_family == AF_PACKET &&
		    strcmp(all->ifa_name, address->interface) == 0)
			address->entry.ifindex = ((struct sockaddr_ll *)all->ifa_addr)->sll_ifindex;
	if (!address->entry.ifindex)
		address->entry.ifindex = if_nametoindex(address->interface);
}

enum address_class { CLASS_IPV4, CLASS_IPV6, CLASS_LINK_LOCAL, CLASS_UNWANTED };

static enum address_class classify(const struct ifaddrs *item, struct gid *gid)
{
	const struct sockaddr_in *ipv4 = (const void *)item->ifa_addr;
	const struct sockaddr_in6 *ipv6 = (const void *)item->ifa_addr;

	if (!item->ifa_addr)
		return CLASS_UNWANTED;
	if (item->ifa_addr->sa_family == AF_INET) {
		*gid = gid_from_ipv4(&ipv4->sin_addr);
		return gid->raw[GID_IPV4_OFFSET] == IN_LOOPBACKNET ? CLASS_UNWANTED : CLASS_IPV4;
	}
	if (item->ifa_addr->sa_family != AF_INET6 || IN6_IS_ADDR_LOOPBACK(&ipv6->sin6_addr))
		return CLASS_UNWANTED;
	memcpy(gid, &ipv6->sin6_addr, sizeof *gid);
	return IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr) ? CLASS_LINK_LOCAL : CLASS_IPV6;
}

/* By class, so that a full table loses the least useful. A sandbox may leave us only loopback. */
static void list_addresses(struct core_namespace *netns)
{
	struct ifaddrs *all;

	if (getifaddrs(&all) < 0)
		return;
	for (enum address_class class = CLASS_IPV4; class < CLASS_UNWANTED; class ++) {
		for (const struct ifaddrs *item = all; item; item = item->ifa_next) {
			struct core_address address = { 0 };

			if (classify(item, &address.entry.gid) != class ||
			    netns->address_count == CORE_MAX_ADDRESSES)
				continue;
			find_interface(&address, all, item->ifa_name);
			netns->addresses[netns->address_count++] = address;
		}
	}
	freeifaddrs(all);
}

void host_describe(struct core_run_request *request)
{
	char name[HOST_NAME_MAX + 1] = "";

	gethostname(name, HOST_NAME_MAX);
	name[MIN_OF(strcspn(name, "."), CORE_NAME_SIZE - 1)] = '\0';
	snprintf(request->host_name, CORE_NAME_SIZE, "%.*s", CORE_NAME_SIZE - 1,
		 place_name_is_valid(name) ? name : "host");
	request->netns.inode = host_namespace_inode();
	list_addresses(&request->netns);
}

char *host_find_part(const char *part)
{
	char program[PATH_MAX] = "";

	if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
		die("cannot find where nohca is: /proc/self/exe: %s", strerror(errno));
	/* Beside the program when built, and beside its bin/ when installed. */
	for (int level = 0; level < 2 && strrchr(program, '/'); level++) {
		char *path;

		*strrchr(program, '/') = '\0';
		path = format_text("%s/%s", program, part);
		if (access(path, R_OK) == 0)
			return path;
		free(path);
	}
	die("cannot find %s/%s: build or install nohca again", program, part);
}
