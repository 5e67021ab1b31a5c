/*
 * An input chooses addresses and may order a kill, and none of that must reach the real machine.
 * The process moves to a network namespace that has only loopback, or else gets no IP socket.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "machine.h"

enum { MOST_FDS = 512 };

__typeof__(socket) __real_socket, __wrap_socket;
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;
__typeof__(kill) __wrap_kill;

static bool has_network;
static unsigned mappings;

static bool write_setting(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");
	bool is_written = file && fputs(text, file) >= 0;

	return file && fclose(file) == 0 && is_written;
}

static bool map_own_id(const char *path, unsigned id)
{
	char line[sizeof "4294967295 4294967295 1"];

	snprintf(line, sizeof line, "%u %u 1", id, id);
	return write_setting(path, line);
}

static bool raise_loopback(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd = __real_socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool is_up = ioctl(fd, SIOCSIFFLAGS, &request) == 0;

	/* An address that a node is given must be one of its interface's. */
	struct ifreq alias = { .ifr_name = "lo:1" };
	struct sockaddr_in address = { .sin_family = AF_INET };

	inet_pton(AF_INET, MACHINE_OWN_ADDRESS, &address.sin_addr);
	memcpy(&alias.ifr_addr, &address, sizeof address);
	is_up = is_up && ioctl(fd, SIOCSIFADDR, &alias) == 0;
	close(fd);
	return is_up;
}

static bool enter_namespaces(void)
{
	unsigned user = geteuid(), group = getegid();

	return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
	       write_setting("/proc/self/setgroups", "deny") &&
	       map_own_id("/proc/self/uid_map", user) && map_own_id("/proc/self/gid_map", group) &&
	       raise_loopback();
}

/* A user namespace that cannot be used cannot be left either, so a child tries first. */
__attribute__((constructor)) static void isolate(void)
{
	pid_t child = fork();
	int status = 1;

	if (child == 0)
		_exit(!enter_namespaces());
	waitpid(child, &status, 0);
	has_network = status == 0 && enter_namespaces();
	/* TCP's timewait would outlast an input. */
	if (has_network)
		write_setting("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
	signal(SIGPIPE, SIG_IGN); /* as in the daemon */
}

bool sandbox_has_network(void)
{
	return has_network;
}

int __wrap_socket(int family, int type, int protocol)
{
	if (has_network)
		return __real_socket(family, type, protocol);
	errno = EAFNOSUPPORT;
	return -1;
}

int __wrap_kill(pid_t pid, int signal)
{
	(void)signal;
	assert(pid == getpid());
	return 0;
}

void *__wrap_mmap(void *address, size_t size, int rights, int flags, int fd, off_t offset)
{
	void *mapping = __real_mmap(address, size, rights, flags, fd, offset);

	mappings += mapping != MAP_FAILED && !(flags & MAP_FIXED);
	return mapping;
}

int __wrap_munmap(void *address, size_t size)
{
	mappings--;
	return __real_munmap(address, size);
}

unsigned sandbox_count_resources(void)
{
	struct pollfd fds[MOST_FDS];
	unsigned count = mappings;

	for (int fd = 0; fd < MOST_FDS; fd++)
		fds[fd] = (struct pollfd){ .fd = fd };
	while (poll(fds, MOST_FDS, 0) < 0)
		assert(errno == EINTR);
	for (int fd = 0; fd < MOST_FDS; fd++)
		count += !(fds[fd].revents & POLLNVAL);
	return count;
}
