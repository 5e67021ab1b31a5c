/*
 * shortage own|daemon
 *
 * own: with ever more free descriptors, tries each call that needs some. It must give EMFILE
 *      until it succeeds.
 * daemon: says "ready" with the device open, and for each line of its input has a child open the
 *      device anew. It prints the child's errno, and whether its own context still serves.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LIMIT = 128, MOST_NEEDED = 32 };

static struct ibv_device **devices;
static struct ibv_context *context;

static bool list_devices(void)
{
	return (devices = ibv_get_device_list(NULL));
}

static bool open_device(void)
{
	return (context = ibv_open_device(devices[0]));
}

static bool create_channel(void)
{
	return ibv_create_comp_channel(context);
}

static bool open_xrc_domain(void)
{
	return ibv_open_xrcd(
		context, &(struct ibv_xrcd_init_attr){
				 IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT });
}

static bool open_rdma_cm(void)
{
	return open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC) >= 0;
}

/* Gives how many were free. `spare` of them stay so. */
static int take_descriptors(int fds[LIMIT], int spare)
{
	int count = 0;

	while ((fds[count] = dup(STDERR_FILENO)) >= 0)
		count++;
	for (int i = 0; i < spare && count; i++)
		close(fds[--count]);
	return count;
}

static void starve(const char *name, bool (*call)(void))
{
	for (int spare = 0; spare < MOST_NEEDED; spare++) {
		int fds[LIMIT], count = take_descriptors(fds, spare);
		bool worked = call();
		int error = errno;

		while (count)
			close(fds[--count]);
		if (worked && !spare)
			errx(EXIT_FAILURE, "%s needs no descriptor", name);
		if (worked)
			return;
		if (error != EMFILE)
			errx(EXIT_FAILURE, "%s with %d free: %s", name, spare, strerror(error));
	}
	errx(EXIT_FAILURE, "%s never worked", name);
}

static void starve_each(void)
{
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT - 1, LIMIT - 1 });
	starve("ibv_get_device_list", list_devices);
	starve("ibv_open_device", open_device);
	starve("ibv_create_comp_channel", create_channel);
	starve("ibv_open_xrcd", open_xrc_domain);
	starve("rdma_cm", open_rdma_cm);
}

static void open_for_each_line(void)
{
	char line[16];
	int status;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (!list_devices() || !open_device())
		err(EXIT_FAILURE, "opening the device");
	puts("ready");
	while (fgets(line, sizeof line, stdin)) {
		if (fork() == 0)
			_exit(open_device() ? 0 : errno);
		wait(&status);
		printf("%s, %s\n", strerror(WEXITSTATUS(status)),
		       ibv_alloc_pd(context) ? "served" : "dropped");
	}
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "own") == 0)
		starve_each();
	else if (argc == 2 && strcmp(argv[1], "daemon") == 0)
		open_for_each_line();
	else
		errx(2, "usage: shortage own|daemon");
	return 0;
}
