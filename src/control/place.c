#include "control/place.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "control/core_messages.h"

static struct place own_place;

/* Not through libc, whose open is a cancellation point and is hooked by our own library. */
static int open_directly(const char *path, int flags)
{
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

bool place_name_is_valid(const char *name)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:";
	size_t length = strspn(name, allowed);

	return length && length < CORE_NAME_SIZE && !name[length] && !strchr(".-", name[0]);
}

static void read_environment(void)
{
	const char *dir = getenv(ENV_DIR);
	const char *fabric = getenv(ENV_FABRIC);
	const char *run = getenv(ENV_RUN);
	uint32_t node;
	char *end;

	if (!dir || !fabric || !run || strlen(dir) > PLACE_MAX_DIR || !place_name_is_valid(fabric))
		return;
	node = strtoul(run, &end, 10);
	if (*end != '.')
		return;
	snprintf(own_place.folder, PATH_MAX, "%s/%s" PLACE_FABRIC_SUFFIX, dir, fabric);
	snprintf(own_place.node_root, PATH_MAX, "%s/%s" PLACE_FABRIC_SUFFIX "/" PLACE_NODE_FORMAT,
		 dir, fabric, node);
	own_place.run_id = strtoull(end + 1, NULL, 16);
}

const struct place *place_of_process(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_environment);
	return own_place.run_id ? &own_place : NULL;
}

void place_follow_environment(void)
{
	read_environment();
}

/* A mapping keeps its file open, and so keeps the lock, where the program cannot close it. */
void place_mark_presence(const struct place *place)
{
	char path[PATH_MAX + PLACE_ENTRY_SIZE];
	int fd;

	snprintf(path, sizeof path, "%s/" PLACE_RUN_FORMAT, place->folder, place->run_id);
	fd = open_directly(path, O_RDONLY);
	if (fd >= 0 && flock(fd, LOCK_SH) == 0)
		(void)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	control_close_fd(&fd);
}

struct sockaddr_un place_socket_address(const char *folder, int folder_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t room = sizeof address.sun_path;

	if ((size_t)snprintf(address.sun_path, room, "%s/" PLACE_SOCKET, folder) >= room)
		snprintf(address.sun_path, room, "/proc/self/fd/%d/" PLACE_SOCKET, folder_fd);
	return address;
}

static int connect_to(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	while (syscall(SYS_connect, fd, address, sizeof *address) < 0) {
		int error = -errno;

		if (error != -EINTR) {
			control_close_fd(&fd);
			return error;
		}
	}
	return fd;
}

int place_connect(const char *folder)
{
	int folder_fd = open_directly(folder, O_PATH | O_DIRECTORY);
	struct sockaddr_un address;
	int fd;

	if (folder_fd < 0)
		return -errno;
	address = place_socket_address(folder, folder_fd);
	fd = connect_to(&address);
	control_close_fd(&folder_fd);
	return fd;
}
