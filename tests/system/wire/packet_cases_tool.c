/*
 * Packets that far's host writes by hand, to near's. A bad one must be counted, once and under the
 * right name, and change nothing: the good one that it was made from is then still taken.
 */
#include <arpa/inet.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/device_info.h"
#include "system/verbs/pair.h"
#include "wire/cm_ip.h"
#include "wire/cm_mad.h"
#include "wire/roce_frame.h"

/* The second address that the script gives far's host. */
#define STRANGER "::ffff:10.9.0.22"

enum { SOURCE_PORT = 50000, IPV4_AND_UDP = 20 + 8, LENGTH = 64, SERVICE_PORT = 7174 };
/* Where the payloads come from and go to. */
enum { GOOD = 0, BAD = 8192 };

/* Packets of one size, which travel as one GSO datagram if there are several. */
struct datagram {
	struct gid source, destination;
	int count;
	size_t size;
	uint8_t bytes[2 * PATH_MTU_BYTES];
};

static struct sockaddr_in address_of(const struct gid *gid, uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(port) };

	memcpy(&address.sin_addr, gid->raw + GID_IPV4_OFFSET, sizeof address.sin_addr);
	return address;
}

static int do_send(struct side *side, void *argument)
{
	const struct datagram *datagram = argument;
	const struct sockaddr_in from = address_of(&datagram->source, SOURCE_PORT);
	const struct sockaddr_in to = address_of(&datagram->destination, ROCE_UDP_PORT);
	const int segment = datagram->count > 1 ? (int)datagram->size / datagram->count : 0;
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	bool failed = setsockopt(fd, IPPROTO_IP, IP_MTU_DISCOVER, &(int){ IP_PMTUDISC_DO },
				 sizeof(int)) ||
		      setsockopt(fd, IPPROTO_UDP, UDP_SEGMENT, &segment, sizeof segment) ||
		      bind(fd, (const struct sockaddr *)&from, sizeof from) ||
		      sendto(fd, datagram->bytes, datagram->size, 0, (const struct sockaddr *)&to,
			     sizeof to) < 0;
	int error = failed ? errno : 0;

	(void)side;
	close(fd);
	return error;
}

static struct gid gid_of(const struct side *side)
{
	struct gid gid;

	memcpy(&gid, &side->gid, sizeof gid);
	return gid;
}

static struct gid gid_named(const char *text)
{
	struct gid gid;

	assert_int_equal(inet_pton(AF_INET6, text, &gid), 1);
	return gid;
}

static void append(struct datagram *datagram, const struct roce_packet *packet)
{
	const struct roce_route route = { .source = datagram->source,
					  .destination = datagram->destination,
					  .ip_id = datagram->count++,
					  .source_port = SOURCE_PORT };
	uint8_t frame[sizeof datagram->bytes];
	int size = roce_frame_encode(&route, packet, frame, sizeof frame) - IPV4_AND_UDP;

	assert_in_range(size, 1, sizeof datagram->bytes - datagram->size);
	memcpy(datagram->bytes + datagram->size, frame + IPV4_AND_UDP, size);
	datagram->size += size;
}

static struct datagram datagram_from(struct gid source, struct roce_packet packet)
{
	struct datagram datagram = { .source = source, .destination = gid_of(near) };

	append(&datagram, &packet);
	return datagram;
}

static struct datagram datagram_of(struct roce_packet packet)
{
	return datagram_from(gid_of(far), packet);
}

static void inject(struct datagram datagram)
{
	assert_ok(side_call(far, do_send, &datagram, sizeof datagram));
}

/* What jq makes of near's node. */
static long status_number(const char *filter)
{
	char command[256], line[32] = "";

	snprintf(command, sizeof command, "nohca status --json | jq '.nodes[0] | %s'", filter);

	/* NOLINTNEXTLINE(cert-env33-c): the filters are this file's */
	FILE *output = popen(command, "r");

	assert_non_null(fgets(line, sizeof line, output));
	assert_ok(pclose(output));
	assert_string_not_equal(line, "null\n");
	return strtol(line, NULL, 10);
}

#define ALL_DROPS "[.counters | to_entries[] | select(.key | startswith(\"dropped\")).value] | add"

static void expect_drop(const char *counter, struct datagram datagram)
{
	long before = status_number(counter), all_before = status_number(ALL_DROPS);

	inject(datagram);
	AWAIT(status_number(counter) > before);
	assert_int_equal(status_number(ALL_DROPS), all_before + 1);
	check_memory();
}

