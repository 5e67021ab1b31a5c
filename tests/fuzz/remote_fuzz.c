/*
 * Another host, on the loopback interface of our own namespace, and a node with --netdev. Its
 * datagrams and TCP bytes reach the daemon's and the adapter's real sockets, between the errands of
 * a program. The first byte is the machine's setting.
 */
#include <endian.h>
#include <stdlib.h>
#include <unistd.h>

#include "link/udp_io.h"
#include "machine/errands.h"
#include "machine/program.h"
#include "unit/daemon/rig.h"
#include "wire/cm_ip.h"

enum { MOST_STEPS = 100, LOOPBACK = 1, OUR_ID = 0x1234, OUR_QPN = 0x11 };

enum kind {
	PACKET = ERRANDS, /* which is given its right ICRC */
	DATAGRAM,
	TCP_BYTES, /* on a new connection to the listener, unless there is one */
	HANG_UP,
	KINDS
};

static struct {
	int udp, tcp;
	struct udp_sender *sender;
	struct transport_counters counters;
} host;

static struct sockaddr_in ipv4_address(const char *text, uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htobe16(port) };

	memcpy(&address.sin_addr, ip(text)->raw + GID_IPV4_OFFSET, sizeof address.sin_addr);
	return address;
}

static void start(uint8_t setting)
{
	union udp_address own;

	machine_start((setting & ~DEVICE_IB) | SETTING_NETDEV | SETTING_OWN_ADDRESS);
	host.tcp = -1;
	host.udp = udp_socket_create();
	host.sender = NULL;
	if (host.udp < 0)
		return;

	socklen_t size = udp_address_of(&own, udp_socket_family(host.udp), ip("127.0.0.3"), 0);

	assert_int_equal(bind(host.udp, &own.any, size), 0);
	host.sender = udp_sender_create(host.udp, LOOPBACK, &host.counters);
}

static void stop(void)
{
	control_close_fd(&host.tcp);
	control_close_fd(&host.udp);
	free(host.sender);
	errands_finish();
	machine_stop();
}

static void send_packet(const struct fuzz_step *step)
{
	const struct roce_route route = { .source = *ip("127.0.0.3"),
					  .destination = *ip(MACHINE_OWN_ADDRESS) };
	struct roce_packet packet;

	if (roce_packet_decode(&packet, step->bytes, step->size) ||
	    packet.payload_size > ROCE_MAX_PAYLOAD)
		return;
	udp_send(host.sender, &route, &packet);
	udp_flush(host.sender);
}

static void send_datagram(const struct fuzz_step *step)
{
	union udp_address to;
	socklen_t size =
		udp_address_of(&to, udp_socket_family(host.udp), ip(MACHINE_OWN_ADDRESS), 0);

	sendto(host.udp, step->bytes, step->size, MSG_DONTWAIT, &to.any, size);
}

static void send_tcp(const struct fuzz_step *step)
{
	const struct sockaddr_in from = ipv4_address("127.0.0.3", 0);
	const struct sockaddr_in to = ipv4_address(MACHINE_OWN_ADDRESS, ERRAND_PORT);

	if (host.tcp < 0) {
		host.tcp = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		assert_int_equal(bind(host.tcp, (const struct sockaddr *)&from, sizeof from), 0);
		(void)connect(host.tcp, (const struct sockaddr *)&to, sizeof to);
	}
	send(host.tcp, step->bytes, step->size, MSG_DONTWAIT);
}

static int take_step(const struct fuzz_step *step)
{
	enum kind kind = step->kind % KINDS;

	if (kind < PACKET)
		return errand_run(kind);
	if (!host.sender)
		return 0;
	if (kind == PACKET)
		send_packet(step);
	else if (kind == DATAGRAM)
		send_datagram(step);
	else if (kind == TCP_BYTES)
		send_tcp(step);
	else
		control_close_fd(&host.tcp);
	program_settle();
	return 0;
}

void fuzz_one(struct reader input)
{
	struct fuzz_step step;

	start(read_u8(&input));
	for (int i = 0; i < MOST_STEPS && read_step(&input, &step); i++)
		take_step(&step);
	stop();
}

/* It is taken at once too, for the answer that the next step needs. */
static void add(enum kind kind, const void *bytes, size_t size)
{
	add_step(kind, bytes, size);
	take_step(&(struct fuzz_step){ kind, bytes, size });
}

