/*
 * multicast_load INTERFACE
 *
 * Joins and leaves IPv4 groups on the interface, and sends to those and to others, whenever the
 * interface exists. It ends after ten minutes, if nobody has ended it.
 */
#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>
#include <unistd.h>

enum { FIRST_GROUP = 0x6f070000, GROUPS = 24, JOINED = 4, PORT = 7000, PAUSE_US = 2000 };
enum { LIFETIME_S = 600 };

static struct in_addr group(unsigned number)
{
	return (struct in_addr){ htonl(0x80000000 | (FIRST_GROUP + number % GROUPS)) };
}

/* Any call may fail, since the interface comes and goes. */
static void play_round(int index, unsigned round)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	struct ip_mreqn request = { .imr_ifindex = index };

	setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &request, sizeof request);
	for (unsigned i = 0; i < JOINED; i++) {
		request.imr_multiaddr = group(round + i);
		setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &request, sizeof request);
	}
	for (unsigned i = 0; i < GROUPS; i++) {
		struct sockaddr_in to = { .sin_family = AF_INET,
					  .sin_port = htons(PORT),
					  .sin_addr = group(i) };

		sendto(fd, &round, sizeof round, 0, (struct sockaddr *)&to, sizeof to);
		if (i % JOINED == 0)
			usleep(PAUSE_US);
	}
	close(fd);
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: multicast_load INTERFACE\n", stderr);
		return 2;
	}
	alarm(LIFETIME_S);
	for (unsigned round = 0;; round++) {
		int index = (int)if_nametoindex(argv[1]);

		if (index)
			play_round(index, round);
		else
			usleep(PAUSE_US);
	}
}
