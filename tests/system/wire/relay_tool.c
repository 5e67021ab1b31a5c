/*
 * relay [-p PERCENT] [-w FILE] LEFT RIGHT: a bad cable between two new TAP interfaces.
 *
 * Of the RoCEv2 packets it loses PERCENT, doubles as many, and lets as many be overtaken. A TAP
 * interface has no offloads, so each frame is one packet. FILE becomes a capture of them as they
 * were sent. On SIGTERM it prints what it has done.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/rng.h"
#include "wire/roce_frame.h"

enum { FRAME_BYTES = 9216, LONGEST_HOLD_MS = 1, LONGEST_LEAD = 4 };

struct frame {
	size_t size;
	uint8_t bytes[FRAME_BYTES];
};

struct direction {
	int from, to;
	struct frame held;
	uint32_t overtakers; /* that have yet to pass it */
};

static struct rng rng = { 1 };
static uint32_t percent;
static FILE *capture;
static unsigned long packets, lost, doubled, reordered;

static void must(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

static int open_tap(const char *name)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI };
	int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);

	snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
	must(fd >= 0 && ioctl(fd, TUNSETIFF, &request) == 0, name);
	return fd;
}

static void open_capture(const char *path)
{
	const struct {
		uint32_t magic;
		uint16_t major, minor;
		uint32_t zone, accuracy, snapshot_length, link_type;
	} header = { 0xa1b2c3d4, 2, 4, 0, 0, FRAME_BYTES, 1 };

	capture = fopen(path, "w");
	must(capture && fwrite(&header, sizeof header, 1, capture), path);
}

static void record(const struct frame *frame)
{
	const uint32_t header[] = { packets, 0, frame->size, frame->size };

	must(fwrite(header, sizeof header, 1, capture) &&
		     fwrite(frame->bytes, frame->size, 1, capture),
	     "capture");
}

static uint16_t be16_at(const uint8_t *bytes)
{
	return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static bool is_roce(const struct frame *frame)
{
	uint16_t type = be16_at(frame->bytes + offsetof(struct ether_header, ether_type));
	const uint8_t *ip = frame->bytes + ETHER_HDR_LEN;
	bool ipv4 = type == ETHERTYPE_IP;
	const uint8_t *udp = ip + (ipv4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr));

	return (ipv4 || type == ETHERTYPE_IPV6) &&
	       ip[ipv4 ? offsetof(struct iphdr, protocol) : offsetof(struct ip6_hdr, ip6_nxt)] ==
		       IPPROTO_UDP &&
	       be16_at(udp + offsetof(struct udphdr, dest)) == ROCE_UDP_PORT;
}

/* An interface that is not up yet refuses it. */
static bool pass(const struct direction *direction, const struct frame *frame)
{
	return write(direction->to, frame->bytes, frame->size) > 0;
}

static void release(struct direction *direction)
{
	if (direction->overtakers)
		pass(direction, &direction->held);
	direction->overtakers = 0;
}

static bool strikes(unsigned long *count)
{
	bool struck = rng_below(&rng, 100) < percent;

	*count += struck;
	return struck;
}

static void mistreat(struct direction *direction, const struct frame *frame)
{
	packets++;
	if (capture)
		record(frame);
	if (strikes(&lost))
		return;
	if (!direction->overtakers && strikes(&reordered)) {
		direction->held = *frame;
		direction->overtakers = 1 + rng_below(&rng, LONGEST_LEAD);
		return;
	}
	pass(direction, frame);
	if (strikes(&doubled))
		pass(direction, frame);
	if (direction->overtakers == 1)
		release(direction);
	else if (direction->overtakers)
		direction->overtakers--;
}

static void carry(struct direction *direction)
{
	static struct frame frame;

	for (ssize_t size; (size = read(direction->from, frame.bytes, sizeof frame.bytes)) > 0;) {
		frame.size = (size_t)size;
		if (is_roce(&frame))
			mistreat(direction, &frame);
		else
			pass(direction, &frame);
	}
}

static void relay(int left, int right, int signals)
{
	static struct direction directions[2];
	struct pollfd fds[] = { { left, POLLIN, 0 }, { right, POLLIN, 0 }, { signals, POLLIN, 0 } };

	directions[0].from = directions[1].to = left;
	directions[0].to = directions[1].from = right;
	while (!fds[2].revents) {
		bool holding = directions[0].overtakers || directions[1].overtakers;
		int ready = poll(fds, ARRAY_SIZE(fds), holding ? LONGEST_HOLD_MS : -1);

		for (size_t i = 0; i < ARRAY_SIZE(directions); i++)
			(ready ? carry : release)(&directions[i]);
	}
}

int main(int argc, char **argv)
{
	sigset_t ending;

	for (int option; (option = getopt(argc, argv, "p:w:")) != -1;) {
		if (option == 'p')
			percent = strtoul(optarg, NULL, 10);
		else if (option == 'w')
			open_capture(optarg);
		else
			return EXIT_FAILURE;
	}
	must(argc - optind == 2, "two interfaces");
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);

	int left = open_tap(argv[optind]), right = open_tap(argv[optind + 1]);

	puts("ready");
	fflush(stdout);
	relay(left, right, signalfd(-1, &ending, 0));
	printf("packets %lu lost %lu doubled %lu reordered %lu\n", packets, lost, doubled,
	       reordered);
	return capture && fclose(capture) ? EXIT_FAILURE : EXIT_SUCCESS;
}