static void add_errands(const char *letters)
{
	for (; *letters; letters++)
		add((enum kind)(*letters - 'a'), NULL, 0);
}

static void add_packet(enum kind kind, struct roce_packet packet)
{
	uint8_t bytes[2 * MAD_SIZE];

	packet.pkey = DEVICE_PKEY;
	add(kind, bytes, (size_t)roce_packet_encode(&packet, bytes, sizeof bytes));
}

static void add_mad(const struct cm_mad *mad)
{
	uint8_t bytes[MAD_SIZE];

	cm_mad_encode(mad, bytes);
	add_packet(PACKET, (struct roce_packet){ .opcode = ROCE_UD + ROCE_SEND_ONLY,
						 .dest_qpn = MAD_QPN,
						 .qkey = MAD_QKEY,
						 .source_qpn = MAD_QPN,
						 .payload = bytes,
						 .payload_size = sizeof bytes });
}

/* The id in the REP that has come. */
static uint32_t answering_id(void)
{
	enum { HEADERS = 20 }; /* BTH and DETH */
	uint8_t bytes[2 * MAD_SIZE];
	struct cm_mad mad = { 0 };

	while (host.sender && mad.kind != CM_MAD_REP) {
		assert_true(recv(host.udp, bytes, sizeof bytes, MSG_DONTWAIT) > MAD_SIZE);
		assert_int_equal(cm_mad_decode(&mad, bytes + HEADERS, MAD_SIZE), 0);
	}
	return mad.local_id;
}

static void add_roce(void)
{
	const struct gid ours = *ip("127.0.0.3"), theirs = *ip(MACHINE_OWN_ADDRESS);
	struct cm_mad mad = {
		.kind = CM_MAD_REQ,
		.local_id = OUR_ID,
		.req = { .qp = { .ca_guid = 1, .qpn = OUR_QPN },
			 .service_id = cm_ip_service_id(CM_SPACE_TCP, ERRAND_PORT),
			 .pkey = DEVICE_PKEY,
			 .remote_cm_timeout = 20,
			 .local_cm_timeout = 20,
			 .max_cm_retries = 2,
			 .mtu_code = IBV_MTU_1024,
			 .primary = { .local_gid = ours, .remote_gid = theirs, .hop_limit = 64 } },
	};

	cm_ip_header_encode(&(struct cm_ip_header){ 4, 40000, ours, theirs }, mad.private_data);
	add_mad(&mad);
	add_errands("g");
	mad = (struct cm_mad){ .kind = CM_MAD_RTU,
			       .local_id = OUR_ID,
			       .remote_id = answering_id() };
	add_mad(&mad);
	add_errands("bd");
	for (enum kind kind = PACKET; kind <= DATAGRAM; kind++)
		add_packet(kind, (struct roce_packet){ .opcode = ROCE_UD + ROCE_SEND_ONLY,
						       .dest_qpn = program_qpn(QP_DATAGRAM),
						       .qkey = PROGRAM_QKEY,
						       .payload = ours.raw,
						       .payload_size = sizeof ours });
	add_errands("i");
	mad.kind = CM_MAD_DREP;
	add_mad(&mad);
}

static void add_iwarp(void)
{
	static const char request[] = "MPA ID Req Frame\x10\2\0\x08\xc0\1\x80\1data";
	/* An empty Write, as the RTR. */
	static const uint8_t fpdu[20] = { 0, 14, 0xc1, 0x40 };
	char reply[64];

	add(TCP_BYTES, request, 18);
	add(TCP_BYTES, request + 18, sizeof request - 1 - 18);
	add_errands("g");
	assert_true(!host.sender || recv(host.tcp, reply, sizeof reply, MSG_DONTWAIT) > 0);
	add(TCP_BYTES, fpdu, sizeof fpdu);
	add(HANG_UP, NULL, 0);
	add_errands("i");
}

void fuzz_seeds(void)
{
	static const uint8_t settings[] = { DEVICE_ROCE, DEVICE_ROCE | SETTING_TAPPED, DEVICE_IWARP,
					    DEVICE_IWARP | SETTING_TAPPED };

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		add_bytes(&settings[i], 1);
		start(settings[i]);
		/* That leaves a listener. */
		add_errands("afh");
		if (machine.kind == DEVICE_ROCE)
			add_roce();
		else
			add_iwarp();
		add_errands("w");
		stop();
		finish_seed();
	}
}