/* The next that near's QP expects, with bytes of far's for the same offset of near's. */
static struct roce_packet packet_of(uint8_t opcode, size_t offset, size_t length)
{
	return (struct roce_packet){ .opcode = opcode,
				     .pkey = DEVICE_PKEY,
				     .dest_qpn = near->qpn,
				     .psn = near->attr.rq_psn,
				     .qkey = QKEY,
				     .source_qpn = far->qpn,
				     .address = near->address + offset,
				     .rkey = near->whole.rkey,
				     .length = length,
				     .payload = far->memory + offset,
				     .payload_size = length };
}

static struct roce_packet write_to(size_t offset)
{
	return packet_of(ROCE_RC + ROCE_WRITE_ONLY, offset, LENGTH);
}

static void expect_good_write(void)
{
	note_copy(near, GOOD, far, GOOD, LENGTH);
	AWAIT(memcmp(near->memory + GOOD, near->expected + GOOD, LENGTH) == 0);
	expect_state(near, IBV_QPS_RTS);
}

static void expect_good_write_to_land(void)
{
	inject(datagram_of(write_to(GOOD)));
	expect_good_write();
}

TEST(truncated)
{
	static const size_t sizes[] = { 0, 7, ROCE_BTH_SIZE, ROCE_BTH_SIZE + 12 };

	connect_pair(IBV_QPT_RC);

	struct datagram datagram = datagram_of(write_to(BAD));

	/* With all its headers it is well formed, and only the ICRC can tell. */
	datagram.size -= 8;
	expect_drop(".counters.dropped_bad_icrc", datagram);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		datagram.size = sizes[i];
		expect_drop(".counters.dropped_malformed", datagram);
	}
	expect_good_write_to_land();
}

TEST(with_a_flipped_bit)
{
	connect_pair(IBV_QPT_RC);

	struct datagram datagram = datagram_of(write_to(BAD));

	datagram.bytes[datagram.size - ROCE_ICRC_SIZE - 1] ^= 1;
	expect_drop(".counters.dropped_bad_icrc", datagram);
	expect_good_write_to_land();
}

TEST(of_another_partition)
{
	connect_pair(IBV_QPT_RC);

	struct roce_packet packet = write_to(BAD);

	packet.pkey = 0x8001;
	expect_drop(".counters.dropped_bad_pkey", datagram_of(packet));
	expect_good_write_to_land();
}

TEST(for_no_qp)
{
	connect_pair(IBV_QPT_RC);

	/* In near's own slot, the next one, one that has no socket, the daemon's, and the last. */
	const uint32_t qpns[] = { near->qpn ^ 1, near->qpn + QPN_INDEXES,
				  near->qpn + 100 * QPN_INDEXES, 0, QPN_MULTICAST };
	struct roce_packet packet = write_to(BAD);

	/* A process that has come and gone leaves the next slot vacant. */
	assert_ok(system("ibv_devinfo >/dev/null")); /* NOLINT(cert-env33-c): a fixed command */
	AWAIT(status_number(".processes | length") == 1);
	for (size_t i = 0; i < ARRAY_SIZE(qpns); i++) {
		packet.dest_qpn = qpns[i];
		expect_drop(".counters.dropped_unknown_qp", datagram_of(packet));
	}
	expect_good_write_to_land();
}

TEST(from_an_address_that_is_not_the_peers)
{
	connect_pair(IBV_QPT_RC);
	expect_drop(".counters.dropped_wrong_source",
		    datagram_from(gid_named(STRANGER), write_to(BAD)));
	expect_good_write_to_land();
}

TEST(with_another_qkey)
{
	connect_pair(IBV_QPT_UD);

	struct roce_packet packet = packet_of(ROCE_UD + ROCE_SEND_ONLY, BAD, LENGTH);
	uint64_t id = post_receive(near, GOOD, GRH_BYTES + LENGTH);

	packet.qkey++;
	expect_drop(".counters.dropped_bad_qkey", datagram_of(packet));
	inject(datagram_of(packet_of(ROCE_UD + ROCE_SEND_ONLY, GOOD, LENGTH)));
	expect_received(near, id, GRH_BYTES + LENGTH);
	note_any_change(near, GOOD, GRH_BYTES);
	note_copy(near, GOOD + GRH_BYTES, far, GOOD, LENGTH);
}

/* The kernel steers a joined datagram by its first packet alone, here to the daemon. */
TEST(joined_behind_one_for_another_slot)
{
	connect_pair(IBV_QPT_RC);

	struct roce_packet first = write_to(BAD), second = write_to(GOOD);

	first.dest_qpn = 2;

	struct datagram datagram = datagram_of(first);

	append(&datagram, &second);
	inject(datagram);
	expect_good_write();
}

static void inject_uc(enum roce_operation operation, uint32_t index, size_t offset, size_t length)
{
	struct roce_packet packet = packet_of(ROCE_UC + operation, offset, length);

	packet.psn += index;
	inject(datagram_of(packet));
}

