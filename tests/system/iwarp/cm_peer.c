#include "cm_peer.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int must(int result, const char *what)
{
	if (result < 0) {
		perror(what);
		abort();
	}
	return result;
}

struct peer_bytes peer_frame(const char *key, uint8_t flags, uint16_t ird, uint16_t ord,
			     const char *data)
{
	size_t key_size = strlen(key), size = strlen(data), counted = size + 4;
	const uint8_t fields[] = { flags, 2, counted >> 8, counted, ird >> 8, ird, ord >> 8, ord };
	struct peer_bytes frame = { .size = PEER_FRAME_SIZE + size };

	// NOLINTNEXTLINE(bugprone-not-null-terminated-result): the wire has no terminators
	memcpy(mempcpy(mempcpy(frame.at, key, key_size), fields, sizeof fields), data, size);
	return frame;
}

struct peer_bytes peer_empty_write(void)
{
	/* The length; tagged, last and both versions; an STag, an offset and a CRC of zero. */
	return (struct peer_bytes){ 20, { 0, 14, 0xc1, 0x40 } };
}

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr = { htonl(INADDR_LOOPBACK) } };
}

/* An accepted socket inherits both options. */
static int new_socket(void)
{
	const struct timeval patience = { .tv_sec = PATIENCE_MS / 1000 };
	int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");

	must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)), "TCP_NODELAY");
	must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), "SO_RCVTIMEO");
	return fd;
}

int peer_connect(uint16_t port)
{
	const struct sockaddr_in to = loopback(port);
	int fd = new_socket();

	must(connect(fd, (const struct sockaddr *)&to, sizeof to), "connect");
	return fd;
}

int peer_listen(uint16_t *port)
{
	struct sockaddr_in at = loopback(0);
	int fd = new_socket();

	must(bind(fd, (struct sockaddr *)&at, sizeof at), "bind");
	must(listen(fd, SOMAXCONN), "listen");
	must(getsockname(fd, (struct sockaddr *)&at, &(socklen_t){ sizeof at }), "getsockname");
	*port = ntohs(at.sin_port);
	return fd;
}

int peer_accept(int listener)
{
	return must(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "accept");
}

void peer_write(int fd, const void *bytes, size_t size)
{
	if (size && send(fd, bytes, size, MSG_NOSIGNAL) < 0 && errno != EPIPE &&
	    errno != ECONNRESET)
		must(-1, "send");
}

size_t peer_read(int fd, void *bytes, size_t size)
{
	size_t done = 0;

	while (done < size) {
		ssize_t got = recv(fd, (char *)bytes + done, size - done, 0);

		if (got == 0 || (got < 0 && errno == ECONNRESET))
			break;
		done += must((int)got, "recv");
	}
	return done;
}

void peer_close(int fd, bool by_reset)
{
	const struct linger linger = { .l_onoff = by_reset };

	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger), "SO_LINGER");
	close(fd);
}

int descriptors_of(pid_t pid)
{
	char path[sizeof "/proc/-2147483648/fd"];
	int count = 0;

	snprintf(path, sizeof path, "/proc/%d/fd", pid ? pid : getpid());

	DIR *folder = opendir(path);

	if (!folder)
		return must(-1, path);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

pid_t daemon_pid(void)
{
	// NOLINTNEXTLINE(cert-env33-c): the command is the test's own
	FILE *output = popen("nohca status --json | jq .daemon_pid", "r");
	char line[sizeof "2147483647\n"];

	if (!output || !fgets(line, sizeof line, output))
		return must(-1, "nohca status");
	pclose(output);
	return (pid_t)strtol(line, NULL, 10);
}
