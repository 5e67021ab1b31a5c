/*
 * tap_relay NAME NAME
 *
 * The floor for IPoIB: makes two TAP interfaces and copies frames between them, with a thread for
 * each direction that does nothing but read and write.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct direction {
	int from, to;
	char frame[1 << 16];
};

static int open_tap(const char *name)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI };
	int fd = open("/dev/net/tun", O_RDWR);

	snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
	if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0)
		err(1, "cannot make %s", name);
	return fd;
}

/* A write fails while the other interface is down, and the frame is lost. */
static void *carry(void *argument)
{
	struct direction *direction = argument;
	ssize_t size;

	while ((size = read(direction->from, direction->frame, sizeof direction->frame)) >= 0)
		if (write(direction->to, direction->frame, (size_t)size) < 0)
			continue;
	err(1, "cannot read a frame");
}

int main(int argc, char **argv)
{
	static struct direction there, back;
	pthread_t thread;

	if (argc != 3)
		errx(2, "usage: tap_relay NAME NAME");
	there.from = back.to = open_tap(argv[1]);
	there.to = back.from = open_tap(argv[2]);
	if (pthread_create(&thread, NULL, carry, &back))
		errx(1, "cannot start a thread");
	carry(&there);
}