TEST(uc_drops_a_message_whole_whichever_packet_is_lost)
{
	enum { PACKETS = 3, SIZE = PACKETS * PATH_MTU_BYTES };
	static const enum roce_operation operations[PACKETS] = { ROCE_SEND_FIRST, ROCE_SEND_MIDDLE,
								 ROCE_SEND_LAST };

	connect_pair(IBV_QPT_UC);

	uint64_t id = post_receive(near, GOOD, SIZE);

	post_receive(near, BAD, SIZE);
	for (uint32_t lost = 0; lost <= PACKETS; lost++)
		for (uint32_t i = 0; i < PACKETS; i++)
			if (i != lost)
				inject_uc(operations[i], lost * PACKETS + i,
					  (lost < PACKETS ? BAD : GOOD) +
						  (size_t)i * PATH_MTU_BYTES,
					  PATH_MTU_BYTES);
	expect_received(near, id, SIZE);
	note_copy(near, GOOD, far, GOOD, SIZE);
	expect_quiet(near, near->recv_cq);
}

struct request {
	struct cm_mad mad;
	struct cm_ip_header header;
};

static struct request good_request(void)
{
	return (struct request){
		.mad = { .kind = CM_MAD_REQ,
			 .local_id = 1,
			 .req = { .qp = { .ca_guid = 1, .qpn = 2 },
				  .service_id = cm_ip_service_id(CM_SPACE_TCP, SERVICE_PORT),
				  .mtu_code = IBV_MTU_1024,
				  .primary = { .local_gid = gid_of(far),
					       .remote_gid = gid_of(near) } } },
		.header = { .ip_version = 4, .source = gid_of(far), .destination = gid_of(near) },
	};
}

/* The payload lasts until the next call. */
static struct roce_packet packet_with(struct request request)
{
	static uint8_t bytes[MAD_SIZE];

	cm_ip_header_encode(&request.header, request.mad.private_data);
	cm_mad_encode(&request.mad, bytes);
	return (struct roce_packet){ .opcode = ROCE_UD + ROCE_SEND_ONLY,
				     .pkey = DEVICE_PKEY,
				     .dest_qpn = MAD_QPN,
				     .qkey = MAD_QKEY,
				     .source_qpn = MAD_QPN,
				     .payload = bytes,
				     .payload_size = sizeof bytes };
}

#define REQUESTS "[.cm_messages[] | select(.message == \"REQ\").received, 0] | add // 0"

static void expect_only_a_good_request_to_be_heard(long before)
{
	inject(datagram_of(packet_with(good_request())));
	AWAIT(status_number(REQUESTS) > before);
	assert_int_equal(status_number(REQUESTS), before + 1);
}

TEST(for_the_connection_manager)
{
	long before = status_number(REQUESTS);
	struct roce_packet packet = packet_with(good_request());

	packet.qkey++;
	expect_drop(".counters.dropped_bad_qkey", datagram_of(packet));
	packet.qkey--;
	packet.payload_size -= 4;
	expect_drop(".counters.dropped_malformed", datagram_of(packet));
	packet.payload_size += 4;
	packet.opcode = ROCE_RC + ROCE_SEND_ONLY;
	expect_drop(".counters.dropped_malformed", datagram_of(packet));
	packet.opcode = ROCE_UD + ROCE_SEND_ONLY;
	packet.payload = far->memory;
	expect_drop(".counters.dropped_malformed", datagram_of(packet));
	expect_only_a_good_request_to_be_heard(before);
}

TEST(with_a_request_that_names_loopback)
{
	long before = status_number(REQUESTS);
	struct request request;
	struct gid *const places[] = { &request.header.source, &request.header.destination,
				       &request.mad.req.primary.local_gid,
				       &request.mad.req.primary.remote_gid };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		request = good_request();
		*places[i] = gid_named("::ffff:127.0.0.1");
		expect_drop(".counters.dropped_wrong_source", datagram_of(packet_with(request)));
	}
	expect_only_a_good_request_to_be_heard(before);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(truncated),
		PAIR_TEST(with_a_flipped_bit),
		PAIR_TEST(of_another_partition),
		PAIR_TEST(for_no_qp),
		PAIR_TEST(from_an_address_that_is_not_the_peers),
		PAIR_TEST(with_another_qkey),
		PAIR_TEST(joined_behind_one_for_another_slot),
		PAIR_TEST(uc_drops_a_message_whole_whichever_packet_is_lost),
		PAIR_TEST(for_the_connection_manager),
		PAIR_TEST(with_a_request_that_names_loopback),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES, argc, argv);
}
