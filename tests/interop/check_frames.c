/*
 * check_frames FILE: every Ethernet frame in that capture must be RoCEv2 with a correct ICRC.
 *
 * Wireshark does not check the ICRC, rxe drops a bad one in silence, and a retransmission could
 * hide that. Unlike a socket, a capture shows the IPv4 id that the kernel really chose.
 */
#include <net/ethernet.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

#include "wire/roce_frame.h"

int main(int argc, char **argv)
{
	char message[PCAP_ERRBUF_SIZE] = "usage: check_frames FILE";
	pcap_t *capture = argc == 2 ? pcap_open_offline(argv[1], message) : NULL;
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	unsigned count = 0, bad = 0;

	if (!capture) {
		fprintf(stderr, "%s\n", message);
		return EXIT_FAILURE;
	}
	while (pcap_next_ex(capture, &header, &bytes) == 1) {
		struct roce_route route;
		struct roce_packet packet;
		size_t start = MIN_OF(header->caplen, ETH_HLEN);
		int error =
			roce_frame_decode(&route, &packet, bytes + start, header->caplen - start);

		count++;
		if (error) {
			printf("frame %u: %s\n", count, strerror(-error));
			bad++;
		}
	}
	pcap_close(capture);
	printf("%u frames, %u bad\n", count, bad);
	return count && !bad ? EXIT_SUCCESS : EXIT_FAILURE;
}
