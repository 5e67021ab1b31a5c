/* The decoders of RoCE frames and packets, CM MADs and MPA frames. What they accept must encode. */
#include <errno.h>
#include <pcap/pcap.h>

#include "fuzz.h"
#include "wire/cm_mad.h"
#include "wire/mpa_frame.h"
#include "wire/roce_frame.h"

enum { ROOM = 2 * ROCE_MAX_PAYLOAD, TEXT_SIZE = 256, ETHERNET_SIZE = 14 };

static void check_packet(const struct roce_packet *packet)
{
	uint8_t first[ROOM], second[ROOM];
	struct roce_packet again;
	int size = roce_packet_encode(packet, first, sizeof first);

	assert(size >= ROCE_BTH_SIZE);

	int error = roce_packet_decode(&again, first, (size_t)size);

	assert(!error && again.payload_size == packet->payload_size && again.psn == packet->psn);

	int second_size = roce_packet_encode(&again, second, sizeof second);

	assert(second_size == size && memcmp(first, second, (size_t)size) == 0);
}

static void try_cm_mad(struct reader input)
{
	uint8_t first[MAD_SIZE], second[MAD_SIZE];
	char text[TEXT_SIZE];
	struct cm_mad mad;

	if (cm_mad_decode(&mad, input.next, input.left))
		return;
	cm_mad_describe(&mad, text, sizeof text);
	assert(is_printable(text, ""));
	cm_mad_encode(&mad, first);

	int error = cm_mad_decode(&mad, first, sizeof first);

	assert(!error);
	cm_mad_encode(&mad, second);
	assert(memcmp(first, second, MAD_SIZE) == 0);
}

/* It is read as a socket is: never more than the decoder has asked for. */
static void try_mpa_frame(struct reader input, enum mpa_kind kind)
{
	uint8_t bytes[MPA_FRAME_MAX];
	char text[TEXT_SIZE];
	struct mpa_frame frame;
	size_t size = 0;
	int more;

	while ((more = mpa_frame_decode(&frame, kind, input.next, size)) > 0) {
		size += (size_t)more;
		assert(size <= MPA_FRAME_MAX);
		if (size > input.left)
			return;
	}
	if (more == -EPROTO)
		return;
	mpa_frame_describe(&frame, text, sizeof text);

	size_t encoded = mpa_frame_encode(&frame, bytes);

	assert(!more && encoded == size && is_printable(text, ""));
}

void fuzz_one(struct reader input)
{
	struct roce_packet packet;
	struct roce_route route;

	if (roce_frame_decode(&route, &packet, input.next, input.left) == 0)
		check_packet(&packet);
	if (roce_packet_decode(&packet, input.next, input.left) == 0)
		check_packet(&packet);
	try_cm_mad(input);
	try_mpa_frame(input, MPA_REQ);
	try_mpa_frame(input, MPA_REP);
}

static void seed_from_frame(const uint8_t *bytes, size_t size)
{
	const uint8_t *mpa = memmem(bytes, size, "MPA ID", strlen("MPA ID"));
	struct roce_packet packet;
	struct roce_route route;
	uint8_t bare[ROOM];

	if (mpa)
		seed(mpa, size - (size_t)(mpa - bytes));
	if (roce_frame_decode(&route, &packet, bytes, size))
		return;
	seed(bytes, size);
	seed(bare, (size_t)roce_packet_encode(&packet, bare, sizeof bare));
	if (packet.dest_qpn == MAD_QPN)
		seed(packet.payload, packet.payload_size);
}

static void seed_from_capture(const char *path)
{
	char problem[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(path, problem);
	struct pcap_pkthdr *header;
	const uint8_t *bytes;

	assert(capture);
	while (pcap_next_ex(capture, &header, &bytes) == 1)
		seed_from_frame(bytes + ETHERNET_SIZE, header->caplen - ETHERNET_SIZE);
	pcap_close(capture);
}

void fuzz_seeds(void)
{
	for_each_file(CAPTURES "/*.pcap", seed_from_capture);
}
