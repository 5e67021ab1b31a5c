/*
 * big_capture PACKETS CONNECTIONS: writes a pcap of RoCEv2 to standard output. The connections are
 * set up, take turns to write 256 bytes and have that acknowledged, and are closed. One write in a
 * thousand is retransmitted.
 */
#include <pcap/pcap.h>
#include <stdlib.h>

#include "wire/cm_ip.h"
#include "wire/cm_mad.h"
#include "wire/roce_frame.h"

enum {
	WRITE_SIZE = 256,
	CM_PACKETS = 5,
	FRAME_SIZE = 512,
	FIRST_QPN = 0x100,
	LOSS_INTERVAL = 1000
};

static pcap_dumper_t *dumper;
static unsigned long written;

static void write_packet(bool from_client, struct roce_packet packet)
{
	const struct gid hosts[] = { gid_from_ipv4((uint8_t[]){ 192, 0, 2, 1 }),
				     gid_from_ipv4((uint8_t[]){ 192, 0, 2, 2 }) };
	const struct roce_route route = { .source = hosts[!from_client],
					  .destination = hosts[from_client],
					  .source_port = 0xc000,
					  .hop_limit = 64 };
	uint8_t frame[FRAME_SIZE];
	int size = roce_frame_encode(&route, &packet, frame, sizeof frame);
	unsigned long us = 100 * written++;
	struct pcap_pkthdr header = { { (time_t)(us / 1000000), (long)(us % 1000000) },
				      size,
				      size };

	if (size < 0)
		abort();
	pcap_dump((u_char *)dumper, &header, frame);
}

static void write_message(bool from_client, enum cm_mad_kind kind, uint32_t connection)
{
	struct cm_mad mad = { .kind = kind,
			      .tid = connection,
			      .local_id = 2 * connection + 1 + from_client,
			      .remote_id = 2 * connection + 2 - from_client };
	uint8_t bytes[MAD_SIZE];

	if (kind == CM_MAD_REQ)
		mad.req = (struct cm_mad_req){ .qp.qpn = FIRST_QPN + connection,
					       .service_id = cm_ip_service_id(CM_SPACE_TCP, 7174),
					       .mtu_code = 3 };
	if (kind == CM_MAD_REP)
		mad.rep.qp.qpn = FIRST_QPN + connection;
	cm_mad_encode(&mad, bytes);
	write_packet(from_client, (struct roce_packet){ .opcode = ROCE_UD | ROCE_SEND_ONLY,
							.dest_qpn = MAD_QPN,
							.source_qpn = MAD_QPN,
							.qkey = MAD_QKEY,
							.payload = bytes,
							.payload_size = sizeof bytes });
}

int main(int argc, char **argv)
{
	static const uint8_t data[WRITE_SIZE];
	unsigned long packets = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	unsigned long connections = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	pcap_t *format = pcap_open_dead(DLT_RAW, FRAME_SIZE);

	if (!connections || packets / CM_PACKETS < connections) {
		fputs("usage: big_capture PACKETS CONNECTIONS, with 5 packets or more for each\n",
		      stderr);
		return EXIT_FAILURE;
	}
	dumper = pcap_dump_fopen(format, stdout);
	for (uint32_t i = 0; i < connections; i++) {
		write_message(true, CM_MAD_REQ, i);
		write_message(false, CM_MAD_REP, i);
		write_message(true, CM_MAD_RTU, i);
	}
	for (unsigned long turn = 0; written + 2 * connections < packets; turn++) {
		struct roce_packet packet = { .opcode = ROCE_WRITE_ONLY,
					      .ack_request = true,
					      .dest_qpn = FIRST_QPN + turn % connections,
					      .psn = turn / connections & 0xffffff,
					      .length = sizeof data,
					      .payload = data,
					      .payload_size = sizeof data };

		write_packet(true, packet);
		if (turn % LOSS_INTERVAL == LOSS_INTERVAL - 1)
			write_packet(true, packet);
		packet.opcode = ROCE_ACKNOWLEDGE;
		write_packet(false, packet);
	}
	for (uint32_t i = 0; i < connections; i++) {
		write_message(true, CM_MAD_DREQ, i);
		write_message(false, CM_MAD_DREP, i);
	}
	return pcap_dump_flush(dumper) ? EXIT_FAILURE : EXIT_SUCCESS;
}
