/*
 * tcp_echo server|forking-server|client ADDRESS PORT: a TCP program that knows nothing of RDMA. The
 * client sends a megabyte and checks what comes back.
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCK = 16384, BLOCKS = 64 };

static void send_all(int fd, const char *bytes, size_t size)
{
	for (ssize_t sent; size; bytes += sent, size -= (size_t)sent)
		if ((sent = write(fd, bytes, size)) < 0)
			err(1, "write");
}

static void receive_all(int fd, char *bytes, size_t size)
{
	for (ssize_t got; size; bytes += got, size -= (size_t)got)
		if ((got = read(fd, bytes, size)) <= 0)
			err(1, "read gave %zd", got);
}

static int echo(int fd)
{
	char block[BLOCK];
	ssize_t size;

	while ((size = read(fd, block, sizeof block)) > 0)
		send_all(fd, block, (size_t)size);
	if (size < 0)
		err(1, "read");
	return close(fd) < 0;
}

static int echo_in_child(int fd)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		return echo(fd);
	return child < 0 || waitpid(child, &status, 0) < 0 || status != 0;
}

static int accept_one(int listener, const struct sockaddr_in *address)
{
	int fd;

	if (bind(listener, (const struct sockaddr *)address, sizeof *address) < 0 ||
	    listen(listener, 1) < 0 || (fd = accept(listener, NULL, NULL)) < 0)
		err(1, "cannot accept");
	return fd;
}

static int ask(int fd, const struct sockaddr_in *address)
{
	char out[BLOCK], in[BLOCK];

	if (connect(fd, (const struct sockaddr *)address, sizeof *address) < 0)
		err(1, "connect");
	for (int block = 0; block < BLOCKS; block++) {
		for (int i = 0; i < BLOCK; i++)
			out[i] = (char)((block * BLOCK + i) % 251);
		send_all(fd, out, BLOCK);
		receive_all(fd, in, BLOCK);
		if (memcmp(in, out, BLOCK) != 0)
			errx(1, "block %d came back changed", block);
	}
	printf("%d bytes came back\n", BLOCK * BLOCKS);
	return shutdown(fd, SHUT_RDWR) < 0 || close(fd) < 0;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (fd < 0)
		err(1, "socket");
	if (argc != 4 || inet_pton(AF_INET, argv[2], &address.sin_addr) != 1)
		errx(2, "usage: tcp_echo server|forking-server|client ADDRESS PORT");
	address.sin_port = htons((uint16_t)strtoul(argv[3], NULL, 10));
	if (strcmp(argv[1], "client") == 0)
		return ask(fd, &address);
	fd = accept_one(fd, &address);
	return strcmp(argv[1], "server") == 0 ? echo(fd) : echo_in_child(fd);
}
