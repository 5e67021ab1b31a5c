/* hold_port [shared]: binds UDP port 4791, perhaps with SO_REUSEPORT, and waits for a signal. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "wire/roce_frame.h"

int main(int argc, char **argv)
{
	const struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(ROCE_UDP_PORT) };
	const int shared = argc > 1 && strcmp(argv[1], "shared") == 0;
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	if (setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &shared, sizeof shared) == 0 &&
	    bind(fd, (const struct sockaddr *)&any, sizeof any) == 0)
		pause();
	perror("hold_port");
	return EXIT_FAILURE;
}
